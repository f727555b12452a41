"""Takes events into the journal. Once that is committed, the broker may forget them."""

import json
import os
from typing import Any, NamedTuple

from sagactl.core.identity import CORRELATION_KEY
from sagactl.core.news import BY_EVENT, Compensate
from sagactl.core.transitions import RunStatus
from sagactl.errors import UsageError
from sagactl.journal.reader import KeyUsedError
from sagactl.journal.records import RunRecord, storable
from sagactl.journal.writer import Writer, atomic
from sagactl.runtime.run import NewRuns, trace_in

_LONGEST_CORRELATION = 200
# In place of a status, for a key whose cancellation came before its start.
_BARRED = "barred"


class Participant(NamedTuple):
    new_runs: NewRuns
    # The number of its definition in the journal.
    definition: int

    @property
    def name(self) -> str:
        return storable(self.new_runs.definition.name)


class Taken(NamedTuple):
    """What came of one event."""

    # Why it can never be used, if so.
    fault: str | None = None
    # The run that now has something to do.
    run: RunRecord | None = None


@atomic
def take_in(
    journal: Writer, participant: Participant, role: str, payloads: list[bytes]
) -> list[Taken]:
    """`role` is `start` or `compensate`."""
    taken = []
    for payload in payloads:
        try:
            event = _parse(payload, role)
            take = _start if role == "start" else _cancel
            taken.append(Taken(run=take(journal, participant, event)))
        except UsageError as error:
            taken.append(Taken(fault=str(error)))
    return taken


def _parse(payload: bytes, role: str) -> dict[str, Any]:
    try:
        event = json.loads(payload)
        json.dumps(event, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not JSON: {error}") from None
    if not isinstance(event, dict) or not all(
        isinstance(event.get(k), str) for k in ("id", "type")
    ):
        raise UsageError("it is not a CloudEvent in JSON, with an id and a type")
    # An event from outside that starts a cascade gives it its own id.
    correlation = event.setdefault("correlationid", event["id"] if role == "start" else None)
    if not isinstance(correlation, str) or not 0 < len(correlation) <= _LONGEST_CORRELATION:
        raise UsageError(
            f"it needs a correlationid: text of up to {_LONGEST_CORRELATION} characters"
        )
    if not correlation.isprintable():
        raise UsageError("its correlationid has a control character in it")
    return event


def _start(journal: Writer, participant: Participant, event: dict[str, Any]) -> RunRecord | None:
    """The correlation id is the run's key, so however late a duplicate comes, it starts nothing."""
    key = CORRELATION_KEY + event["correlationid"]
    sql = "SELECT 1 FROM used_keys WHERE key = ? AND saga = ? AND status = ?"
    if journal.rows(sql, [key, participant.name, _BARRED]):
        return None
    inputs, data = participant.new_runs.definition.inputs, event.get("data")
    if not isinstance(data, dict | None):
        raise UsageError("its data is not an object")
    named = {name: value for name, value in (data or {}).items() if name in inputs.declared}
    values, faults = inputs.resolve(named, {}, os.environ)
    if faults:
        raise UsageError("; ".join(f"input {name}: {fault}" for name, fault in faults))
    new = participant.new_runs.record(values, key)._replace(definition=participant.definition)
    new = new._replace(trace_id=trace_in(str(event.get("traceparent")))[0] or new.trace_id)
    try:
        created = journal.create(new, queue=True)
    except KeyUsedError:
        return None
    return created if created.id == new.id else None


def _cancel(journal: Writer, participant: Participant, event: dict[str, Any]) -> RunRecord | None:
    correlation, saga = event["correlationid"], participant.name
    key = CORRELATION_KEY + correlation
    found = journal.runs("key = ? AND saga = ?", [key, saga])
    # The run that began the cascade has the correlation id for its own.
    found = found or [run for run in journal.runs("id = ?", [correlation]) if run.saga == saga]
    if not found:
        sql = "SELECT id, status FROM used_keys WHERE key = ? AND saga = ?"
        for run_id, status in journal.rows(sql, [key, saga]):
            if status == RunStatus.COMPLETED:
                raise UsageError(f"its run, {run_id}, has been pruned and cannot be undone")
        sql = "INSERT INTO used_keys VALUES (?, ?, '', '', ?) ON CONFLICT DO NOTHING"
        journal.store.execute(sql, [key, saga, _BARRED])
        return None
    if found[0].status in (RunStatus.COMPENSATED, RunStatus.ABANDONED):
        return None
    journal.leave_message(found[0], Compensate(f"{BY_EVENT}{storable(event['type'][:100])}"))
    return found[0]
