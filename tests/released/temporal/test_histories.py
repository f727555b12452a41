"""Histories that the first release wrote give the events that it gave."""

import asyncio
import gzip
import json
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory

from sagactl.engine.temporal.log import lines_of
from sagactl.engine.temporal.replaying import replayed

FILES = sorted(Path(__file__).parent.glob("*.json.gz"))


def executions_in(file):
    run = json.loads(gzip.decompress(file.read_bytes()))
    return [
        (WorkflowHistory.from_json(run["id"], each["history"]), each["events"])
        for each in run["executions"]
    ]


def events_of(history, length=None):
    saga = asyncio.run(replayed(history.workflow_id, history.events[:length]))
    return [json.loads(line) for line in lines_of(saga.log.events if saga else []).splitlines()]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name.removesuffix(".json.gz"))
def test_history_replays_to_the_events_that_the_release_gave(file):
    for history, events in executions_in(file):
        assert events_of(history) == events


def test_history_read_while_it_grows_gives_only_what_was_decided():
    [(history, events)] = executions_in(Path(__file__).with_name("503-then-409.json.gz"))
    tasks = [
        entry.event_id
        for entry in history.events
        if entry.HasField("workflow_task_started_event_attributes")
    ]
    found = [events_of(history, length) for length in tasks]
    assert found == [events[: len(start)] for start in found]
    counts = [len(start) for start in found]
    assert counts == sorted(set(counts))
    assert (counts[0], counts[-1] < len(events)) == (0, True)
