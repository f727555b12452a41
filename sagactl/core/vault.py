"""Keeps secrets out of all that is stored or shown, without changing what later steps see.

Sealing swaps each secret in a text for a token that names it. The journal holds sealed text. A
process that has the secrets swaps them back; anyone else shows the tokens as `***`.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sagactl.core.events import Event, EventType
from sagactl.core.fetched import MARK_OPEN, Fetched, without_marks
from sagactl.core.needles import Needles
from sagactl.core.spellings import SHORTEST_PIECE, check_of, spellings

MASK = "***"
# Private-use characters. A text's own opener is sealed as an empty token, so none can be forged.
_OPEN, _CLOSE = "\ue000", "\ue001"
_TOKEN = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}")
_WAS_NUMBER = f"{_OPEN}#{_CLOSE}"
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/]+@")
# The fields of an event that can hold text from outside.
_FREE_FIELDS = frozenset(
    "result error origin items inputs outputs prompt note request diff".split()
)
_GIVE_RESULTS = (EventType.ATTEMPT_SUCCEEDED, EventType.STEP_RESOLVED)
_CONTAINERS = (dict, list)
_ORDINARY_HEADERS = re.compile("content-.*|connection|date|server|vary|cache-control|transfer-.*")


class ChangedSecretError(LookupError):
    """A token stands for a value that the secret of that name no longer has."""


class Vault:
    """The secrets of one run, and its sensitive results so far."""

    __slots__ = ("_by_spelling", "_longest", "_needles", "_values", "fetched", "secrets")

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self.secrets = secrets
        self._values: dict[str, str] = {}
        self._by_spelling: dict[str, tuple[str, int]] = {}
        self._needles = Needles()
        self._longest = 0
        # What the process has fetched, once a call of this run may have met any of it.
        self.fetched: Fetched | None = None
        for name, value in secrets.items():
            self._add(name, value)

    @property
    def longest(self) -> int:
        return max(self._longest, self.fetched.longest) if self.fetched else self._longest

    def _add(self, name: str, value: str) -> None:
        self._values[name] = value
        for number, spelling in enumerate(spellings(value)):
            if spelling and spelling not in self._by_spelling:
                self._by_spelling[spelling] = name, number
                self._needles.add(spelling)
                self._longest = max(self._longest, len(spelling))

    def mask(self, value: Any) -> Any:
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
        fetched = self.fetched.found_in(text) if self.fetched else ()
        for spelling in (*self._needles.found_in(text), *fetched):
            reach = len(spelling) - 1
            start = text.find(spelling, max(position - reach, 0), position + reach)
            if start >= 0:
                position = start + len(spelling)
        return position

    def withhold(self, value: Any, is_from_outside: bool = False) -> Any:
        """With a mark in place of each fetched secret."""
        if (fetched := self.fetched) is None:
            return value

        def change(leaf: Any) -> Any:
            if not isinstance(leaf, str):
                return leaf
            # A mark inside another secret would leave the rest of that one unrecognised.
            own = (
                s for s in self._needles.found_in(leaf) if self._by_spelling[s][0] in self.secrets
            )
            return fetched.withhold(leaf, own, is_from_outside)

        return _map_leaves(value, change)

    def reveal(self, value: Any, is_as_received: bool) -> Any:
        """Undoes `withhold`, for the values that this process has fetched."""
        if (fetched := self.fetched) is None:
            return value
        return _map_leaves(
            value,
            lambda leaf: fetched.reveal(leaf, is_as_received) if isinstance(leaf, str) else leaf,
        )

    def seal(self, value: Any) -> Any:
        if self.fetched:
            value = self.withhold(value)
        # One search over all of its text shows that most values need no copy.
        text = "\n".join(_texts_in(value, []))
        if _OPEN in text or (self._longest and any(self._needles.found_in(text))):
            return _map_leaves(value, self._seal_leaf)
        return value

    def unseal(self, value: Any) -> Any:
        return _map_leaves(value, self._unseal_leaf)

    def seal_event(self, event: Event) -> Event:
        """Events must come in order, as each sensitive result is a secret to those after it."""
        data = event.data
        if _FREE_FIELDS.isdisjoint(data):
            return event
        sealed = data.copy()
        for field in _FREE_FIELDS.intersection(data):
            sealed[field] = self.seal(data[field])
        if "sensitive" in data:
            self._learn(event)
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
        # A result that a rotation has left with masks in it must not answer to its old tokens.
        is_stale = _gaps(data) != _gaps(event.data)
        event = event._replace(data=data)
        self._learn(event, "~" if is_stale else "")
        return event

    def _unseal_or_mask(self, value: Any) -> Any:
        try:
            return self.unseal(value)
        except ChangedSecretError:
            return shown(value)

    def _unseal_result(self, sealed: dict[str, Any]) -> dict[str, Any]:
        result, stale = {}, {}
        for key, value in sealed.items():
            try:
                result[key] = self.unseal(value)
            except ChangedSecretError as error:
                result[key], stale[key] = shown(value), f"it held secret {error}, which has changed"
        return result | {"incomplete": result.get("incomplete", {}) | stale} if stale else result

    def _learn(self, event: Event, mark: str = "") -> None:
        if event.data.get("sensitive") and event.type in _GIVE_RESULTS:
            for number, value in enumerate(_sensitive_values(event.data.get("result", {}))):
                self._add(f"{event.seq}.{number}{mark}", value)

    def _token(self, spelling: str) -> str:
        if spelling == _OPEN:
            return _OPEN + _CLOSE
        name, number = self._by_spelling[spelling]
        check = check_of(name, self.secrets[name]) if name in self.secrets else ""
        return f"{_OPEN}{name}:{number}:{check}{_CLOSE}"

    def _seal_leaf(self, value: Any) -> Any:
        if not isinstance(value, str):
            is_secret = self._by_spelling and type(value) is int and str(value) in self._by_spelling
            return _WAS_NUMBER + self._token(str(value)) if is_secret else value
        found = [*self._needles.found_in(value), *_OPEN * (_OPEN in value)]
        if not found:
            return value
        pattern = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
        return re.sub(pattern, lambda match: self._token(match[0]), value)

    def _unseal_leaf(self, value: Any) -> Any:
        if not isinstance(value, str) or _OPEN not in value:
            return value
        text = _TOKEN.sub(self._spelling, value.removeprefix(_WAS_NUMBER))
        return int(text) if value.startswith(_WAS_NUMBER) else text

    def _spelling(self, token: re.Match[str]) -> str:
        if not token[1]:
            return _OPEN
        name, number, check = token[1].split(":")
        value = self._values.get(name)
        if value is None or (check and check != check_of(name, value)):
            raise ChangedSecretError(name)
        return spellings(value)[int(number)]


def token_for(name: str) -> str:
    """Stands for a secret, for those who must pass it on without knowing it."""
    return f"{_OPEN}{name}:0:{_CLOSE}"


def shown(value: Any) -> Any:
    """Sealed data, fit for people."""
    return _map_leaves(value, _shown_leaf)


def shown_data(event: Event, without_result: bool = False) -> dict[str, Any]:
    """A sealed event's data, fit for people."""
    data = event.data
    if without_result and "result" in data:
        data = data | {"result": {k: v for k, v in data["result"].items() if isinstance(v, int)}}
    elif data.get("sensitive") and "result" in data:
        result = {k: v if isinstance(v, int) else v and MASK for k, v in data["result"].items()}
        data = data | {"result": result}
    return dict(shown(data))


def _gaps(data: dict[str, Any]) -> int:
    return len(data.get("result", {}).get("incomplete", ()))


def _shown_leaf(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if _OPEN in value:
        value = _TOKEN.sub(lambda t: MASK if t[1] else _OPEN, value.removeprefix(_WAS_NUMBER))
    if MARK_OPEN in value:
        value = without_marks(value, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", value) if "@" in value else value


def _texts_in(value: Any, found: list[str]) -> list[str]:
    items: Iterable[Any] = value if isinstance(value, list) else (value,)
    if isinstance(value, dict):
        found += value
        items = value.values()
    for item in items:
        if type(item) is str:
            found.append(item)
        elif isinstance(item, _CONTAINERS):
            _texts_in(item, found)
        else:
            found.append(str(item))
    return found


def _map_leaves(value: Any, change: Callable[[Any], Any], depth: int = 0) -> Any:
    """The outermost keys are names from the saga file, and are left alone."""
    if isinstance(value, dict):
        return {
            change(key) if depth else key: _map_leaves(item, change, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_map_leaves(item, change, depth + 1) for item in value]
    return change(value)


def _sensitive_values(result: dict[str, Any]) -> Iterator[str]:
    text = result.get("text") or result.get("stdout") or ""
    headers = result.get("headers", {})
    parts = [v for name, v in headers.items() if not _ORDINARY_HEADERS.fullmatch(name)]
    try:
        stack = [json.loads(text)]
    except (ValueError, RecursionError):
        stack = []
    while stack:
        value = stack.pop()
        if isinstance(value, dict | list):
            stack += value.values() if isinstance(value, dict) else value
        elif type(value) in (str, int):
            parts.append(str(value))
    if text.strip():
        yield text
    yield from (part for part in parts if len(part) >= SHORTEST_PIECE)
