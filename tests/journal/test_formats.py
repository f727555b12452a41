"""A journal in any earlier format opens, whole, in this release."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sagactl.journal.store import FORMAT_VERSION


def test_each_earlier_format_has_its_recordings():
    recorded = {path.name for path in (Path(__file__).parents[1] / "upgrades").glob("format_*")}
    assert recorded == {f"format_{version}" for version in range(1, FORMAT_VERSION)}


def test_a_run_left_waiting_in_an_old_journal_can_be_read_and_undone(cli, server):
    dump = Path(__file__).with_name("format_1.sql").read_text(encoding="utf-8")
    with closing(sqlite3.connect(cli.journal)) as db:
        db.executescript(dump.replace("API_URL", server.url))

    run = cli("history", "last", "--json", code=0)
    assert run.json["status"] == "waiting"
    assert run.statuses["each[1]"] == "completed"
    cli("reject", "last", env={"TOKEN": "hunter22"}, code=3)
    assert server.calls == ["DELETE /b/x-hunter22", "DELETE /a/x-hunter22"]
    first_key = next(event["key"] for event in run.json["events"] if "key" in event)
    assert server.requests[1].headers["Saga-Forward-Key"] == first_key
