"""Keeps secrets out of all that is stored or shown, without changing what later steps see.

Sealing swaps each secret in a text for a token that names it. The journal holds sealed text. A
process that has the secrets swaps them back; anyone else shows the tokens as `***`.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from sagactl.core.event_data import Result
from sagactl.core.events import Event, EventType
from sagactl.core.notices import Answer, Compensate, Request
from sagactl.secrets.masking import derived
from sagactl.secrets.masking.marks import Fetched
from sagactl.secrets.masking.needles import Needles, replaced
from sagactl.secrets.masking.searched_texts import meanings_of, of_secrets, sensitive_values
from sagactl.secrets.masking.spellings import check_of, spellings, usual_spellings
from sagactl.secrets.masking.tokens import (
    CLOSE,
    DERIVED,
    OPEN,
    TOKEN,
    WAS_NUMBER,
    map_leaves,
    shown,
)

T = TypeVar("T")

# The fields of an event that can hold text from outside.
_FREE_FIELDS = frozenset(
    "result error origin items inputs outputs prompt note request diff".split()
)
_GIVE_RESULTS = (EventType.ATTEMPT_SUCCEEDED, EventType.STEP_RESOLVED)
# Ends the reason why a result's field is incomplete, if that is a rotation.
HAS_CHANGED = "which has changed; set that as it was"
_OF_READING = ".r"
_WORD = re.compile(r"[^\W_]+")
# To mask a shorter setting, such as `0` or `on`, would make all that follows unreadable.
_SHORTEST_PASSWORD = 6
# A longer text stays in the journal when a run is resumed, so not every process would see it.
_LONGEST_PUBLIC = 2048


class ChangedSecretError(LookupError):
    """A token stands for a value that the secret of that name no longer has."""


class Secrets(dict[str, str]):
    """A saga's secrets by name."""

    __slots__ = ("inherited", "vault")
    # Reads a credential that is not one of them from the environment.
    inherited: Callable[[str], str | None]
    # Set on a vault's own, which is all that expressions are given of it.
    vault: "Vault"


class Vault:
    """The secrets of one run, and its sensitive results so far."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self.secrets = Secrets(secrets)
        self.secrets.vault = self
        # The words of all that the run has stored in clear, if its saga has snapshots.
        self._public: set[str] | None = None
        # If it has: what seals a reading. It knows no sensitive result, so that two readings of one
        # thing are stored alike, and can be compared by a reader who has no secrets.
        self._for_readings: Vault | None = None
        self.secrets.inherited = getattr(secrets, "inherited", lambda _: None)
        # The last event that it has seen, and the derivations that read later ones.
        self._seq = 0
        self._early: list[tuple[int, derived.Derivation]] = []
        # Each derived text, with the name of its sources, and those that no result lists yet.
        self._derived: dict[str, str] = {}
        self._unlisted: list[str] = []
        self._values = dict(secrets)
        meanings, needles = of_secrets(tuple(secrets.items()))
        self._by_spelling, self._needles = meanings.copy(), Needles(needles)
        # What the process has fetched, once a call of this run may have met any of it.
        self.fetched: Fetched | None = None
        # The name and check of each fetched secret that a call in the opened events handed over.
        self.handed: set[tuple[str, str]] = set()

    @property
    def longest(self) -> int:
        return max(self._needles.longest, self.fetched.longest if self.fetched else 0)

    def spellings(self) -> list[str]:
        return [*self._by_spelling, *(self.fetched.spellings() if self.fetched else ())]

    def _add(self, name: str, value: str) -> None:
        self._values[name] = value
        self._add_spellings(name, value, is_derived=False)

    def _add_spellings(self, name: str, value: str, is_derived: bool) -> None:
        new = meanings_of(name, value, is_derived)
        if not self._by_spelling.keys().isdisjoint(new.keys()):
            new = {text: means for text, means in new.items() if text not in self._by_spelling}
        self._by_spelling.update(new)
        self._needles.add(*new)
        if self._for_readings and not all(map(_is_sensitive, name.split("+"))):
            self._for_readings._add_spellings(name, value, is_derived)

    def giving(self, secrets: Secrets) -> "Vault":
        """For one call, whose secrets include fetched ones. It masks all that this one does."""
        vault = copy(self)
        vault.secrets = secrets
        return vault

    def hide(self, name: str, value: str) -> None:
        """Masks a variable that the run's commands inherit, though it is no secret of theirs."""
        if self._values.get(f"${name}") != value:
            self._add(f"${name}", value)

    def add_sensitive(self, text: str) -> None:
        """For masking only: no other process could open its token."""
        if text not in self._by_spelling:
            self._add(f"0.{len(self._values)}", text)

    def without_sensitive(self) -> "Vault":
        """Its tokens can be opened with the secrets alone."""
        narrower = Vault(self.secrets)
        for name, value in self._values.items():
            if name.startswith("$"):
                narrower._add(name, value)
        for text, name in self._derived.items():
            if not _is_sensitive(name):
                narrower._add_derived(name, text)
        narrower._unlisted = [text for text in self._unlisted if text in narrower._derived]
        return narrower

    def take_unlisted(self) -> list[str]:
        """The texts derived from sensitive results since it was last asked."""
        texts, self._unlisted = self._unlisted, []
        return [text for text in texts if _is_sensitive(self._derived[text])]

    @property
    def is_empty(self) -> bool:
        return not (self._needles.longest or self._early or self.fetched)

    def may_know_part_of(self, value: object) -> bool:
        return bool(self._early or self._found_in("\0".join(derived.texts_of(value, True))))

    def _found_in(self, text: str) -> list[str]:
        return self._needles.found_in(text) + (self.fetched.found_in(text) if self.fetched else [])

    def derive(self, derivation: derived.Derivation, seq: int) -> None:
        """Masks what an expression made of secrets, when the run had come to that event."""
        if seq > self._seq:
            self._early.append((seq, derivation))
            return
        found = self._found_in("\0".join(derived.texts_of(derivation.given, True)))
        fetched = [spelling for spelling in found if spelling not in self._by_spelling]
        names = {self._by_spelling[s][0] for s in found if s in self._by_spelling}
        name = "+".join(sorted({source for name in names for source in name.split("+")}))
        for text in derived.secret_texts(derivation, found, self._found_in) if found else ():
            if fetched and self.fetched:
                self.fetched.add(self.fetched.name_of(fetched[0]), text)
            else:
                self._add_derived(name, text)
                self._unlisted.append(text)

    def _add_derived(self, name: str, text: str) -> None:
        if text not in self._derived:
            self._derived[text] = name
            self._add_spellings(name, text, is_derived=True)

    def _reach(self, seq: int) -> None:
        self._seq = max(self._seq, seq)
        if self._early:
            early, self._early = self._early, []
            for at, derivation in early:
                self.derive(derivation, at)

    def seal_result(self, result: Result, is_reading: bool = False) -> Result:
        narrower = self._for_readings if is_reading else None
        sealed = narrower.seal(self.withhold(result)) if narrower else self.seal(result)
        if not self._unlisted:
            return sealed
        texts, self._unlisted = self._unlisted, []
        tokens = "".join(self._derived_token(self._derived[t], t) for t in texts)
        return cast("Result", {**sealed, DERIVED: tokens})

    def mask(self, value: object) -> Any:
        return shown(self.seal(value))

    def head(self, text: str, limit: int) -> str:
        """The masked start of a text that goes on for at least `longest` past the limit."""
        window = text[: limit + self.longest]
        return str(self.mask(window[: self._clean_cut(window, limit)]))

    def tail(self, text: str, limit: int) -> str:
        window = text[-(limit + self.longest) :]
        return str(self.mask(window[self._clean_cut(window, max(len(window) - limit, 0)) :]))

    def _clean_cut(self, text: str, position: int) -> int:
        """The position, or the end of the secret that a cut there would leave half of."""
        for spelling in self._found_in(text):
            reach = len(spelling) - 1
            start = text.find(spelling, max(position - reach, 0), position + reach)
            if start >= 0:
                position = start + len(spelling)
        return position

    def withhold(self, value: T, is_from_outside: bool = False) -> T:
        """With a mark in place of each fetched secret."""
        if (fetched := self.fetched) is None:
            return value

        def change(leaf: object) -> object:
            if not isinstance(leaf, str):
                return leaf
            # A mark inside another secret would leave the rest of that one unrecognised.
            own = (
                s for s in self._needles.found_in(leaf) if self._by_spelling[s][0] in self.secrets
            )
            return fetched.withhold(leaf, own, is_from_outside)

        return map_leaves(value, change)

    def reveal(self, value: T, is_as_received: bool) -> T:
        """Undoes `withhold`, for the values that this process has fetched."""
        if (fetched := self.fetched) is None:
            return value
        return map_leaves(
            value,
            lambda leaf: fetched.reveal(leaf, is_as_received) if isinstance(leaf, str) else leaf,
        )

    def seal(self, value: T) -> T:
        if self.fetched:
            value = self.withhold(value)
        # One search over all of its text shows that most values need no copy.
        text = "\n".join(derived.texts_of(value, True))
        likely = self._needles.likely_in(text) if self._needles.longest else ()
        if OPEN in text or any(map(text.__contains__, likely)):
            return map_leaves(value, self._seal_leaf)
        return value

    def unseal(self, value: T) -> T:
        return map_leaves(value, self._unseal_leaf)

    def seal_event(self, event: Event) -> Event:
        """Events must come in order, as each sensitive result is a secret to those after it."""
        data = event.data
        if _FREE_FIELDS.isdisjoint(data):
            self._reach(event.seq)
            return event
        sealed = data.copy()
        for field in _FREE_FIELDS.intersection(data):
            if field == "result":
                sealed[field] = self.seal_result(data[field], data.get("sensitive") == "reading")
            else:
                sealed[field] = self.seal(data[field])
        if "sensitive" in data or self._public is not None:
            self._learn(event)
        self._reach(event.seq)
        return Event(event.seq, event.at, event.type, event.step, sealed)

    def unseal_event(self, event: Event) -> Event:
        data = dict(event.data)
        for field in _FREE_FIELDS.intersection(data):
            if field == "result":
                data[field] = self._unseal_result(data[field])
            elif field in ("items", "inputs") or (field == "outputs" and event.step is not None):
                data[field] = self.unseal(data[field])
            else:
                # Only ever shown, so a secret that has changed since does no harm here.
                data[field] = self._unseal_or_mask(data[field])
        if event.type is EventType.ATTEMPT_SUCCEEDED and "handed" in data.get("result", ()):
            self.handed.update(data["result"]["handed"].items())
        # A result that a rotation has left with masks in it must not answer to its old tokens.
        is_stale = _gaps(data) != _gaps(event.data)
        event = replace(event, data=data)
        self._learn(event, "~" if is_stale else "")
        self._reach(event.seq)
        return event

    def unseal_request(self, request: Request) -> Request:
        if isinstance(request, Answer):
            try:
                request = replace(request, inputs=self.unseal(request.inputs))
            except ChangedSecretError:
                # Its sender had another value, and a mask must not pass for the answer.
                request = replace(request, inputs=None)
        if isinstance(request, Answer | Compensate):
            request = replace(request, note=self._unseal_or_mask(request.note))
        return request

    def _unseal_or_mask(self, value: T) -> T:
        try:
            return self.unseal(value)
        except ChangedSecretError:
            return shown(value)

    def _unseal_result(self, sealed: dict[str, Any]) -> dict[str, Any]:
        result, stale = {}, {}
        for token in TOKEN.finditer(sealed.get(DERIVED, "")):
            with suppress(ChangedSecretError):
                self._spelling(token)
        for key, value in sealed.items():
            if key == DERIVED:
                continue
            try:
                result[key] = self.unseal(value)
            except ChangedSecretError as error:
                result[key], stale[key] = shown(value), f"it held secret {error}, {HAS_CHANGED}"
        return result | {"incomplete": result.get("incomplete", {}) | stale} if stale else result

    def expect_readings(self, *public: str) -> None:
        """Most of what a snapshot reads is no secret, such as the names in the saga itself."""
        self._public = set(_WORD.findall(" ".join(public)))
        self._for_readings = self.without_sensitive()
        self._for_readings._values = self._values

    def _learn(self, event: Event, mark: str = "") -> None:
        kind, result = event.data.get("sensitive"), event.data.get("result")
        if not (result and event.type in _GIVE_RESULTS):
            return
        if kind == "reading":
            for number, value in enumerate(sensitive_values(result)):
                self._add_read(f"{event.seq}{_OF_READING}{number}{mark}", value)
        elif kind:
            for number, value in enumerate(sensitive_values(result)):
                self._add(f"{event.seq}.{number}{mark}", value)
        elif self._public is not None:
            texts = (result.get(field) for field in ("text", "stdout"))
            short = (t for t in texts if isinstance(t, str) and len(t) < _LONGEST_PUBLIC)
            self._public.update(_WORD.findall(" ".join(short)))

    def _add_read(self, name: str, value: str) -> None:
        self._values[name] = value
        if self._may_be_password(value):
            numbered = enumerate(usual_spellings(value))
            new = {text: (name, number) for number, text in numbered if self._may_be_password(text)}
            self._by_spelling.update(new)
            self._needles.add(*new)

    def _may_be_password(self, value: str) -> bool:
        if len(value) < _SHORTEST_PASSWORD or value in self._by_spelling:
            return False
        return not (self._public or set()).issuperset(_WORD.findall(value) or [value])

    def _token(self, spelling: str) -> str:
        if spelling == OPEN:
            return OPEN + CLOSE
        name, number = self._by_spelling[spelling]
        if number is None:
            return self._derived_token(name, spelling)
        check = "" if _is_sensitive(name) else check_of(name, self._values[name])
        return f"{OPEN}{name}:{number}:{check}{CLOSE}"

    def _derived_token(self, name: str, text: str) -> str:
        return f"{OPEN}{name}::{derived.encrypt(text, self._key(name))}{CLOSE}"

    def _key(self, name: str) -> bytes:
        values = {source: self._value(source) for source in name.split("+")}
        # Whoever has the journal has its sensitive results, so there is nothing to guess.
        return b"".join(
            derived.to_bytes(value) if _is_sensitive(source) else derived.key_of(source, value)
            for source, value in values.items()
        )

    def _value(self, name: str) -> str:
        is_unread = name.startswith("$") and name not in self._values
        if is_unread and (value := self.secrets.inherited(name[1:])):
            self._add(name, value)
        if name not in self._values:
            raise ChangedSecretError(name)
        return self._values[name]

    def _seal_leaf(self, value: object) -> object:
        if not isinstance(value, str):
            is_secret = self._by_spelling and type(value) is int and str(value) in self._by_spelling
            return WAS_NUMBER + self._token(str(value)) if is_secret else value
        likely = self._needles.likely_in(value)
        return replaced(value, [*likely, OPEN] if OPEN in value else likely, self._token)

    def _unseal_leaf(self, value: object) -> object:
        if not isinstance(value, str) or OPEN not in value:
            return value
        text = TOKEN.sub(self._spelling, value.removeprefix(WAS_NUMBER))
        return int(text) if value.startswith(WAS_NUMBER) else text

    def _spelling(self, token: re.Match[str]) -> str:
        if not token[1]:
            return OPEN
        name, number, check = token[1].split(":")
        if not number:
            if (text := derived.decrypt(check, self._key(name))) is None:
                raise ChangedSecretError(name)
            self._add_derived(name, text)
            return text
        value = self._value(name)
        if check and check != check_of(name, value):
            raise ChangedSecretError(name)
        return (usual_spellings if _OF_READING in name else spellings)(value)[int(number)]


def _is_sensitive(name: str) -> bool:
    """Only the names of sensitive results have a dot."""
    return "." in name


def _gaps(data: dict[str, Any]) -> int:
    return len(data.get("result", {}).get("incomplete", ()))
