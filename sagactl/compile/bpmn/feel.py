"""The FEEL that keeps a process's variables. docs/engines/camunda.md describes them.

Only step ids and plain constants are ever written into it. A saga's own expressions are jobs.
"""

import json
import re
from collections.abc import Iterable

from sagactl.core.plan import Step

START = {
    "run": "{id: uuid()}",
    "steps": "{}",
    "values": "{}",
    **dict.fromkeys(("owed", "pivots", "failures", "stuck"), "[]"),
}
_MUST_UNDO = '(some f in failures satisfies f.policy = "compensate")'
_IS_DISPUTED = '(some f in failures satisfies f.effect = "disputed")'
IS_HALTED = (
    '(some f in failures satisfies f.policy = "compensate"'
    ' or (f.effect = "disputed" and f.policy != "continue"))'
)
MAY_NOT_UNDO = f"not({_MUST_UNDO}) or count(pivots) > 0 or {_IS_DISPUTED}"
IS_ANY_OWED = "count(owed) > 0"
# A worker's wrong answer raises an incident, and is not taken for a yes or a no.
TRUTH = "assert(value, value = true or value = false)"
LIST = "assert(value, count(value) >= 0)"
MAY_HAVE_ACTED = 'failure.effect != "none"'

_PLAIN_TEXT = re.compile(r"[\w ./:@-]*", re.ASCII)
_LONGEST_LIST = 1000


def path(pattern: str, suffix: str = "") -> str:
    """The path that `hosts[].drain` has in the current item."""
    return _filled(pattern + suffix, "[", "]")


def key(pattern: str, suffix: str = "") -> str:
    """Like a path, but unique to the run, and with nothing that a URL must encode."""
    return f"run.id + {_filled(f'.{pattern}{suffix}', '.', '')}"


def _filled(pattern: str, opening: str, closing: str) -> str:
    text, *others = pattern.split("[]")
    for depth, other in enumerate(others, 1):
        text += f'{opening}" + string(index{depth}) + "{closing}{other}'
    return f'"{text}"'.removesuffix(' + ""')


def index_name(loop: str) -> str:
    return f"index{loop.count('[]') + 1}"


def listed(expressions: Iterable[str]) -> str:
    return f"[{', '.join(expressions)}]"


def context(**expressions: str) -> str:
    return "{" + ", ".join(f"{name}: {text}" for name, text in expressions.items()) + "}"


def constant_list(items: object) -> str | None:
    """A list as a FEEL literal. None unless FEEL is sure to read it as the file means it."""
    if not isinstance(items, list) or not all(map(_is_plain, items)):
        return None
    text = listed(map(json.dumps, items))
    return text if len(text) <= _LONGEST_LIST else None


def _is_plain(item: object) -> bool:
    if isinstance(item, str):
        return bool(_PLAIN_TEXT.fullmatch(item))
    return type(item) in (bool, int) and isinstance(item, int) and abs(item) < 2**53


def value(pattern: str, name: str) -> str:
    return f"get value(values, {path(pattern, f':{name}')})"


def keep_value(pattern: str, name: str, expression: str) -> dict[str, str]:
    return {"values": f"context put(values, {path(pattern, f':{name}')}, {expression})"}


def indexes(items: str, is_backwards: bool) -> str:
    """A list's indexes. An empty or missing list is tested for, as FEEL would count 0, -1."""
    upwards = f"for i in 0..(count({items}) - 1) return i"
    every = f"reverse({upwards})" if is_backwards else upwards
    return f"(if {items} = null or count({items}) = 0 then [] else {every})"


def record(pattern: str, **fields: str) -> dict[str, str]:
    return {"steps": f"context put(steps, {path(pattern)}, {context(**fields)})"}


def result_of(step: Step, result: str) -> str:
    is_sensitive = step.action is not None and step.action.sensitive
    return context(reference=f"{result}.reference") if is_sensitive else result


def append(variable: str, entry: str, condition: str = "") -> dict[str, str]:
    longer = f"append({variable}, {entry})"
    return {variable: f"if {condition} then {longer} else {variable}" if condition else longer}


def took_effect(step: Step, pattern: str, condition: str = "") -> dict[str, str]:
    owed = append("owed", path(pattern), condition) if step.compensations else {}
    return owed | (append("pivots", path(pattern), condition) if step.pivot else {})


def effect_of_failure(step: Step) -> str:
    """The effect that a worker reports for a failure, or a doubt if it reports none."""
    doubt = "disputed" if step.deletes_by_name else "in_doubt"
    is_said = 'list contains(["none", "applied", "disputed"], failure.effect)'
    return f'if {is_said} then failure.effect else "{doubt}"'


def undone(pattern: str) -> dict[str, str]:
    own = path(pattern)
    entry = f'context put(get value(steps, {own}), "state", "compensated")'
    return {"owed": f"owed[item != {own}]", "steps": f"context put(steps, {own}, {entry})"}


def is_not_owed(pattern: str) -> str:
    return f"not(list contains(owed, {path(pattern)}))"


def has_result(pattern: str) -> str:
    return f"get value(steps, {path(pattern)}).result != null"


def has_failed(pattern: str, but_for_pauses: bool = False) -> str:
    only = ' and f.policy != "pause"' if but_for_pauses else ""
    return f"(some f in failures satisfies list contains(f.stops, {path(pattern)}){only})"


def is_held(pattern: str) -> str:
    return f"some s in stuck satisfies list contains(s.stops, {path(pattern)})"
