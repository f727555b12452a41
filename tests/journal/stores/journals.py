"""Runs a test on both databases, and looks into a journal without starting a process."""

import psycopg
import pytest
from msgspec.structs import replace

from sagactl.core.events import Event, EventType
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord
from tests.support.cli import wait_until

on_both = pytest.mark.parametrize("address", ["sqlite", "postgres"], indirect=True)
# For what the default run already covers on SQLite, in other folders.
on_both_in_ci = pytest.mark.parametrize(
    "address", [pytest.param("sqlite", marks=pytest.mark.slow), "postgres"], indirect=True
)
SHORT_LEASE = {"SAGACTL_LEASE": "2"}


def record(name="a", **fields):
    return replace(RunRecord(0, name, "saga", 1, "{}", "trace", 0.0, 0.0), **fields)


def event(seq=1, **data):
    return Event(seq, 0.1 + 0.2, EventType.RUN_STARTED, None, data)


def sql(url, statement):
    with psycopg.connect(url, autocommit=True, options="-c search_path=sagactl") as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def runs_in(address):
    with Reader.open(address) as reader:
        return reader.runs("1 = 1 ORDER BY number")


def events_in(address):
    """Those of the newest run."""
    with Reader.open(address) as reader:
        return reader.events(reader.find("last"))


def wait_for_statuses(address, *statuses):
    wait_until(lambda: tuple(run.status for run in runs_in(address)) == statuses, timeout=60)
