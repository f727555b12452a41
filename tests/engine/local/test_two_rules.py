"""What is repeated, and what is undone unasked, of scripts and requests as people write them."""

import shutil
import subprocess
import sys

import pytest

from tests.engine.local.test_ordinary_services import FAIL, FIRST, create, follow, named, saga
from tests.support.cli import ROOT, wait_until
from tests.support.processes import kill, let_go
from tests.support.server import drop

PAY = 'echo paid >> log; test "$SAGA_ATTEMPT" = 3'


def undone_by(script, undo, **keys):
    return {"id": "a", "shell": script, "compensate": {"shell": undo}, **keys}


def written(cli):
    return sorted(file.stem for file in cli.folder.glob("*.cfg"))


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"on_failure": "undo"}, {"on_failure": "pause"}])
def test_an_item_that_waits_for_a_person_starts_no_more_items(cli, keys):
    script = "echo bad > $H.cfg\ngrep -q good $H.cfg"
    step = undone_by(script, "rm $H.cfg", foreach=["a", "b", "c"], env={"H": "${{ item }}"}, **keys)
    paused = cli.run(saga(step), code=4)
    cli("resume", "last", code=4)
    assert written(cli) == ["a"]
    follow(cli, paused, "--step", 0)
    assert written(cli) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "undo"),
    [("git clone origin app", "rm -rf app"), ("git -C app tag v1", "git -C app tag -d v1")],
)
def test_gits_own_failure_removes_nothing(cli, script, undo):
    set_up = (
        "git init -q origin; git -C origin -c user.name=a -c user.email=a@example.com commit -qm a "
        "--allow-empty; git -C origin tag v1; git clone -q origin app"
    )
    subprocess.run(["sh", "-ec", set_up], cwd=cli.folder, check=True)
    assert named(cli.run(saga(undone_by(script, undo)), code=3)) == {"not_undone": ["a"]}
    # A mistake in its arguments gives the code that otherwise reports SIGHUP.
    cli.run(saga(undone_by(f"{script} --no-such-option", undo)), code=4)
    assert subprocess.check_output(["git", "-C", cli.folder / "app", "tag"]) == b"v1\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "heading"),
    [
        ("./code 124  # Not by timeout", "not_undone"),
        ("./code 255", "not_undone"),
        ("timeout 0.01 sleep 5", "undone"),
        ("./ssh 255", "undone"),
        ("./code 137", "undone"),
    ],
)
def test_a_code_is_a_doubt_only_if_it_reports_that_work_was_cut_short(cli, script, heading):
    for name in ("code", "ssh"):
        cli.write('#!/bin/sh\nexit "$1"', name).chmod(0o700)
    assert named(cli.run(saga(undone_by(script, "true")), code=3)) == {heading: ["a"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "keys", "is_undone"),
    [
        ("mkdir shop", {}, False),
        ("touch a; false", {}, True),
        ("mkdir shop", {"atomic": False}, True),
    ],
)
def test_not_atomic_by_default_covers_only_a_script_past_a_change(cli, script, keys, is_undone):
    (cli.folder / "shop").mkdir()
    cli.run(saga(undone_by(script, "rmdir shop", **keys), atomic=False), code=3)
    assert (cli.folder / "shop").exists() != is_undone


def put(server, **keys):
    url = f"{server.url}/policy"
    undo = {"http": {"method": "DELETE", "url": url}}
    return {"id": "a", "http": {"method": "PUT", "url": url}, "compensate": undo, **keys}


@pytest.mark.parametrize(("look", "answer"), [(404, 204), (410, 200), (405, 201), (501, 201)])
def test_a_put_that_made_the_thing_is_undone_unasked(cli, server, look, answer):
    server.on("GET /policy", look)
    server.on("PUT /policy", answer)
    assert named(cli.run(saga(put(server), FAIL), code=3)) == {"undone": ["a"]}
    assert [*dict.fromkeys(server.calls)] == ["GET /policy", "PUT /policy", "DELETE /policy"]


@pytest.mark.slow
@pytest.mark.parametrize(("look", "answer"), [(200, 204), (200, 201), (403, 200), (200, drop)])
def test_any_other_put_goes_ahead_and_its_undo_waits_for_a_person(cli, server, look, answer):
    server.on("GET /policy", (look, {"password": "the-old-one"}, {"X-Token": "the-old-one"}))
    server.on("PUT /policy", answer)
    paused = cli.run(saga(FIRST, put(server), FAIL), code=4)
    assert "decide:" in paused.stderr
    assert named(follow(cli, paused, "--keep", 0))["kept"] == ["a"]
    assert ({*server.calls}, cli.lines("undone")) == ({"GET /policy", "PUT /policy"}, ["first"])
    assert "the-old-one" not in cli("export", "--include-sensitive", code=0).stdout
    cli("compensate", "last", "--step", "a", code=0)
    assert server.calls[-1] == "DELETE /policy"


def test_a_run_that_replaced_a_thing_completes_in_silence_and_asks_only_when_undone(cli, server):
    done = cli.run(saga(put(server)), "--quiet", code=0)
    assert (done.stderr, done.json["next"]) == ("", [])
    assert "a found its thing there already" in cli("compensate", "last", code=2).stderr
    cli("compensate", "last", "--step", "a", code=0)
    assert server.calls == ["GET /policy", "PUT /policy", "DELETE /policy"]


def test_an_undo_that_is_amended_to_put_it_back_needs_nobody(cli, server):
    cli.run(saga(put(server), FAIL), code=4)
    back = {"http": {"method": "PUT", "url": f"{server.url}/policy", "json": {"old": True}}}
    cli("resume", "last", "--amend", cli.write(saga(put(server, compensate=back), FAIL)), code=3)
    assert server.requests[-1].json == {"old": True}


def test_a_put_that_may_replace_is_not_looked_at(cli, server):
    cli.run(saga(put(server, if_exists="replace"), FAIL), code=3)
    assert server.calls == ["PUT /policy", "DELETE /policy"]


def test_an_undo_that_only_sends_the_puts_version_back_is_still_by_name(cli, server):
    step = put(server)
    step["compensate"]["http"]["query"] = {"version": "${{ steps.a.json.id }}"}
    cli.run(saga(step, FAIL), code=4)
    assert server.calls == ["GET /policy", "PUT /policy"]


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"compensate": "none"}])
def test_a_pivot_with_no_undo_that_stopped_halfway_pauses(cli, keys):
    pivot = {"id": "ship", "shell": "echo shipped >> log; false", "pivot": True, **keys}
    paused = cli.run(saga(FIRST, pivot), code=4)
    assert "pivot" in cli("compensate", "last", code=2).stderr
    follow(cli, paused, "--done", 0)
    assert (cli.lines("undone"), cli.lines("log")) == ([], ["shipped"])


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"compensate": "none"}, {"compensate": {"shell": "true"}}])
def test_a_script_that_has_paid_is_repeated_by_neither_defaults_nor_a_plain_resume(cli, keys):
    step = {"id": "pay", "shell": PAY, "on_failure": "pause", **keys}
    cli.run(saga(step, retry={"attempts": 3, "backoff": "1ms"}), code=4)
    paused = cli("resume", "last", "--json", code=4)
    assert cli.lines("log") == ["paid"]
    follow(cli, paused, "--retry", 4)
    assert cli.lines("log") == ["paid"] * 2


def test_an_undo_that_has_paid_is_not_repeated_if_it_is_not_idempotent(cli):
    refund = {"id": "a", "shell": "true", "compensate": {"shell": PAY, "idempotent": False}}
    cli.run(saga(refund, FAIL), code=4)
    cli("resume", "last", code=4)
    assert cli.lines("log") == ["paid"]


def test_a_503_is_a_doubt_that_the_probe_settles(cli, server):
    server.on("POST /zones", 503, 201)
    probe = {"http": {"url": f"{server.url}/zones/zone"}, "refused": [404]}
    assert named(cli.run(saga(create(server, probe=probe), FAIL), code=3)) == {"undone": ["make"]}
    assert server.calls == ["POST /zones", "GET /zones/zone", "DELETE /zones/zone"]


def test_a_503_that_says_when_to_come_back_had_no_effect(cli, server):
    server.on("POST /zones", (503, "", {"Retry-After": 0}), 201)
    assert named(cli.run(saga(create(server)), code=0)) == {"in_place": ["make"]}
    assert server.calls == ["POST /zones"] * 2


def test_a_repeat_that_rests_on_the_key_is_listed(cli, server):
    server.on("POST /zones", drop, 201)
    result = cli.run(saga(create(server, "${{ step.key }}")), code=0)
    assert named(result) == {"in_place": ["make"], "repeated": ["make"]}


def test_a_key_in_an_undos_message_is_no_reason_to_send_again(cli, server):
    server.on("POST /zones", drop)
    undo = {"shell": '# $SAGA_FORWARD_KEY\necho "$SAGA_FORWARD_KEY"\nrm -f zone'}
    cli.run(saga(create(server, compensate=undo)), code=3)
    assert server.calls == ["POST /zones"]


@pytest.mark.slow
def test_a_run_pauses_if_the_package_is_removed_under_it(cli, server):
    shutil.copytree(ROOT / "sagactl", cli.folder / "copy/sagactl")
    removal = undone_by("rm -r copy", "echo a >> undone")
    file = cli.write(saga(removal, create(server)))
    env = cli.env | {"PYTHONPATH": str(cli.folder / "copy")}
    command = [sys.executable, "-m", "sagactl", "run", file]
    run = subprocess.run(command, env=env, cwd=cli.folder, capture_output=True, text=True)
    assert (run.returncode, "Traceback" in run.stderr) == (4, False), run.stderr
    assert "sagactl cannot load its own code" in cli("history", "last", "--json").json["error"]
    assert (server.calls, cli.lines("undone")) == ([], [])
    cli("resume", "last", code=0)
    assert server.calls == ["POST /zones"]


def test_an_attempt_is_judged_and_masked_by_the_saga_that_started_it(cli):
    cli.env["TOKEN"] = "first-half.second-half"
    script = 'mkdir made; until [ -e go ]; do sleep 0.01; done; echo "$P"; false'
    step = undone_by(script, "rmdir made", env={"P": "${{ secrets.TOKEN[3:15] | upper }}"})
    runner = cli.start("run", cli.write(saga(step)))
    wait_until((cli.folder / "made").exists)
    kill(runner)
    let_go(cli)
    other = cli.write(saga(undone_by("true", "rmdir made", atomic=True)), "other.yaml")
    paused = cli("resume", "last", "--amend", other, code=4)
    assert "a stopped halfway" in paused.stderr
    assert "ST-HALF" not in paused.output + cli("export", "--include-sensitive").stdout
    assert '"earlier"' not in cli("history", "last", "--json").stdout


def test_a_finally_step_that_times_out_is_in_doubt(cli):
    text = """
        steps: [{id: a, shell: "true", compensate: none}]
        finally: [{id: z, shell: sleep 5, timeout: 50ms, on_failure: continue}]
        """
    assert "in doubt:" in cli("run", cli.write(text), "--quiet", code=0).stderr
    assert named(cli("history", "last", "--json")) == {"in_doubt": ["z"]}


@pytest.mark.parametrize("sought", ["app", "app/ready"])
@pytest.mark.parametrize(
    ("middle", "keys", "defaults"),
    [
        ("rmdir missing", {}, {"atomic": False}),
        pytest.param("rmdir missing", {"atomic": False}, {}, marks=pytest.mark.slow),
        pytest.param(
            "sleep 60", {"timeout": "2s"}, {"retry": {"attempts": 3}}, marks=pytest.mark.slow
        ),
    ],
)
def test_a_probe_takes_half_a_script_for_neither_all_nor_nothing(
    cli, middle, keys, defaults, sought
):
    script = f"echo paid >> log; mkdir app; {middle}; touch app/ready"
    probe = {"shell": f"test -e {sought}", "refused": [1]}
    step = undone_by(script, "rm -rf app", probe=probe, **keys)
    assert named(cli.run(saga(step, **defaults), code=3)) == {"undone": ["a"]}
    assert (cli.lines("log"), (cli.folder / "app").exists()) == (["paid"], False)


def test_a_pipe_that_closes_early_removes_nothing(cli):
    (cli.folder / "site").mkdir()
    cli.run(saga(undone_by("seq 999999 | head -1; mkdir site", "rmdir site")), code=3)
    cli.run(saga(undone_by("yes | head -1; mkdir site", "rmdir site")), code=4)
    assert (cli.folder / "site").exists()
