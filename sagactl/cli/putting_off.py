"""Puts off what importing builds, and a short command never uses, until it is used.

This changes the whole interpreter, so the command's own process does it and the API does not.
"""

import re
import sys
from importlib import import_module
from threading import Lock
from types import ModuleType
from typing import Any

# Their patterns take a tenth of a first run to compile, and few are ever matched. None of these
# hands a pattern to an extension, which would need the real thing.
_WITH_IDLE_PATTERNS = frozenset(
    "sagactl sqlite_utils yaml httpx idna typer click "
    "email fractions gettext http logging platform textwrap urllib".split()
)
# Libraries import these for features that sagactl seldom or never reaches.
_IDLE_MODULES = ("idna", "ipaddress", "locale", "sqlite_utils.recipes", "textwrap", "tokenize")
# `inspect.CO_OPTIMIZED`. That module must come later, as it imports an idle one.
_OF_FUNCTION = 1
_compile = re.compile
_swapping = Lock()


class _Pattern:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._source = pattern, flags

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that the functions of `re` take it for what it stands for."""
        return re.Pattern

    def __getattr__(self, name: str) -> object:
        value = vars(self)[name] = getattr(_compile(*self._source), name)
        return value


def _compile_when_used(pattern: Any, flags: int = 0) -> Any:
    """Only for constants. A function may compile a pattern to find out whether it is sound."""
    caller = sys._getframe(1)
    package = caller.f_globals.get("__name__", "").partition(".")[0]
    is_constant = package in _WITH_IDLE_PATTERNS and not caller.f_code.co_flags & _OF_FUNCTION
    return _Pattern(pattern, flags) if is_constant else _compile(pattern, flags)


class _Module(ModuleType):
    def __getattr__(self, name: str) -> object:
        with _swapping:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def put_off_the_unused() -> None:
    re.compile = _compile_when_used
    for name in _IDLE_MODULES:
        sys.modules.setdefault(name, _Module(name))
