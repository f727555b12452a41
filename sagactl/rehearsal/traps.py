"""Finds traps, which can destroy a thing or do one twice, and notes, which only hold undos up."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sagactl.actions.script.changes import can_stop_halfway
from sagactl.core.plan import IfExists, Step
from sagactl.engine.tally import pattern_of
from sagactl.rehearsal.outline import Outline, OutlineStep
from sagactl.rehearsal.preview import labelled_actions, preview
from sagactl.rehearsal.scenarios import needs_result
from sagactl.rehearsal.undos import Undos
from sagactl.spec.definition import Definition
from sagactl.spec.kinds.http import method_of
from sagactl.spec.kinds.table import KINDS
from sagactl.spec.problems import Finding
from sagactl.spec.undoing import written
from sagactl.spec.walking import all_steps, is_restored


class Trap(NamedTuple):
    kind: str
    steps: list[str]
    problem: str
    advice: str


class _Check(NamedTuple):
    kind: str
    finds: Callable[[Undos, Step], bool]
    problem: str
    advice: str


def _is_repeated_on_trust(undos: Undos, step: Step) -> bool:
    """Whether `retry` alone makes it count as idempotent, which its author easily overlooks."""
    spec, action = written(step), step.action
    if action is None or not action.idempotent or step.is_harmless or step.is_undone_by_key:
        return False
    # What `restore` can invert only sets fields, which is the same when done twice.
    if "retry" not in spec or "idempotent" in spec or is_restored(spec):
        return False
    if "http" in spec:
        return method_of(spec["http"]) in ("POST", "PATCH")
    # A snapshot spares its script the watching, but is not read between the attempts.
    script = KINDS[action.kind].watched_script(spec) if step.snapshot else action.watched_script
    return bool(script) and can_stop_halfway(script)


# Worst first.
_TRAPS = (
    _Check(
        "undo_by_name",
        Undos.removes_by_name_unasked,
        "the undo removes by name, so it can remove what was there before the run",
        "for an update, say `compensate: restore` (a command needs a `snapshot` to undo by); "
        "otherwise add `if_exists: keep`, `fail` or `replace`",
    ),
    _Check(
        "undo_by_name",
        Undos.removes_what_it_updated,
        "it can write over a thing that exists, and its undo then removes that",
        "have the undo put back `steps.ID.before`, or for a request say `compensate: restore`",
    ),
    _Check(
        "may_double",
        _is_repeated_on_trust,
        "its `retry` repeats it even after it may have acted, so it can act twice",
        "say `idempotent: true` if twice has the effect of once, and otherwise `false`",
    ),
)
_NO_RESULT = "the compensation needs a result that may never arrive"
_NOTES = (
    _Check(
        "needs_result",
        lambda undos, step: needs_result(step) and not step.snapshot,
        _NO_RESULT,
        "undo by ${{ step.key }}, or add a probe",
    ),
    _Check(
        "needs_result",
        lambda undos, step: needs_result(step) and bool(step.snapshot),
        _NO_RESULT,
        "undo by ${{ step.key }}, or by what the snapshot read, which is `steps.ID.before`",
    ),
    _Check(
        "update_asks",
        lambda undos, step: step.if_exists is IfExists.ASK,
        "if this PUT is an update, its undo can only delete, and so waits for a person",
        "say `compensate: restore`, which puts back what was there and deletes what was not",
    ),
    _Check(
        "undo_uses_login",
        Undos.uses_login,
        "the undo uses a credential from an earlier step, which may have expired by then",
        "make it a secret that comes from an action, as in `secrets: {TOKEN: {http: …}}`",
    ),
)


def find_traps(outline: Outline, undos: Undos) -> list[Trap]:
    return _found(_TRAPS, outline, undos)


def find_notes(outline: Outline, undos: Undos) -> list[Trap]:
    failing: dict[str, list[str]] = {}
    for node, _ in outline.root.walk():
        for fault in dict.fromkeys(_faults_of(node)):
            failing.setdefault(fault, []).append(node.path)
    advice = "mend the expression, or give other inputs"
    bad = [Trap("bad_expression", paths, fault, advice) for fault, paths in failing.items()]
    return bad + _found(_NOTES, outline, undos)


def traps_by_file(definition: Definition) -> Iterator[tuple[str, Finding]]:
    """The traps in every step, whatever the inputs, as warnings for `validate`."""
    plan, undos = definition.plan, Undos(definition)
    steps: set[Step] = set()
    unseen = [plan.root, *plan.escalation]
    while unseen:
        # A child saga's steps are the same objects wherever it is used.
        if (step := unseen.pop()) not in steps:
            steps.add(step)
            unseen += (*step.children, *step.cleanup)
    actions = {id(step.spec): step for step in steps if step.action}
    for check in _TRAPS:
        for file, document in definition.documents.items():
            for path, spec in all_steps(document):
                if id(spec) in actions and check.finds(undos, actions[id(spec)]):
                    message = f"{spec['id']}: {check.problem}; {check.advice}"
                    yield file, Finding(path, message, is_warning=True)


def _found(checks: Sequence[_Check], outline: Outline, undos: Undos) -> list[Trap]:
    traps, steps = [], {leaf.plan for leaf in outline.leaves}
    for kind, finds, problem, advice in checks:
        found = {step for step in steps if finds(undos, step)}
        paths = [pattern_of(leaf.path) for leaf in outline.leaves if leaf.plan in found]
        if paths:
            traps.append(Trap(kind, list(dict.fromkeys(paths)), problem, advice))
    return traps


def _faults_of(node: OutlineStep) -> Iterator[str]:
    errors = (preview(action, node).get("error") for _, action in labelled_actions(node))
    return (str(fault) for fault in (node.fault, *errors) if fault)
