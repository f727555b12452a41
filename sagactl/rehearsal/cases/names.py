"""How a case names a call: `reload`, `hosts[2].reload`, `undo hosts[*].reload`, `probe zone`.

A snapshot is a probe to the machine, but goes by `snapshot zone`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from sagactl.core.calls import Role
from sagactl.core.plan import Action, Kind, Plan, Step
from sagactl.core.steps import StepState
from sagactl.engine.tally import pattern_of
from sagactl.errors import did_you_mean
from sagactl.reports.wrappers import is_wrapper, unwrapped

T = TypeVar("T")

_PREFIXES = {Role.FORWARD: "", Role.COMPENSATION: "undo ", Role.PROBE: "probe "}
_SNAPSHOT = "snapshot "
_CALLED = (Kind.ACTION, Kind.APPROVAL, Kind.SLEEP)


class Name(NamedTuple):
    role: Role
    # An id or a path.
    step: str
    is_snapshot: bool = False

    @classmethod
    def of(cls, role: Role, plan: Step, step: str) -> "Name":
        return cls(role, step, role is Role.PROBE and plan.snapshot is not None)

    @classmethod
    def read(cls, text: str) -> "Name":
        if text.startswith(_SNAPSHOT):
            return cls(Role.PROBE, text.removeprefix(_SNAPSHOT).strip(), True)
        role = next((r for r, p in _PREFIXES.items() if p and text.startswith(p)), Role.FORWARD)
        return cls(role, text.removeprefix(_PREFIXES[role]).strip())

    def __str__(self) -> str:
        return self.prefix + self.step

    @property
    def prefix(self) -> str:
        return _SNAPSHOT if self.is_snapshot else _PREFIXES[self.role]

    def covers(self, role: Role, step: StepState) -> bool:
        if self != Name.of(role, step.plan, self.step):
            return False
        if self.step in (step.plan.id, step.path):
            return True
        pattern = re.escape(self.step).replace(r"\[\*\]", r"\[\d+\]")
        return bool(re.fullmatch(pattern, re.sub(r"#\d+", "", step.path)))

    @property
    def precision(self) -> tuple[int, int]:
        """Of two names that cover a call, the more precise gives its answer."""
        return len(re.findall(r"\[\d+\]|#\d+", self.step)), len(self.step)


def last_id(path: str) -> str:
    """The id that a path ends in. A name can cover only paths that end as it does."""
    return re.split(r"[\[#]", path.rpartition(".")[2])[0]


def by_last_id(items: Iterable[T], path_of: Callable[[T], str]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(last_id(path_of(item)), []).append(item)
    return groups


def actions_of(step: Step, role: Role) -> tuple[Action, ...]:
    if role is Role.COMPENSATION:
        return step.compensations
    probe = step.probe or (step.look if step.looks_first else None)
    action = probe if role is Role.PROBE else step.action
    return (action,) if action else ()


class StepIndex:
    """The steps of a plan, by id and by the pattern of their paths."""

    def __init__(self, plan: Plan) -> None:
        self._steps: dict[str, list[Step]] = {}
        for top in (*plan.root.children, *plan.root.cleanup, *plan.escalation):
            for path, step in _walk(top, top.id, ""):
                for key in {path, unwrapped(step.id)}:
                    self._steps.setdefault(key, []).append(step)

    def find(self, name: Name) -> list[Step]:
        """The steps that can make such a call. A ValueError says why there are none."""
        steps = self._steps.get(pattern_of(name.step))
        if not steps:
            suggestion = did_you_mean(pattern_of(name.step), self._steps)
            raise ValueError(f"the saga has no step '{name.step}'{suggestion}")
        if not (steps := [step for step in steps if step.kind in _CALLED]):
            raise ValueError(f"'{name.step}' makes no call of its own; name a step that does")
        steps = [s for s in steps if name.role is Role.FORWARD or actions_of(s, name.role)]
        names = [Name.of(name.role, step, name.step) for step in steps]
        steps = [step for step, own in zip(steps, names, strict=True) if own == name]
        if not steps:
            hint = f"; write `{names[0]}`" if names else ""
            raise ValueError(f"'{name.step}' has no {name.prefix.strip()}{hint}")
        return steps


def _walk(step: Step, path: str, prefix: str) -> Iterator[tuple[str, Step]]:
    if not is_wrapper(path):
        yield path, step
    if step.kind is Kind.LOOP:
        yield from _walk(step.children[0], f"{path}[*]", f"{path}[*].")
        return
    prefix = f"{path}." if step.kind is Kind.SAGA else prefix
    for child in (*step.children, *step.cleanup):
        yield from _walk(child, prefix + child.id, prefix)
