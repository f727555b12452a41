"""Snapshots beside amendments, reruns, chosen steps and secrets."""

import threading

import pytest

from tests.support.cli import wait_until
from tests.support.things import PASSWORD, PIN, Things

pytestmark = pytest.mark.slow

SET = """
inputs: {api: {type: string}}
steps:
  - id: group
    steps:
      - id: set
        http: {method: PATCH, url: "${{ inputs.api }}/thing", json: {max: 2}}
        compensate: restore
  - {id: reload, when: steps.set.changed, shell: echo reload >> log}
  - {id: check, shell: test ! -e broken}
"""


@pytest.fixture
def things(server):
    things = Things(server)
    things.add("/thing", max=1)
    return things


def run(cli, things, saga, *options, **more):
    return cli.run(saga, "-i", f"api={things.url}", *options, **more)


@pytest.mark.parametrize("choice", ["--skip=set", "--skip=group", "--from=reload"])
def test_a_step_that_is_left_out_has_changed_nothing(cli, things, server, choice):
    assert run(cli, things, SET, choice, code=0).statuses["reload"] == "skipped"
    assert server.calls == []


def test_a_step_that_is_left_out_has_no_reading(cli, things):
    refusal = run(cli, things, SET.replace(".changed", ".before.exists"), "--skip=set", code=2)
    assert "step reload needs the result of set, which is left out" in refusal.output


def test_a_rerun_reads_afresh(cli, things):
    (cli.folder / "broken").touch()
    run(cli, things, SET, code=3)
    things["/thing"]["max"] = 5
    cli("rerun", "last", code=3)
    assert things["/thing"]["max"] == 5


def test_a_restore_in_flight_can_be_amended(cli, things, server):
    over = threading.Event()
    server.on("PATCH /thing", things.answer, lambda _: over.wait() and None, things.answer)
    (cli.folder / "broken").touch()
    runner = cli.start("run", cli.write(SET), "-i", f"api={things.url}")
    wait_until(lambda: server.calls.count("PATCH /thing") == 2)
    runner.kill()
    runner.wait()
    over.set()
    amended = cli.write(SET.replace("json:", "headers: {X-Team: ops}, json:"), "amended.yaml")
    report = cli("resume", "last", "--amend", amended, "--json", code=3).json
    assert report["effects"]["verified"] == ["set"]
    assert server.requests[-1].headers["X-Team"] == "ops"


@pytest.mark.parametrize(
    ("has_landed", "theirs", "code", "left"),
    [
        (True, {}, 0, {"max": 2}),
        (False, {}, 0, {"max": 2}),
        (True, {"max": 7}, 4, {"max": 7}),
        (True, {"note": "theirs"}, 3, {"max": 1, "note": "theirs"}),
        (False, {"note": "theirs"}, 3, {"max": 1, "note": "theirs"}),
    ],
)
def test_a_put_cut_short_is_not_repeated_over_a_later_change(
    cli, things, server, has_landed, theirs, code, left
):
    def crash(request):
        runner.kill()
        return things.answer(request) if has_landed else None

    server.on("PUT /thing", crash, things.answer)
    saga = SET.replace("PATCH", "PUT").replace("restore", "restore\n        settle: 10ms")
    runner = cli.start("run", cli.write(saga), "-i", f"api={things.url}")
    runner.wait()
    wait_until(lambda: things["/thing"]["max"] == 1 + has_landed)
    things["/thing"] |= theirs
    cli("resume", "last", code=code)
    assert things["/thing"] == {"password": PASSWORD, "pin": PIN, **left}


@pytest.mark.parametrize("keys", ["", "poll: {until: result.status == 200, timeout: 30s}"])
def test_nor_over_a_field_that_it_sent_as_it_was(cli, things, server, keys):
    things["/thing"]["note"] = "old"
    server.on("PUT /thing", lambda request: runner.kill() or things.answer(request), things.answer)
    saga = SET.replace("PATCH", "PUT").replace("max: 2", "max: 2, note: old")
    saga = saga.replace("restore", f"restore\n        {keys}")
    runner = cli.start("run", cli.write(saga), "-i", f"api={things.url}")
    runner.wait()
    wait_until(lambda: things["/thing"]["max"] == 2)
    things["/thing"]["note"] = "theirs"
    cli("resume", "last", code=3)
    assert (things["/thing"]["max"], things["/thing"]["note"]) == (1, "theirs")


ROTATE = """
inputs: {api: {type: string}}
secrets: {NEW: SOURCE}
steps:
  - id: set
    http: {method: METHOD, url: "${{ inputs.api }}/thing", json: {max: 2, password: "${{ VALUE }}"}}
    compensate: restore
"""


@pytest.mark.parametrize(
    ("source", "value", "method", "old"),
    [
        ("null", "secrets.NEW", "PUT", PASSWORD),
        ("null", "secrets.NEW[1:]", "PATCH", "ew-pass-4711"),
        ("{shell: cat new}", "secrets.NEW", "PATCH", PASSWORD),
        ("{shell: cat new}", "secrets.NEW", "PUT", "new-pass-4711"),
    ],
)
def test_a_secret_in_the_body_and_the_readings(cli, things, source, value, method, old):
    before = things.add("/thing", max=1, password=old)
    cli.write("new-pass-4711", "new")
    saga = ROTATE.replace("SOURCE", source).replace("VALUE", value).replace("METHOD", method)
    env = {"NEW": "new-pass-4711"} if source == "null" else {}
    run(cli, things, saga, env=env, code=0)
    assert cli("compensate", "last", "--json", env=env, code=0).json["effects"]["verified"]
    assert things == {"/thing": before}
    diff = cli("history", "last", "--diff", code=0).stdout
    assert ('+ password: "***"' in diff) == (old == PASSWORD)
    assert "pass-4711" not in diff + cli("export", "last", "--include-sensitive", code=0).stdout
