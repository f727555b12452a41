"""Shows what each attempt printed or answered."""

import re
from collections.abc import Iterator

from sagactl.cli.terminal import ERR, OUT
from sagactl.core.values import to_printed_json
from sagactl.engine.protocol import RunSource
from sagactl.errors import UsageError, did_you_mean
from sagactl.journal.records import RunRecord
from sagactl.reports.attempts import AttemptLog, attempts_in, ending_of
from sagactl.reports.lines import Line


def show_logs(source: RunSource, record: RunRecord, step: str | None, as_json: bool) -> None:
    events = source.events(record)
    if step is not None:
        steps = source.inspect(record).state.steps
        named = [s for s in steps.values() if step in (s.path, s.plan.id)]
        if not named:
            ids = {state.plan.id for state in steps.values()}
            raise UsageError(f"run {record.id} has no step '{step}'{did_you_mean(step, ids)}")
        paths = {inner.path for block in named for inner in (block, *block.descendants())}
        events = [event for event in events if event.step in paths]
    attempts = list(attempts_in(events))
    if as_json:
        OUT.write(to_printed_json(attempts) + "\n")
    elif attempts:
        OUT.show(line for attempt in attempts for line in _lines(attempt))
    else:
        ERR.say("No attempt has ended yet")


def _lines(attempt: AttemptLog) -> Iterator[Line]:
    yield [
        (attempt["step"], "bold"),
        f" {attempt['direction']} attempt {attempt['attempt']}: ",
        (ending_of(attempt), "red" if attempt["error"] else "green"),
        (f"  {attempt['at']}", "dim"),
    ]
    # Each line gets a mark of ours in front, so that none can start a command to a CI system.
    outputs = attempt.get("text"), attempt.get("stdout"), attempt.get("stderr")
    for text, mark in zip(outputs, "||!", strict=True):
        if text:
            for line in re.split(r"\r?\n", text.removesuffix("\n")):
                yield [(f"  {mark} ", "dim"), line]
