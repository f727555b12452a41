"""How many items of a loop may fail, or run at once: a number, or a share of them."""

import re
from collections.abc import Callable

from sagactl.core.plan import ExpressionError, Names, has_placeholder
from sagactl.core.values.model import as_text
from sagactl.spec.language.templates import data_template

_HINT = "write a whole number such as 2, or a share of the items from 0% to 100%"
_COUNT = r"[0-9]{1,18}"
_SHARE = r"([0-9]{1,3})(?:\.([0-9]{1,6}))? ?%"


def share_of(key: str, spec: int | str) -> Callable[[Names, int], int | None]:
    """Gives the number for so many items, or None if that is not known yet."""
    given = data_template(spec)

    def render(names: Names, items: int) -> int | None:
        value = given(names)
        return None if has_placeholder(value) else _count(key, as_text(value), items)

    return render


def _count(key: str, text: str, items: int) -> int:
    """A share is rounded down, so that it is never passed. But one item can always run."""
    least = int(key == "concurrency")
    if re.fullmatch(_COUNT, text) and int(text) >= least:
        return int(text)
    if share := re.fullmatch(_SHARE, text):
        millionths = int(share[1] + (share[2] or "").ljust(6, "0"))
        if least <= millionths <= 10**8:
            return max(items * millionths // 10**8, least)
    raise ExpressionError(f"{key} cannot be '{text}'; {_HINT}{', and not zero' * least}")
