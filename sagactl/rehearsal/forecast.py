"""For `plan --diff`: what each step would change, going by what its snapshot reads now."""

import asyncio
import signal
from collections import ChainMap
from enum import StrEnum, auto
from typing import Any, NamedTuple, cast

from sagactl.core.outcomes import Outcome
from sagactl.core.plan import ExpressionError, IfExists, has_placeholder
from sagactl.core.values.changes import ABSENT, differences, part_at
from sagactl.core.values.json_types import Fields, Value
from sagactl.engine.run import ReadySaga
from sagactl.engine.tally import pattern_of
from sagactl.rehearsal.outline import MAX_STEPS, Masks, Outline, OutlineStep
from sagactl.rehearsal.reader import Read, Reader, needs_of_a_run
from sagactl.rehearsal.what_if import leaves_a_mark
from sagactl.rehearsal.writes import is_patch, merged
from sagactl.reports.differences import Change, changes_between
from sagactl.reports.report import with_item
from sagactl.secrets.environment.reading import read_secrets
from sagactl.secrets.masking.tokens import MASK
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.definition import Definition


class Prospect(StrEnum):
    CREATE = auto()
    UPDATE = auto()
    DELETE = auto()
    NO_CHANGE = auto()
    FAIL = auto()
    # It has been read, but only a run can tell what the step makes of it.
    UNKNOWN = auto()
    NOT_READ = auto()
    UNREADABLE = auto()


class StepForecast(NamedTuple):
    """All of it is masked."""

    path: str
    prospect: Prospect
    reason: str = ""
    # The conditions that it runs on, which cannot be known yet.
    only_if: tuple[str, ...] = ()
    exists: bool | None = None
    # What is there, if there are no changes to show in its place.
    now: Value = None
    changes: tuple[Change, ...] = ()
    # The fields that a PUT does not send. The server may drop them, or they may be its own.
    left_out: tuple[Change, ...] = ()
    # Its path, with its loop's item.
    label: str = ""


class Forecast(NamedTuple):
    steps: list[StepForecast]
    # The steps that change something, and have no snapshot.
    unseen: list[str]


def forecast(definition: Definition, inputs: Fields) -> Forecast:
    secrets = read_secrets(definition.secrets)
    ReadySaga(definition, is_for_elsewhere=True).record(inputs)  # For what it refuses.
    outline, mask = Outline(definition.plan, inputs, MAX_STEPS), Vault(secrets).mask
    tops = filter(None, (outline.root, outline.epilogues.get("finally")))
    nodes = [node for top in tops for node, _ in top.walk() if not node.is_skipped]
    obstacles = {n: _obstacle(n) for n in nodes if n.plan.snapshot}
    readable = [node for node, obstacle in obstacles.items() if obstacle is None]
    reads = dict(zip(readable, _read(Reader(definition, inputs, secrets), readable), strict=True))
    steps = []
    for node, obstacle in obstacles.items():
        step = obstacle or _of_reading(node, reads[node])
        whens = [n.plan.when.source for n in node.outwards() if n.is_conditional and n.plan.when]
        label = with_item(node.path, _item_of(node), mask)
        steps.append(
            step._replace(reason=mask(step.reason), only_if=tuple(mask(whens)), label=label)
        )
    unseen = (pattern_of(n.path) for n in nodes if leaves_a_mark(n.plan) and not n.plan.snapshot)
    return Forecast(steps, list(dict.fromkeys(unseen)))


def _item_of(node: OutlineStep) -> object:
    try:
        return node.names["item"]
    except ExpressionError:
        return None


def _read(reader: Reader, nodes: list[OutlineStep]) -> list[Read]:
    """A signal stops the commands that are under way, and removes their output."""
    signals: list[int] = []

    async def read() -> list[Read]:
        task = cast("asyncio.Task[object]", asyncio.current_task())

        def stop(number: int) -> None:
            signals.append(number)
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        async with reader:
            return await reader.read(nodes, compares=True)

    try:
        return asyncio.run(read())
    except asyncio.CancelledError:
        raise SystemExit(128 + signals[0]) from None


def _obstacle(node: OutlineStep) -> StepForecast | None:
    """Why its snapshot is not even tried."""
    for around in node.outwards():
        if around.fault:
            reason = f"{around.path} cannot start: {around.fault}"
            return StepForecast(node.path, Prospect.UNREADABLE, reason)
    if needs := needs_of_a_run(node):
        reason = f"its snapshot needs {needs}, which only a run can give"
        return StepForecast(node.path, Prospect.NOT_READ, reason)
    return None


def _of_reading(node: OutlineStep, read: Read) -> StepForecast:
    if read.error:
        return StepForecast(node.path, Prospect.UNREADABLE, read.error)
    old, plan = read.value, node.plan
    step = StepForecast(node.path, Prospect.NO_CHANGE, exists=old is not ABSENT)
    if step.exists and plan.if_exists in (IfExists.KEEP, IfExists.FAIL):
        prospect = Prospect.FAIL if plan.if_exists is IfExists.FAIL else Prospect.NO_CHANGE
        reason = f"it exists already, and `if_exists` is {plan.if_exists}"
        return step._replace(prospect=prospect, reason=reason)
    if read.comparison:
        return _of_file(step, read.comparison, read.vault)
    try:
        new, shown = _new_value(node, read)
    except ExpressionError as error:
        reason = read.vault.mask(f"its request cannot be built: {error}")
        return step._replace(prospect=Prospect.FAIL, reason=reason)
    if new is None:
        now = read.vault.mask(old) if step.exists else None
        return step._replace(prospect=Prospect.UNKNOWN, now=now)
    return _with_changes(step, read, new, shown, is_patch(plan))


def _of_file(step: StepForecast, comparison: Outcome, vault: Vault) -> StepForecast:
    if comparison.result is None:
        return step._replace(prospect=Prospect.FAIL, reason=vault.mask(comparison.error))
    old, new = (cast(Fields, comparison.result)[side] for side in ("old", "new"))
    if not (changes := changes_between(old, new, vault.mask)):
        return step
    prospect = Prospect.UPDATE if old and new else Prospect.CREATE if new else Prospect.DELETE
    return step._replace(prospect=prospect, changes=tuple(changes))


def _new_value(node: OutlineStep, read: Read) -> tuple[object, object]:
    """What `restore` knows the step to make: to compare, and with masks, to show. Or None.

    Both have placeholders for what only a run can give.
    """
    assert node.plan.snapshot is not None
    if (sent := node.plan.snapshot.sent) is None:
        return None, None
    before = cast("dict[str, Fields]", read.names["steps"])[node.plan.id]["before"]
    names = node.names.with_reading(node.plan.id, before)
    shown = sent(names.with_masks())
    try:
        new = sent(names.with_secrets(ChainMap(dict(read.vault.secrets), cast(Any, Masks()))))
    except ExpressionError:
        raise ExpressionError("an expression fails on the value of a secret") from None
    if not is_patch(node.plan):
        return new, shown
    if read.value is ABSENT or not isinstance(new, dict):
        return None, None  # It is up to the server whether a PATCH makes a thing.
    return merged(read.value, new), shown


def _with_changes(
    step: StepForecast, read: Read, new: object, shown: object, is_merged: bool
) -> StepForecast:
    old, changes, left_out = read.value, list[Change](), list[Change]()
    is_sure = False
    found = changes_between(old, new, read.vault.mask)
    for place, change in zip(differences(old, new), found, strict=True):
        was, becomes = part_at(old, place), part_at(new, place)
        if place and was in (ABSENT, None) and becomes in (ABSENT, None):
            continue
        if place and becomes is ABSENT and not is_merged:
            left_out.append(change)
            continue
        if becomes is not ABSENT:
            masked = part_at(shown, place)
            change["after"] = MASK if masked is ABSENT else read.vault.mask(masked)
        is_sure |= not has_placeholder(becomes)
        changes.append(change)
    prospect = Prospect.UPDATE if is_sure else Prospect.UNKNOWN if changes else Prospect.NO_CHANGE
    if changes and ABSENT in (old, new):
        prospect = Prospect.CREATE if old is ABSENT else Prospect.DELETE
    return step._replace(prospect=prospect, changes=tuple(changes), left_out=tuple(left_out))
