"""Shows what a run's steps changed, and what has changed since."""

from collections.abc import Iterator

from sagactl.cli.terminal import ERR, OUT
from sagactl.engine.protocol import RunSource
from sagactl.journal.records import RunRecord
from sagactl.reports.differences import change_lines
from sagactl.reports.lines import Line
from sagactl.reports.report import label_of
from sagactl.reports.run_diff import RunDiff, StepDiff
from sagactl.reports.words import status_span


def show_diff(source: RunSource, record: RunRecord, as_json: bool) -> None:
    run = source.inspect(record)
    has_readings = any(step.readings for step in run.state.steps.values())
    diffs = RunDiff(run, source.with_sensitive(record)).steps() if has_readings else ()
    if as_json:
        head = {"id": record.id, "saga": record.saga, "status": run.status}
        OUT.write_json(head | {"steps": [diff for _, diff in diffs]})
        return
    if not has_readings:
        ERR.say(f"No step of run {record.id} has read a snapshot, so there is nothing to compare")
        return
    OUT.say(f"{record.saga} ", (record.id, "bold"), " ", status_span(run.status))
    for step, diff in diffs:
        OUT.show(_lines(label_of(run, run.state.steps[step.path]), diff))


def _lines(label: str, diff: StepDiff) -> Iterator[Line]:
    yield [
        "  ",
        (label, "bold"),
        ": ",
        (diff["error"], "yellow") if "error" in diff else diff["change"],
        f"  {diff['path']}" if "path" in diff else "",
    ]
    yield from change_lines(diff["changes"], "    ")
    if diff["put_back"]:
        yield [
            "    ",
            ("put back", "magenta"),
            ", but these differ from before:" * bool(diff["since"]),
        ]
    elif diff["since"]:
        yield ["    ", ("changed since:", "yellow")]
    yield from change_lines(diff["since"], "    ")
    if "old_copy" in diff:
        yield ["    ", ("old content: ", "dim"), diff["old_copy"]]
