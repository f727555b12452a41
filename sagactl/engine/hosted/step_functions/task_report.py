"""What a task tells its state machine: the new events, and where the run goes next."""

import json
import math

from sagactl.compile.graph import node_name
from sagactl.core.effects import steps_left
from sagactl.core.plan import Kind
from sagactl.core.state import Phase
from sagactl.core.transitions import BUSY, RunStatus, Status
from sagactl.core.values.model import to_json
from sagactl.engine.hosted.step_functions import budget, wire
from sagactl.engine.hosted.step_functions.task_machine import TaskMachine
from sagactl.engine.hosted.step_functions.task_run import TaskRun
from sagactl.engine.run import Run

_LONGEST_WAIT_S = 99_999_999
_LONGEST_UNFIT_WAIT_S = 3600
_SHOWN_CHARS = 1000
_MOST_OUTPUT_BYTES = 64 * 2**10
# Chunks compress better together, so the last few are packed again with each new one.
_REPACKED_CHARS, _REPACKED_AFTER_WAVE_CHARS = 4 * 2**10, 32 * 2**10


def retried(task: wire.Task) -> int:
    return task.get("retried", 0) + task.get("last", {}).get("retried", 0)


def unfit(task: wire.Task, why: str) -> wire.Reply:
    """The reply of a worker that cannot do a task: offer it again, after a wait that grows."""
    last = task.get("last", {})
    times = last.get("times_unfit", 0) + 1
    turn = last.copy()
    turn["unfit"] = "; ".join(why.splitlines())[:_SHOWN_CHARS]
    turn["times_unfit"], turn["retried"] = times, retried(task)
    turn["seconds"] = min(2 ** min(times - 1, 12), _LONGEST_UNFIT_WAIT_S)
    return wire.Reply(json.dumps(_report(task, turn, wire.Chunk(1, []))), wire.AGAIN)


def reply(task: wire.Task, rebuilt: TaskRun, machine: TaskMachine, now: float) -> wire.Reply:
    tasks = 1 + retried(task) + int(task.get("last", {}).get("lost", False))
    report = _report(task, _turn(rebuilt.run, machine, now), wire.Chunk(tasks, rebuilt.sealed))
    if "start" in task:
        report["record"] = wire.encode_record(rebuilt.run.record)
    text = json.dumps(report)
    # Failing the task is only a shortcut: the states that follow would lead the run to the same
    # place.
    can_fail = "start" not in task and len(text) <= budget.MAX_CAUSE_CHARS
    return wire.Reply(text, _error(task, rebuilt, machine) if can_fail else None)


def _report(task: wire.Task, turn: wire.Turn, new: wire.Chunk) -> wire.Report:
    log = task.get("logs", [""])[-1]
    chars = _REPACKED_CHARS if "node" in task else _REPACKED_AFTER_WAVE_CHARS
    keep = log.index(" ", len(log) - chars) + 1 if len(log) > chars else 0
    old = wire.read_log(log[keep:])
    tail = wire.Chunk(old.tasks + new.tasks, old.events + new.events).encode()
    if len(tail) > budget.MAX_VALUE_BYTES:
        keep, tail = len(log), new.encode()
    return {"turn": turn, "keep": keep, "tail": tail, "new": len(new.events)}


def _turn(run: Run, machine: TaskMachine, now: float) -> wire.Turn:
    state, step = run.state, machine.step
    is_busy = step is not None and step.status in BUSY
    turn: wire.Turn = {"next": str(state.status) if machine.at_rest else state.phase.value}
    following = step if is_busy else next(iter(machine.wanted), None)
    blocks = list(following.outwards())[1:-1] if following else []
    turn["within"] = [node_name(b.path, state.phase is Phase.COMPENSATION) for b in blocks]
    if machine.wanted and (block := blocks and blocks[0]) and block.plan.concurrency > 1:
        paths = [child.path for child in machine.wanted[: budget.MOST_AT_ONCE]]
        each = [child.path if child.path in paths else "" for child in block.children]
        turn["wave"] = paths if block.plan.kind is Kind.LOOP else each
    if step and is_busy:
        wait_s = (machine.wake_at() or math.inf) - now
        left_s = min(wait_s, budget.time_left_s(state, now), _LONGEST_WAIT_S)
        turn["seconds"] = 0 if step in state.in_flight else max(math.ceil(left_s), 1)
    if step and step.prompt is not None:
        turn["step"], turn["prompt"] = step.path, run.mask(step.prompt)[:_SHOWN_CHARS]
    if machine.at_rest and state.status is RunStatus.COMPLETED:
        outputs = to_json(run.mask(state.outputs))
        turn["outputs"] = outputs if len(outputs) <= _MOST_OUTPUT_BYTES else "null"
    elif machine.at_rest:
        turn["error"] = _verdict(run)
    elif step and (error := step.compensation_error or step.error):
        turn["error"] = run.mask(error)[:_SHOWN_CHARS]
    return turn


def _verdict(run: Run) -> str:
    """Why the run ended and what it left, for whoever sees the failed execution in the console."""
    state, parts = run.state, [run.mask(run.state.trouble())[:_SHOWN_CHARS]]
    for heading, is_certain in (("in place", True), ("in doubt", False)):
        if paths := steps_left(state, is_certain):
            parts.append(f"{heading}: {', '.join(paths)}"[:_SHOWN_CHARS])
    parts.append(f"see `sagactl history {run.record.id} --step-functions`")
    return "; ".join(filter(None, parts))


def _error(task: wire.Task, rebuilt: TaskRun, machine: TaskMachine) -> str | None:
    """The error whose catcher leads straight to where the run goes next, if there is one."""
    state, step = rebuilt.run.state, machine.step
    if step and step.status in BUSY:
        return wire.NEEDS_ANSWER if step.plan.kind is Kind.APPROVAL else wire.AGAIN
    types = {event.type.value for event in rebuilt.sealed}
    has_stopped = not types.isdisjoint(("run_paused", "run_stuck"))
    is_branch_over = "branch" in task and not machine.wanted
    if step and step.status is Status.STUCK and (has_stopped or is_branch_over):
        return wire.UNDO_FAILED
    if has_stopped:
        return wire.STOPPED
    has_failed = step is not None and step.has_failed and not step.tolerated
    if "run_compensating" in types or (is_branch_over and has_failed and not state.unwinding):
        is_in_doubt = step is not None and step.effect.is_unsure
        return wire.STEP_IN_DOUBT if is_in_doubt else wire.STEP_FAILED
    return None
