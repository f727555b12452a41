"""Long texts are stored apart from their events, and nothing but memory and size may show it."""

import gc
import json
import random
import subprocess
import sys
import weakref

import pytest
from msgspec.structs import replace

from sagactl.core.events import Event, EventType
from sagactl.core.values.stored_text import loaded, unsealed
from sagactl.engine.run import ReadySaga, Replayer
from sagactl.journal import texts
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord
from sagactl.journal.writer import Writer
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.loader import load_saga
from tests.support.cli import SAGACTL, Cli

SECRET = "s3cr3t-token"
ENV = {"TOKEN": SECRET}
BOOKINGS = """
    name: bookings
    secrets: [TOKEN]
    steps:
      - id: book
        foreach: range(%d)
        http: {url: "%s/book/${{ item }}"}
        compensate:
          http: {method: DELETE, url: "%s/${{ steps.book.json.id }}"}
      - id: tell
        http: {url: "%s/tell", json: "${{ steps.book[-1].json.id }}"}
        compensate: none
      - {id: gate, approval: {}}
"""


@pytest.fixture(params=["sqlite", "postgres"])
def cli(request, cli):
    if request.param == "postgres":
        cli.journal = request.getfixturevalue("postgres").new_database()
        cli.env["SAGACTL_JOURNAL"] = cli.journal
    return cli


def bookings(cli, server, count, suffix="", chars=200_000):
    replies = [
        json.dumps({"id": f"b{n}{suffix}", "notes": "é" * (chars // 6)}) for n in range(count)
    ]
    for number, reply in enumerate(replies):
        server.on(f"GET /book/{number}", (200, reply))
    return cli.write(BOOKINGS % (count, *[server.url] * 3)), replies


def undone(server):
    return [call.removeprefix("DELETE /") for call in server.calls if call.startswith("DELETE")]


def change(cli, sql):
    with Writer(str(cli.journal)) as journal, journal.store.transaction():
        journal.store.execute(sql)


@pytest.mark.parametrize("seed", range(30))
def test_a_stored_text_is_unsealed_as_one_in_its_event_would_be(seed):
    chance, secrets = random.Random(seed), {"A": SECRET, "B": "other secret"}
    parts = ["x" * 700, "é", "\0", "\udcff", "\ud83d", "\ue000", "\ue001", *secrets.values()]
    result = {
        name: "".join(chance.choices(parts, k=chance.choice([3, 60])))
        for name in ("stdout", "stderr")
    }
    event = Event(1, 0.0, EventType.ATTEMPT_SUCCEEDED, "a", {"result": result})
    sealed, run = Vault(secrets).seal_event(event), RunRecord(1, "r", "s", 1, "{}", "", 0, 0)
    stored, rows = texts.set_apart(run, sealed)
    bodies = {row[:3]: row.body for row in rows}
    read = texts.attached(run, stored, lambda *key: bodies[key])

    assert loaded(read) == sealed
    assert loaded(unsealed(read, Vault(secrets))) == event
    rotated = secrets | {"B": "a new secret"}
    assert loaded(unsealed(read, Vault(rotated))) == Vault(rotated).unseal_event(sealed)


@pytest.mark.slow
def test_later_steps_and_processes_see_the_secret_that_the_journal_lacks(cli, server):
    saga, replies = bookings(cli, server, 3, SECRET)
    cli("run", saga, env=ENV, code=5)
    assert server.requests[-1].json == f"b2{SECRET}"
    with Reader.open(str(cli.journal)) as reader:
        events = reader.events(reader.find("last"))
        assert reader.rows("SELECT count(*) FROM texts WHERE length(body) < 2000") == [(3,)]
    assert SECRET not in repr(list(map(loaded, events)))
    logs = cli("logs", "last", "book", "--json", code=0).json
    assert [log["text"] for log in logs] == [reply.replace(SECRET, "***") for reply in replies]
    assert (
        f"DELETE {server.url}/b2" in cli("compensate", "last", "--dry-run", env=ENV, code=0).output
    )

    cli("reject", "last", env=ENV, code=3)
    assert undone(server) == [f"b{n}{SECRET}" for n in (2, 1, 0)]
    cli("prune", "--older-than", "0s", code=0)
    with Reader.open(str(cli.journal)) as reader:
        assert reader.rows("SELECT count(*) FROM texts") == [(0,)]


@pytest.mark.slow
def test_a_text_that_held_a_secret_is_not_used_once_that_has_changed(cli, server):
    cli("run", bookings(cli, server, 1, SECRET)[0], env=ENV, code=5)
    result = cli("reject", "last", env={"TOKEN": "rotated-token"}, code=4)
    assert "secret TOKEN, which has changed" in result.output and undone(server) == []
    cli("resume", "last", env=ENV, code=3)
    assert undone(server) == [f"b0{SECRET}"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("DELETE FROM texts", "is missing from"),
        (
            "UPDATE texts SET body = (SELECT body FROM texts ORDER BY seq DESC LIMIT 1)",
            "is damaged",
        ),
    ],
)
def test_a_lost_text_is_named_and_keeps_nobody_from_the_others(cli, server, damage, fault):
    saga, replies = bookings(cli, server, 2)
    cli("run", saga, env=ENV, code=5)
    change(cli, f"{damage} WHERE seq = (SELECT min(seq) FROM texts)")

    cli("history", "last", code=0)
    logs, export = cli("logs", "last", "book", "--json", code=1), cli("export", code=1)
    assert [log["text"] for log in logs.json] == ["", replies[1]] and export.stdout == ""
    history, undo = cli("history", "last", "--json", code=1), cli("reject", "last", env=ENV, code=4)
    for result in (logs, export, history, undo):
        assert "the text of book[0]" in result.output and fault in result.output
    assert undone(server) == ["b1"]


@pytest.mark.slow
def test_an_export_is_one_line_of_plain_json_however_it_is_spaced(cli, server, tmp_path):
    saga, replies = bookings(cli, server, 2)
    cli("run", saga, env=ENV, code=5)
    [line] = cli("export", code=0).stdout.splitlines()
    results = [event["data"].get("result", {}) for event in json.loads(line)["events"]]
    assert [result["text"] for result in results if result][:2] == replies

    for number, text in enumerate([line, f"\t{line}\t", json.dumps(json.loads(line))]):
        other, file = Cli(tmp_path, tmp_path / f"{number}.db"), cli.write(text, "run.jsonl")
        assert "1 added" in other("import", file, code=0).stdout
        assert other("export", code=0).stdout == f"{line}\n"
    assert "1 unchanged" in cli("import", file, code=0).stdout
    assert "edited" in cli("import", cli.write(line.replace("b1", "b7"), "bad"), code=2).stderr
    other("reject", "last", env=ENV, code=3)
    assert undone(server) == ["b1", "b0"]


@pytest.mark.slow
@pytest.mark.parametrize("cli", ["sqlite"], indirect=True)
def test_no_command_holds_all_of_a_runs_replies(cli, server):
    # From a small process, since a child's peak starts at its parent's.
    measure = """import os, subprocess as s, sys
_, status, usage = os.wait4(s.Popen(sys.argv[1:], stdout=s.DEVNULL).pid, 0)
peak_mb = usage.ru_maxrss >> (20 if sys.platform == 'darwin' else 10)
print(os.waitstatus_to_exitcode(status), peak_mb)"""
    for code, *arguments in (
        (5, "run", bookings(cli, server, 200, SECRET, 500_000)[0]),
        (0, "history", "last", "--json"),
        (0, "logs", "last"),
        (0, "export", "-o", "run.jsonl"),
        (0, "import", "run.jsonl", "--journal", "other.db"),
        (3, "reject", "last"),
    ):
        command = [sys.executable, "-c", measure, SAGACTL, *arguments]
        printed = subprocess.check_output(command, env=cli.env | ENV, cwd=cli.folder)
        exit_code, peak_mb = map(int, printed.split())
        assert exit_code == code and peak_mb < 100, arguments


def test_a_process_keeps_only_the_plans_that_it_used_last(tmp_path):
    (file := tmp_path / "saga.yaml").write_text("{name: a, steps: [{id: a, sleep: 1s}]}")
    definition = load_saga(str(file))[0]
    record = ReadySaga(definition).record({})
    with Writer(str(tmp_path / "journal.db")) as journal:
        numbers = [journal.store_definition(str(n), definition.to_json()) for n in range(40)]
        runs, (first, *others) = Replayer(journal), [replace(record, definition=n) for n in numbers]
        favourite, seen = runs.definition(first), []
        for other in others:
            seen.append(weakref.ref(runs.definition(other)))
            assert runs.definition(first) is favourite
        gc.collect()
        assert sum(reference() is not None for reference in seen) < 16
