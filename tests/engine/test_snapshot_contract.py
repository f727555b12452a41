"""What every engine must do with snapshots."""

import json
import threading

import pytest

from tests.engine.hosted.temporal.fleet import Fleet, PatientCli
from tests.engine.hosted.temporal.test_secrets import everything_in
from tests.support.cli import wait_until
from tests.support.things import PASSWORD, Things

pytestmark = pytest.mark.slow

KEY = {"SAGACTL_HISTORY_KEY": "k" * 32}
LIMITS = """
inputs: {api: {type: string}, fail: {type: boolean, default: false}}
steps:
  - id: set
    foreach: [old, new]
    http: {method: PUT, url: "${{ inputs.api }}/${{ item }}", json: {max: 2}}
    compensate: restore
  - {id: check, assert: not inputs.fail}
"""


class Place:
    def __init__(self, request, kind, folder, server):
        database = (
            request.getfixturevalue("postgres").new_database() if kind == "postgres" else None
        )
        self.cli, self.things, self.fleet = PatientCli(folder, database), Things(server), None
        self.old = self.things.add("/old", max=1, owner="someone-else")
        request.addfinalizer(self.cli.stop)
        if kind == "temporal":
            self.fleet = Fleet(self.cli, request.getfixturevalue("temporal").address)
            request.addfinalizer(self.fleet.stop)
            self.worker = self.fleet.worker(env=KEY)

    def arguments(self, *more, saga=LIMITS):
        return "run", self.cli.write(saga), "--json", "-i", f"api={self.things.url}", *more

    def run(self, *more, code, saga=LIMITS):
        return self.cli(*self.arguments(*more, saga=saga), code=code).json


@pytest.fixture(params=["sqlite", "postgres", "temporal"])
def place(request, tmp_path, server):
    return Place(request, request.param, tmp_path, server)


@pytest.fixture
def hosted(request, tmp_path, server):
    return Place(request, "temporal", tmp_path, server)


def test_a_failure_puts_back_what_was_there_and_deletes_what_was_not(place):
    report = place.run("-i", "fail=true", code=3)
    assert report["effects"]["verified"] == ["set[1]", "set[0]"]
    assert place.things == {"/old": place.old}
    old, new = place.cli("history", report["id"], "--diff", "--json", env=KEY, code=0).json["steps"]
    assert old["changes"] == [
        {"field": "max", "before": 1, "after": 2},
        {"field": "owner", "before": "someone-else"},
    ]
    assert (new["change"], new["put_back"], old["put_back"]) == ("created", True, True)
    if place.fleet:
        history = everything_in(place.fleet.history(report["id"]))
        assert "set[0]" in history
        for text in (history, place.worker.said, place.cli("export", report["id"], code=0).stdout):
            assert PASSWORD not in text and "someone-else" not in text
        keyless = place.cli("history", report["id"], "--diff", code=2)
        assert "set SAGACTL_HISTORY_KEY" in keyless.stderr


@pytest.mark.parametrize(("flag", "left"), [("--step", 1), ("--keep", 9)])
def test_a_later_change_waits_for_a_person(place, flag, left):
    run_id = place.run(code=0)["id"]
    assert "restores: " in place.cli("compensate", run_id, "--dry-run", code=0).stdout
    place.things["/old"]["max"] = 9
    paused = place.cli("compensate", run_id, code=4)
    assert "set[0] (old) would overwrite a later change to max" in paused.output
    assert place.things["/old"]["max"] == 9
    place.cli("compensate", run_id, flag, "set[0]", code=0)
    assert {path: thing["max"] for path, thing in place.things.items()} == {"/old": left}


def test_a_process_that_is_lost_after_the_write_loses_no_value(place, server):
    over = threading.Event()

    def write_and_hang(handler):
        place.things.answer(handler)
        over.wait()

    server.on("PUT /old", write_and_hang, place.things.answer)
    runner = place.cli.start(*place.arguments("-i", "fail=true"))
    wait_until(lambda: place.things["/old"]["max"] == 2, timeout=120)
    if place.fleet:
        place.worker.kill()
        place.fleet.worker(env=KEY)
    else:
        runner.kill()
        runner.wait()
        # PostgreSQL takes a moment to notice that the run's owner has gone.
        wait_until(lambda: place.cli("history", "last", "--json").json["status"] == "interrupted")
        runner = place.cli.start("resume", "last", "--json")
    over.set()
    assert "set[0]" in place.cli.finish(runner, code=3).json["effects"]["verified"]
    assert place.things == {"/old": place.old}


def test_a_reading_near_temporals_limit_is_put_back_and_one_over_it_stops_its_step(hosted, server):
    old = hosted.things.add("/old", max=1, padding="é" * 100 + "x" * 250_000)
    saga = LIMITS.replace("PUT", "PATCH").replace("old, new", "old")
    assert hosted.run("-i", "fail=true", saga=saga, code=3)["effects"]["verified"] == ["set[0]"]
    assert hosted.things == {"/old": old}

    hosted.things.add("/old", max=1, padding="x" * 270_000)
    server.requests.clear()
    report = hosted.run(saga=saga, code=3)
    assert "256 KiB for a result on Temporal" in report["error"]
    assert server.calls == ["GET /old"]
    assert PASSWORD not in everything_in(hosted.fleet.history(report["id"]))


def test_a_reading_that_outgrows_temporals_limit_is_never_called_undone(hosted, server):
    def write_and_grow(handler):
        answer = hosted.things.answer(handler)
        hosted.things["/old"]["log"] = "x" * 270_000
        return answer[0]

    server.on("PUT /old", write_and_grow)
    report = hosted.run("-i", "fail=true", code=4)
    assert (report["status"], report["effects"]["in_place"]) == ("stuck", ["set[0]"])
    assert server.calls.count("PUT /old") == 1


def test_a_mask_in_an_export_from_temporal_is_never_put_back(hosted):
    saga = f"""
        inputs: {{api: {{type: string}}}}
        steps:
          - {{id: login, shell: cat password, sensitive: true}}
          - id: drop
            http: {{method: DELETE, url: "{hosted.things.url}/old"}}
            snapshot: {{http: {{url: "{hosted.things.url}/old"}}, sensitive: false}}
            compensate: restore
    """
    cli = hosted.cli
    cli.write(PASSWORD, "password")
    run_id = hosted.run(saga=saga, code=0)["id"]
    cli("export", run_id, "-o", "run.jsonl", code=0)
    here = {"SAGACTL_TEMPORAL": ""}
    cli("import", "run.jsonl", env=here, code=0)
    assert "left out the readings" in cli("compensate", run_id, env=here, code=2).stderr
    cli("compensate", run_id, "--force", env=here, code=4)
    assert hosted.things == {}


@pytest.mark.parametrize(
    ("undo", "code", "left"),
    [
        ({"shell": "cat >conf", "stdin": "${{ steps.a.before.stdout }}"}, 3, "on\n"),
        ({"shell": "printf on >conf"}, 4, "on"),
    ],
)
def test_a_last_line_break_is_part_of_what_a_command_reads(cli, undo, code, left):
    file = cli.write("on\n", "conf")
    step = {"id": "a", "shell": "printf on >conf", "snapshot": {"shell": "cat conf"}}
    steps = [step | {"compensate": undo}, {"id": "fails", "shell": "false"}]
    cli.run(json.dumps({"steps": steps}), code=code)
    assert file.read_text() == left


def test_the_question_after_half_an_undo_says_that_the_change_may_be_its_own(cli):
    cli.write("old\n", "conf")
    step = {"id": "a", "shell": "echo new >conf", "snapshot": {"shell": "cat conf"}}
    undo = {"shell": "echo o >conf; false", "retry": {"backoff": "1ms"}}
    steps = [step | {"compensate": undo}, {"id": "fails", "shell": "false"}]
    assert "its own unfinished undo" in cli.run(json.dumps({"steps": steps}), code=4).output
