"""What an earlier release stored opens whole, and its unfinished runs can be finished or undone."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sagactl.journal.reader import Reader
from tests.journal.stores.journals import sql
from tests.journal.stores.test_set_up import contents
from tests.upgrades.record import FOLDER, load
from tests.upgrades.sequels import SEQUELS, carry_on
from tests.upgrades.stories import ANSWER, SECRETS, assert_says_all, calls, cases_on

KEY = SECRETS["KEY"]
SLOW = pytest.mark.slow
FORMS = [(version, form) for version in (1, 2) for form in ("sqlite", "postgres", "export")]
everywhere = pytest.mark.parametrize(("version", "form"), FORMS)
sqlite_first = pytest.mark.parametrize(
    ("version", "form"), [FORMS[0], *(pytest.param(*each, marks=SLOW) for each in FORMS[1:])]
)


@pytest.fixture
def runs(request, version, form, cli, server, monkeypatch):
    """Puts the recording in `cli`'s journal. Gives the release's account of each run, by case."""
    monkeypatch.setenv("XDG_STATE_HOME", cli.env["XDG_STATE_HOME"])
    folder = Path(__file__).with_name(f"format_{version}") / form.replace("export", "sqlite")

    def moved(name):
        text = load(folder / name)
        return text if form == "export" else text.replace(str(FOLDER), str(cli.folder))

    dump = moved("journal.sql")
    if form == "postgres":
        cli.journal = request.getfixturevalue("postgres").new_database()
        # The leases of the killed runners have run out, whatever this machine's clock says.
        sql(cli.journal, f"{dump} DELETE FROM sagactl.owners")
    elif form == "sqlite":
        with closing(sqlite3.connect(cli.journal)) as db:
            db.executescript(dump)
    else:
        (cli.folder / "export.jsonl").write_text(moved("export.jsonl"), "utf-8")
        cli("import", "export.jsonl", "--folder", cli.folder, code=0)
    if form != "export":
        with Reader.open(str(cli.journal)) as reader:
            attempts = Path(reader.workspace.attempts)
        for name, text in json.loads(load(folder / "attempts.json")).items():
            cli.write(text, attempts / name)
    server.default = ANSWER
    cli.env |= SECRETS | {"SAGACTL_JOURNAL": str(cli.journal), "API": server.url}
    histories = map(json.loads, moved("history.jsonl").splitlines())
    return {history["inputs"]["case"]: history for history in histories}


def car_key(run):
    return next(event["key"] for event in run["events"] if event["step"] == "cars[0]")


@SLOW
@everywhere
def test_each_run_has_the_same_history_and_reading_it_writes_nothing(cli, runs, version, form):
    before = contents(str(cli.journal))
    count = 16 if version == 1 else 16 + len(cases_on("journal"))
    assert len(cli("history", "--json", "--limit", "0", code=0).json) == len(runs) == count
    for run in runs.values():
        if form == "export":
            # An export has no batches.
            run = {name: value for name, value in run.items() if name not in ("batch", "line")}
        assert_says_all(cli("history", run["id"], "--json", code=0).json, run)
    assert contents(str(cli.journal)) == before


@sqlite_first
def test_an_undo_gets_the_exact_secret_and_sensitive_result(cli, runs):
    result = cli("compensate", runs["sensitive"]["id"], code=0)
    assert (cli.folder / "sensitive.key").read_bytes() == KEY.encode()
    assert cli.lines("sensitive.password") == ["864197523"]
    shown = result.output + cli("history", runs["sensitive"]["id"], "--json", code=0).output
    assert "864197523" not in shown
    assert "first+line" not in shown


@SLOW
@everywhere
def test_unfinished_runs_resume_with_just_the_calls_that_are_left(cli, server, runs, form):
    left = {
        "stuck": (3, ["DELETE rooms/r7"]),
        "killed_in_undo": (3, ["DELETE rooms/r7"]),
        "paused": (0, ["GET gate"]),
        "sensitive": (0, ["GET gate"]),
        "waiting": (5, []),
        "killed_in_post": (0, ["POST cars"]),
        # Only the files that the command left on its machine can tell how it ended.
        "killed_in_command": (4, []) if form == "export" else (0, ["POST cars"]),
        "queued": (0, ["POST rooms", "POST cars"]),
    }
    for case, expected in left.items():
        assert (cli("resume", runs[case]["id"]).returncode, calls(server, case)) == expected, case
    [resent] = [seen for seen in server.requests if seen.path == "/killed_in_post/cars"]
    assert resent.headers["Idempotency-Key"] == car_key(runs["killed_in_post"])
    assert [file.name for file in cli.folder.glob("*.file")] == ["queued.file"]
    assert cli("approve", runs["waiting"]["id"], "--json", code=0).json["outputs"] == {"room": "r7"}


@SLOW
@everywhere
def test_a_sweep_runs_the_queued_batch(cli, server, runs):
    cli("resume", "--due")
    for case in ("row1", "row2"):
        assert calls(server, case) == ["POST rooms", "POST cars"]
        assert cli("history", runs[case]["id"], "--json").json["status"] == "completed"
    for case in ("completed", "retried", "compensated", "halfway", "conflict", "paused", "waiting"):
        assert calls(server, case) == []


@SLOW
@everywhere
def test_runs_are_undone_with_just_the_calls_that_are_due(cli, server, runs, version, form):
    def undo(case):
        assert cli("compensate", runs[case]["id"], "--json").json["status"] == "compensated", case
        assert (cli.folder / f"{case}.key").read_bytes() == KEY.encode()
        return calls(server, case), cli.lines(f"{case}.file")

    for case in ("completed", "retried", "paused", "waiting", "killed_in_post"):
        car = f"DELETE cars/{car_key(runs[case])}"
        assert undo(case) == ([car, "DELETE rooms/r7"], ["undone printed"])
    for case in ("stuck", "killed_in_undo"):
        assert undo(case) == (["DELETE rooms/r7"], [])
    if version == 1 or form == "export":
        printed = "blind" if form == "export" else "printed"
        assert undo("killed_in_command") == (["DELETE rooms/r7"], [f"undone {printed}"])
    else:
        # Its files tell which secrets the command had, and API is no longer the same.
        assert "withheld" in cli("compensate", runs["killed_in_command"]["id"], code=4).stderr

    # The room may exist, and nobody knows its id.
    cli("compensate", runs["killed_with_no_id"]["id"], code=4)
    assert calls(server, "killed_with_no_id") == []


@SLOW
@pytest.mark.parametrize(("version", "form"), FORMS[3:])
@pytest.mark.parametrize("way", SEQUELS)
def test_the_stories_carry_on_with_just_the_calls_that_are_due(cli, server, runs, form, way):
    for case in SEQUELS[way].keys() & runs.keys():
        # An export lacks the files of a command that was in flight.
        if form != "export" or not case.startswith("killed"):
            carry_on(cli, server, way, case, runs[case]["id"])


@pytest.mark.parametrize(("version", "form"), [(2, "sqlite")])
def test_the_main_stories_are_read_and_undone(cli, server, runs):
    for case in ("halfway_paused", "derived_secret", "long_text", "put_completed"):
        assert_says_all(cli("history", runs[case]["id"], "--json", code=0).json, runs[case])
        carry_on(cli, server, "back", case, runs[case]["id"])
