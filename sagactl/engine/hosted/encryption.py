"""Keeps sensitive results, and their echoes, out of a service's history. A stored format.

Data that holds one is stored masked, with its exact fields encrypted under `ENCRYPTED`. So the
service, and whoever reads its history, need no key.
"""

import os
from base64 import urlsafe_b64encode
from hashlib import sha256
from typing import NoReturn

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from msgspec.structs import replace

from sagactl.core.events import Event
from sagactl.core.notices import Request, Resolve
from sagactl.core.values.model import from_stored_json, to_json
from sagactl.core.values.stored_text import with_fields
from sagactl.engine.left_out import LEFT_OUT
from sagactl.engine.run import Run
from sagactl.errors import UsageError
from sagactl.secrets.environment.reading import HISTORY_KEY, read_secrets
from sagactl.secrets.masking.tokens import DERIVED, MASK
from sagactl.secrets.masking.vault import ChangedSecretError, Vault

# The data of an event, or the result of an action.
Data = dict[str, object]
ENCRYPTED = "encrypted"
# A Temporal worker that has a key adds this to its identity, where `sagactl run` looks for it.
HAS_KEY = " (has a key)"
HERE, ON_WORKER = "here, to the workers' key", "for this worker"
_SHORTEST_KEY = 32
_MAKE_ONE = "`openssl rand -base64 32` makes one"


def missing_key(step: str, where: str) -> UsageError:
    return UsageError(
        f"step {step} is sensitive, and its result is stored encrypted: set "
        f"{HISTORY_KEY} or {HISTORY_KEY}_FILE {where}; {_MAKE_ONE}"
    )


def changed_secret(error: ChangedSecretError, run: str = "the run") -> str:
    return f"{run} holds the value that secret {error} had before; set it to that value"


def read_keys() -> MultiFernet | None:
    """The history keys, of which the first encrypts. Read at each use, so that they can rotate."""
    if not (os.environ.get(HISTORY_KEY) or os.environ.get(f"{HISTORY_KEY}_FILE")):
        return None
    keys = read_secrets([HISTORY_KEY])[HISTORY_KEY].replace(",", " ").split()
    if min(map(len, keys), default=0) < _SHORTEST_KEY:
        raise UsageError(f"a key in {HISTORY_KEY} is under {_SHORTEST_KEY} characters; {_MAKE_ONE}")
    digests = (sha256(key.encode(errors="backslashreplace")).digest() for key in keys)
    return MultiFernet([Fernet(urlsafe_b64encode(digest)) for digest in digests])


def keys_for(sensitive_step: str | None, where: str, is_needed: bool = True) -> MultiFernet | None:
    """The keys, if there is a sensitive step. `where` tells a person where to set a missing one."""
    keys = read_keys() if sensitive_step else None
    if sensitive_step and is_needed and not keys:
        raise missing_key(sensitive_step, where)
    return keys


def encrypted(keys: MultiFernet, exact: Data, masked: Data, derived: list[str]) -> Data:
    """The masked data, with the exact values of the fields that differ from it as ciphertext.

    `derived` are texts made from sensitive results, which other workers must mask too.
    """
    changed = {name: value for name, value in exact.items() if masked.get(name) != value}
    if not (changed or derived):
        return exact
    added = [name for name in masked if name not in exact]
    content = to_json({"fields": changed, "added": added, "derived": derived})
    return masked | {ENCRYPTED: keys.encrypt(content.encode()).decode()}


def encrypted_request(run: Run, request: Request, needs_key: bool = True) -> Request:
    """Encrypts the result that a person supplies for a sensitive step, as the history keeps it."""
    if not (isinstance(request, Resolve) and request.result):
        return request
    action = run.state.steps[request.step].plan.action
    if action and action.sensitive and (keys := keys_for(request.step, HERE, needs_key)):
        result = dict(request.result)
        return replace(request, result=encrypted(keys, result, hidden(result), []))
    return request


def decrypted(stored: Data, vault: Vault) -> Data:
    """The exact data. The vault is told to mask the derived texts that were stored with it."""
    if not isinstance(ciphertext := stored.get(ENCRYPTED), str):
        return stored
    try:
        content = from_stored_json((read_keys() or _no_key()).decrypt(ciphertext).decode())
    except InvalidToken:
        _no_key()
    for text in content["derived"]:
        vault.add_sensitive(text)
    left_out = (ENCRYPTED, *content["added"])
    return {k: v for k, v in stored.items() if k not in left_out} | dict(content["fields"])


def _no_key() -> NoReturn:
    raise UsageError(f"{HISTORY_KEY} lacks the key that its sensitive results were encrypted with")


def hidden(result: Data) -> Data:
    """A sensitive result with its texts masked and its objects emptied, for anyone to see."""
    return {
        name: MASK if isinstance(value, str) and value else {} if isinstance(value, dict) else value
        for name, value in result.items()
    }


def decrypted_event(event: Event, vault: Vault) -> Event:
    data = decrypted(event.data, vault)
    if isinstance(result := data.get("result"), dict):
        data = data | {"result": decrypted(result, vault)}
    return replace(event, data=data)


def for_export(event: Event) -> Event:
    """Without its ciphertext. A text that is left with a mask in it is for people only."""
    bare, stored = without_ciphertext(event), event.data.get("result", {})
    if ENCRYPTED not in stored or event.data.get("sensitive"):
        return bare
    masked = [name for name, value in bare.data["result"].items() if MASK in to_json(value)]
    gaps = dict.fromkeys(masked, LEFT_OUT) | stored.get("incomplete", {})
    return with_fields(bare, {"incomplete": gaps} if gaps else {})


def without_ciphertext(event: Event) -> Event:
    data = {name: value for name, value in event.data.items() if name != ENCRYPTED}
    if "result" in data:
        data["result"] = {k: v for k, v in data["result"].items() if k not in (ENCRYPTED, DERIVED)}
    return replace(event, data=data)
