"""Fills in the templates, so that what came from outside stays text, and stays short."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich.cells import cell_len, set_cell_size

from sagactl.reports.lines import safe
from sagactl.reports.words import clipped, counted, duration, timestamp
from sagactl.secrets.masking.screen import as_seen
from sagactl.secrets.masking.tokens import shown

_HEAD_CHARS, _TAIL_CHARS = 2000, 4000
_FEWEST_LEFT_OUT = 100
_DECODED_CHARS = 2**14


def _as_text(value: object) -> object:
    """Every value passes through here before it is escaped."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return "\n".join(map(safe, re.split(r"\r?\n", shortened(value))))


def shortened(text: str) -> str:
    """Leaves out the middle of a long text. Shortening the result again changes nothing."""
    if (extra := len(text) - _HEAD_CHARS - _TAIL_CHARS) < _FEWEST_LEFT_OUT:
        return text
    gap = f"\n… {counted(extra, 'character')} left out …\n"
    return text[:_HEAD_CHARS] + gap + text[-_TAIL_CHARS:]


def shortened_output(text: str) -> str:
    """As a terminal would show it. Only the ends of a long output are shown, and so decoded."""
    if len(text) > 2 * _DECODED_CHARS and ("\x1b" in text or "\r" in text):
        gap = f"\n… the middle of {counted(len(text), 'character')} is left out …\n"
        head, tail = as_seen(text[:_DECODED_CHARS]), as_seen(text[-_DECODED_CHARS:])
        return head[:_HEAD_CHARS] + gap + tail[-_TAIL_CHARS:]
    return shortened(as_seen(text))


def _fitted(text: str, cells: int) -> str:
    """A wide character takes two cells, and one that must be spelled out takes several."""
    text = safe(text[: 4 * cells])
    return text if cell_len(text) <= cells else f"{set_cell_size(text, cells - 1).rstrip()}…"


def _age(seconds: float) -> str:
    return "just now" if seconds < 60 else f"{duration(seconds // 60 * 60)} ago"


_TEMPLATES = Environment(
    loader=PackageLoader("sagactl.web"),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "age": _age,
    "as_seen": shortened_output,
    "clipped": clipped,
    "counted": counted,
    "duration": duration,
    "fitted": _fitted,
    "grouped": "{:,}".format,
    "percent": "{:.2%}".format,
    "shown": shown,
    "timestamp": timestamp,
}


def render(template: str, values: dict[str, object]) -> str:
    return _TEMPLATES.get_template(template).render(values)
