"""Fills in the templates, so that what came from outside stays text, and stays short."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sagactl.core.tokens import shown
from sagactl.reports.lines import safe
from sagactl.reports.words import clipped, counted, duration, timestamp

_HEAD_CHARS, _TAIL_CHARS = 2000, 4000


def _as_text(value: object) -> object:
    """Every value passes through here before it is escaped."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    if (extra := len(value) - _HEAD_CHARS - _TAIL_CHARS) > 0:
        gap = f"\n… {counted(extra, 'character')} left out …\n"
        return _as_lines(value[:_HEAD_CHARS] + gap + value[-_TAIL_CHARS:])
    return _as_lines(value)


def _as_lines(text: str) -> str:
    return "\n".join(map(safe, re.split(r"\r?\n", text)))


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
    "clipped": clipped,
    "counted": counted,
    "duration": duration,
    "grouped": "{:,}".format,
    "percent": "{:.2%}".format,
    "shown": shown,
    "timestamp": timestamp,
}


def render(template: str, values: dict[str, object]) -> str:
    return _TEMPLATES.get_template(template).render(values)
