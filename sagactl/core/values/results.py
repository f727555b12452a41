"""An action's result, as expressions see it."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Protocol, cast

from sagactl.core.event_data import Result
from sagactl.core.plan import ExpressionError, MissingError, T
from sagactl.core.values.model import TOO_DEEP, from_json
from sagactl.core.values.stored_text import StoredText, read_often
from sagactl.errors import JournalError
from sagactl.secrets.masking.tokens import FOR_MASKING

# A command's `stdout` with the line ending that its result leaves off.
AS_PRINTED = "stdout as printed"


class SecretKeeper(Protocol):
    def revealed(self, value: T, is_as_received: bool = False) -> T: ...

    def report_parsing(self, text: str) -> None: ...


class View(Mapping[str, Any]):
    """A mapping whose keys are known only when asked for."""

    __slots__ = ()

    def _keys(self) -> list[str]:
        raise ExpressionError("name one of its parts, not the whole")

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())


class ResultView(View):
    """An action's result. JSON is parsed on demand, and an incomplete text is never handed out."""

    __slots__ = ("_fields", "_names")

    def __init__(self, fields: Mapping[str, object], names: SecretKeeper) -> None:
        self._fields = fields
        self._names = names

    def _keys(self) -> list[str]:
        return [key for key in self._fields if key not in ("incomplete", "ending", *FOR_MASKING)]

    def __getitem__(self, key: str) -> object:
        fields, known = self._fields, cast("Result", self._fields)
        # The items of all the pages are stored as one JSON text.
        if key == "json" or (key == "items" and "text" in fields and key not in fields):
            return self._parse("text" if "text" in fields else "stdout")
        if key == AS_PRINTED:
            stdout = self["stdout"]
            return cast("str", stdout) + known.get("ending", "\n" if stdout else "")
        if why := known.get("incomplete", {}).get(key):
            raise ExpressionError(f"{key} cannot be used: {why}")
        if isinstance(value := fields[key], StoredText):
            try:
                return self._names.revealed(read_often(value), True)
            except JournalError as error:
                raise ExpressionError(str(error)) from None
        return _Headers(known["headers"]) if key == "headers" else value

    def _parse(self, key: str) -> object:
        text = cast("str", self[key])
        self._names.report_parsing(text)
        try:
            return parse_json(text)
        except RecursionError:
            raise ExpressionError(TOO_DEEP) from None
        except ExpressionError:
            raise
        except ValueError as error:
            raise MissingError(f"{key} is not JSON ({error})") from None


# So that a loop does not parse the same long reply again for each item.
parse_json = lru_cache(maxsize=8)(from_json)


class _Headers(dict[str, str]):
    def __missing__(self, name: str) -> str:
        if not isinstance(name, str) or name == name.lower():
            raise KeyError(name)
        return self[name.lower()]
