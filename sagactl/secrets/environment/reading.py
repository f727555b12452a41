"""Reads a saga's secrets from the environment."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress

from sagactl.errors import UsageError
from sagactl.journal.address import without_password
from sagactl.secrets.masking.vault import Secrets

# What the workers on Temporal and Step Functions encrypt sensitive results with.
HISTORY_KEY = "SAGACTL_HISTORY_KEY"
_MOST_FILE_CHARS = 2**20


def read_secrets(names: Iterable[str]) -> dict[str, str]:
    secrets, faults = Secrets(), []
    secrets.inherited = lambda name: available_secrets([name]).get(name)
    for name in names:
        value, file = os.environ.get(name, ""), os.environ.get(f"{name}_FILE")
        try:
            if file and not value:
                with open(file, encoding="utf-8-sig", errors="surrogateescape") as stream:
                    value = stream.read(_MOST_FILE_CHARS + 1)
                if len(value) > _MOST_FILE_CHARS:
                    raise OSError(errno.EFBIG, "it is over the limit of 1 MiB")
                value = value.rstrip("\r\n")
        except OSError as error:
            faults.append(f"secret {name}: cannot read {file}: {error.strerror}")
            continue
        # CI systems hand over a secret that was never set as an empty one.
        if not value:
            faults.append(f"secret {name} is missing or empty; set {name} or {name}_FILE")
        secrets[name] = value
    if faults:
        raise UsageError("\n".join(faults))
    return secrets


def environment_for_commands(broker: str | None = None) -> dict[str, str]:
    """Without sagactl's own credentials, which a step that printed them would put on record."""
    environ = dict(os.environ)
    if address := environ.pop("SAGACTL_JOURNAL", None):
        with suppress(UsageError):
            environ["SAGACTL_JOURNAL"] = without_password(address)
    inherited = environ.pop("SAGACTL_BROKER", None)
    if address := broker or inherited:
        from sagactl.actions.nats.url import without_credentials

        with suppress(UsageError):
            environ["SAGACTL_BROKER"] = without_credentials(address)
    own = "TEMPORAL_API_KEY", "TEMPORAL_TLS_CLIENT_KEY_DATA", HISTORY_KEY, f"{HISTORY_KEY}_FILE"
    for name in own:
        environ.pop(name, None)
    return environ


def available_secrets(names: Iterable[str]) -> dict[str, str]:
    """Those of them that are set."""
    secrets: dict[str, str] = {}
    for name in names:
        with suppress(UsageError):
            secrets |= read_secrets([name])
    return secrets
