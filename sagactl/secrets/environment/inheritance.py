"""Which credentials in a process's environment a saga's commands get, and which are masked."""

import json
import os
from collections.abc import Set
from contextlib import suppress

from sagactl.journal.reader import Reader
from sagactl.secrets.environment import variables
from sagactl.secrets.environment.kept import Environ, Needs, is_target
from sagactl.secrets.environment.reading import available_secrets

# A shorter value under a credential's name is more likely a setting, such as `AUTH=basic`.
_SHORTEST_GUESS = 8
_SECRETS_KEY = '"secrets":'


class Declared:
    """The names of the secrets of every saga that a journal has held."""

    def __init__(self, journal: Reader) -> None:
        self._journal = journal
        self._names: set[str] = set()
        self._newest: tuple[int, str] | None = None
        self._is_fresh = False

    def forget(self) -> None:
        self._is_fresh = False

    @property
    def names(self) -> Set[str]:
        if not self._is_fresh:
            newest = self._journal.newest_definition()
            if newest != self._newest:
                self._read()
            self._newest, self._is_fresh = newest, True
        return self._names

    def _read(self) -> None:
        # A definition ends with the list of its secrets, so none need be parsed whole.
        for body in self._journal.definitions_with_secrets():
            with suppress(ValueError):
                self._names.update(json.loads(body.rpartition(_SECRETS_KEY)[2][:-1]))


def foreign(environ: Environ, needs: Needs, declared: Set[str]) -> set[str]:
    """The variables that hold, or point to, a secret that only other sagas have."""
    others = declared - needs.secrets - _passed()
    names = {*others, *(f"{name}_FILE" for name in others)}
    return (names & environ.keys()) - needs.secrets - _passed()


def unasked(environ: Environ, needs: Needs) -> set[str]:
    """The variables that look like credentials, and that the saga neither declares nor names."""
    asked = needs.secrets | needs.named | _passed()
    return {
        name
        for name, value in environ.items()
        if _looks_secret(name, value) and asked.isdisjoint([name, name.removesuffix("_FILE")])
    }


def without(environ: Environ, names: Set[str], needs: Needs) -> dict[str, str]:
    """One that aims the commands stays, since they would act on something else without it."""
    return {
        name: value
        for name, value in environ.items()
        if name not in names or (needs.chooses_target(name) and is_target(name, value, needs))
    }


def to_mask(environ: Environ, needs: Needs, declared: Set[str]) -> dict[str, str]:
    """Other sagas' secrets, and whatever looks like a credential, by name."""
    present = {name for name in declared if name in environ or f"{name}_FILE" in environ}
    names = {name.removesuffix("_FILE") for name in environ if _is_guessed(name, environ[name])}
    guessed = available_secrets(sorted(names - needs.secrets))
    found = {name: text for name, text in guessed.items() if not _is_ordinary(name, text)}
    return available_secrets(present - needs.secrets) | found


def _looks_secret(name: str, value: str) -> bool:
    if name in variables.OF_SESSION or name in variables.OF_PLATFORM:
        return False
    # A proxy is the way to every target, whatever password it takes.
    is_proxy = name.lower().endswith("proxy")
    return not is_proxy and variables.may_hold_credential(name.removesuffix("_FILE"), value)


def _is_guessed(name: str, value: str) -> bool:
    """A name such as `OBJECT_KEY` is too weak a sign to mask by."""
    if not (name.isidentifier() and _looks_secret(name, value)):
        return False
    if name.endswith("_FILE"):
        return variables.is_credential(name.removesuffix("_FILE"), "") and os.path.isfile(value)
    return variables.is_credential(name, value) or variables.is_address_with_password(name, value)


def _is_ordinary(name: str, value: str) -> bool:
    """Results hold such a value by chance, and masking it would tie them to this environment."""
    if len(value) < _SHORTEST_GUESS or variables.is_setting(name, value):
        return True
    # A key in base64 may start with a slash too, but its folder does not exist.
    folder = os.path.dirname(value).rstrip("/")
    is_path = os.path.exists(value) or os.path.isdir(folder)
    return is_path and "/" in value and not variables.shows_credential(value)


def _passed() -> set[str]:
    return set(os.environ.get("SAGACTL_PASS_ENV", "").replace(",", " ").split())
