import json

import pytest

from tests.support.cli import wait_until
from tests.support.processes import HELD, is_alive, kill_with_supervisor, let_go, parent_of
from tests.support.server import drop

WHY = "--note", "looked it up"


@pytest.fixture
def in_doubt(server, shop):
    """Pauses a run at `b`, whose first answer is lost."""

    def in_doubt(*later, **keys):
        server.on("POST /b", drop, 200)
        unsure = shop.step("b", idempotent=False, on_failure="pause", **keys)
        return shop.run(shop.step("a"), unsure, *later, code=4)

    return in_doubt


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "calls"),
    [
        ("--done", []),
        ("--not-done", ["b"]),
        ("--retry", ["b"]),
        ("compensate", ["undo/b", "undo/a"]),
    ],
)
def test_each_way_out_of_a_doubt_that_is_suggested_works(shop, in_doubt, words, calls):
    shop.type(in_doubt(), words, code=0)
    assert shop.paths[2:] == calls


def test_a_result_that_is_supplied_reaches_later_steps_and_stays_masked(cli, shop, in_doubt):
    later = shop.post("c/${{ steps.b.json.token }}/${{ steps.b.headers.location }}")
    in_doubt({"id": "c", **later}, sensitive=True)
    result = json.dumps({"json": {"token": "hunter22"}, "headers": {"Location": "there"}})
    said = cli("resolve", "last", "b", "--done", "--result", result, *WHY, code=0).output
    assert shop.paths[2:] == ["c/hunter22/there"]
    assert "hunter22" not in said + cli("history", "last", "--json", code=0).output


@pytest.mark.parametrize(
    ("words", "calls"), [("--result", ["undo/7"]), ("--not-done", []), ("--undone", [])]
)
@pytest.mark.slow
def test_an_undo_that_lacks_its_result_is_freed_by_each_suggestion(server, shop, words, calls):
    server.on("POST /b", drop)
    run = shop.run(shop.step("b", "undo/${{ steps.b.json.id }}"), code=4)
    run["next"] = [command.replace("JSON", "'{\"id\": 7}'") for command in run["next"]]
    assert shop.type(run, words, code=3)["status"] == "compensated"
    assert shop.paths[1:] == calls


@pytest.mark.slow
def test_what_the_journal_knows_to_be_false_is_refused(cli, shop):
    shop.get_stuck()
    for arguments, reason in [
        (["b", "--not-done"], "b is known to have taken effect"),
        (["no", "--undone"], "no has no compensation that is still owed"),
        (["bb", "--undone"], "has no action 'bb'"),
        (["b", "--undone", "--result", "1"], "--result goes with --done"),
    ]:
        assert reason in cli("resolve", "last", *arguments, *WHY, code=2).stderr
    assert shop.recorded("step_resolved") == []


def test_in_a_loop_the_bare_id_will_do_once_only_one_item_is_stuck(cli, server, shop):
    server.on("POST /b", 200, 200, 200, 422)
    server.on("POST /undo/b", 500, 200, 500)
    run = shop.run(shop.step("a"), shop.step("b", foreach=[*"wxyz"]), code=4)
    assert "which one: b[0], b[2]" in cli("resolve", "last", "b", "--undone", *WHY, code=2).stderr
    shop.type(run, "'b[0]' --undone", code=4)
    cli("resolve", "last", "b", "--undone", *WHY, code=3)
    assert [shop.paths.count(path) for path in ("undo/b", "undo/a")] == [4, 1]


def test_a_command_that_outlived_its_runner_cannot_be_overruled(cli, shop):
    pid = shop.kill_in({"id": "a", "shell": HELD})
    refusal = cli("resolve", "last", "a", "--not-done", *WHY, code=2).stderr
    assert "is still running\nnext: sagactl resume" in refusal
    supervisor = parent_of(pid)
    let_go(cli)
    wait_until(lambda: not is_alive(supervisor))
    assert "has since succeeded" in cli("resolve", "last", "a", "--not-done", *WHY, code=2).stderr
    cli("resume", "last", code=0)
    assert len(cli.lines("pids")) == 1


def test_an_interrupted_run_takes_a_word_for_a_command_that_died_with_it(cli, shop):
    pid = shop.kill_in(
        {"id": "a", "shell": HELD}, shop.step("b", "x") | shop.post("${{ steps.a.stdout }}")
    )
    kill_with_supervisor(pid)
    cli("resolve", "last", "a", "--done", "--result", '"printed"', *WHY, code=0)
    assert (len(cli.lines("pids")), shop.paths) == (1, ["printed"])
    assert list(cli.folder.glob("journal.db-work/attempts/*.out")) == []


def test_a_finally_step_in_doubt_can_be_resolved_after_the_unwinding(server, shop):
    server.on("POST /z", drop)
    run = shop.run(shop.step("no"), code=4, **{"finally": [{"id": "z", **shop.post("z")}]})
    assert shop.type(run, "z --done", code=3)["status"] == "compensated"
