"""`max_failures`: how many items of a loop may fail."""

import re
from collections.abc import Callable

from sagactl.core.plan import ExpressionError, Names, has_placeholder
from sagactl.core.values.model import as_text
from sagactl.spec.language.templates import data_template

_HINT = "write a whole number such as 2, or a share of the items from 0% to 100%"
_COUNT = re.compile(r"[0-9]{1,18}")
_SHARE = re.compile(r"([0-9]{1,3})(?:\.([0-9]{1,6}))? ?%")


def threshold_of(spec: int | str) -> Callable[[Names, int], int | None]:
    """Gives how many of so many items may fail, or None if that is not known yet."""
    given = data_template(spec)

    def render(names: Names, items: int) -> int | None:
        value = given(names)
        return None if has_placeholder(value) else _failures_allowed(as_text(value), items)

    return render


def _failures_allowed(threshold: str, items: int) -> int:
    """A share is rounded down, so that the failures never come to more than it."""
    if _COUNT.fullmatch(threshold):
        return int(threshold)
    if share := _SHARE.fullmatch(threshold):
        millionths = int(share[1] + (share[2] or "").ljust(6, "0"))
        if millionths <= 10**8:
            return items * millionths // 10**8
    raise ExpressionError(f"max_failures cannot be '{threshold}'; {_HINT}")
