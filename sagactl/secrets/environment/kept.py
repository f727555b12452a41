"""Which variables a run's commands keep from its start, and whether those that aim them changed.

Nothing here reads or writes anything.
"""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

from msgspec import Struct

from sagactl.secrets.environment import variables
from sagactl.secrets.masking.spellings import spellings
from sagactl.spec.definition import Definition
from sagactl.spec.kinds.table import program_of
from sagactl.spec.walking import remote_of

Environ = Mapping[str, str]
# A shorter secret would turn up in other values by chance.
_SHORTEST_SECRET = 6


class Needs(Struct, frozen=True):
    """What a saga's commands take from the environment."""

    # The variables that its scripts read.
    named: frozenset[str]
    secrets: frozenset[str]

    def chooses_target(self, name: str) -> bool:
        return name in self.named or name in variables.KNOWN_TARGETS


def needs_of(definition: Definition) -> Needs | None:
    """None if the saga has no commands."""
    commands = definition.commands
    named: set[str] = set()
    # A script on another host reads nothing of this environment.
    for command in (command for command in commands if not remote_of(command)):
        read = re.findall(r"\$\{?[#!]?([A-Za-z_]\w*)", program_of(command))
        named |= set(read) - set(command.get("env", ()))
    secrets = frozenset([*definition.secrets, *definition.root.get("secrets", ())])
    return Needs(frozenset(named), secrets) if commands else None


def targets_in(environ: Environ, needs: Needs) -> list[str]:
    """The variables that say where commands go. `environ` includes the saga's secrets."""
    return sorted(name for name, value in environ.items() if is_target(name, value, needs))


def is_target(name: str, value: str, needs: Needs) -> bool:
    if name in variables.KNOWN_TARGETS:
        return True
    if name in variables.OF_SESSION or name in variables.OF_MACHINE:
        return False
    if variables.is_address_with_password(name, value):
        return name in needs.named or not (name in needs.secrets or name in variables.OF_BUILD)
    is_secret = name in needs.secrets or name.removesuffix("_FILE") in needs.secrets
    return name in needs.named and not is_secret and not variables.is_credential(name, value)


def hash_targets(environ: Environ, needs: Needs, salt: str) -> dict[str, Any]:
    """What may be stored with a run, as JSON, for `changed_targets` to compare with."""
    return {"salt": salt, "targets": _hashes(targets_in(environ, needs), environ, salt)}


def _hashes(names: Iterable[str], environ: Environ, salt: str) -> dict[str, str]:
    texts = {name: f"{salt} {name}={variables.aim_of(name, environ[name])}" for name in names}
    return {
        name: sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
        for name, text in texts.items()
    }


def changed_targets(hashed: Mapping[str, Any], environ: Environ, needs: Needs) -> list[str]:
    """The variables that would now send commands elsewhere: changed, newly set, or gone."""
    then = hashed["targets"]
    now = _hashes([*targets_in(environ, needs), *environ.keys() & then], environ, hashed["salt"])
    changed = (name for name in {*then, *now} if then.get(name) != now.get(name))
    # Any shell may hold an address with a password that this saga has no use for.
    return sorted(n for n in changed if needs.chooses_target(n) or (n in then and n in now))


def to_save(environ: Environ, needs: Needs, secrets: Iterable[str]) -> dict[str, str | None]:
    """A credential is there with no value. `secrets` are the values of the saga's."""
    texts = {
        text for secret in secrets for text in spellings(secret) if len(text) >= _SHORTEST_SECRET
    }
    return {
        name: None
        if _is_private(name, value, needs) or any(map(value.__contains__, texts))
        else value
        for name, value in environ.items()
        if not _is_passing(name)
    }


def restored(
    saved: Mapping[str, str | None], hashed: Mapping[str, Any], environ: Environ, needs: Needs
) -> dict[str, str]:
    """The saved environment, with what it leaves out taken from the present one."""

    def comes_from_present(name: str, value: str) -> bool:
        if name in saved or name in hashed["targets"]:
            return True
        is_left_out = _is_passing(name) or _is_private(name, value, needs)
        # What was not there to aim the first commands must not aim the later ones.
        return is_left_out and not is_target(name, value, needs)

    present = {name: value for name, value in environ.items() if comes_from_present(name, value)}
    return present | {name: value for name, value in saved.items() if value is not None}


def _is_passing(name: str) -> bool:
    return name in variables.OF_SESSION or name in variables.OF_BUILD


def _is_private(name: str, value: str, needs: Needs) -> bool:
    is_secret = name in needs.secrets or name.removesuffix("_FILE") in needs.secrets
    return is_secret or variables.may_hold_credential(name, value)
