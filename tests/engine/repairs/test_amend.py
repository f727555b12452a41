import json

import pytest

from sagactl.engine.local.repairs import amend
from sagactl.errors import UsageError
from sagactl.journal.writer import Writer
from sagactl.spec.loader import load_saga
from tests.support.cli import wait_until
from tests.support.processes import HELD, kill, let_go


@pytest.fixture
def refusal(cli, shop):
    """Why the last run cannot have these steps. No process is started, as there are many cases."""

    def refusal(*steps, **keys):
        definition = load_saga(str(shop.write(*steps, file="new.yaml", **keys)))[0]
        with Writer(str(cli.journal)) as journal, pytest.raises(UsageError) as error:
            amend(journal, journal.find("last"), definition, "ada", "")
        assert shop.recorded("run_amended") == []
        return str(error.value)

    return refusal


def test_the_past_cannot_be_rewritten(cli, shop, refusal):
    shop.get_stuck()
    a, b, no = map(shop.step, ["a", "b", "no"])
    assert "a has started, so it cannot be renamed" in refusal(a | {"id": "x"}, b, no)
    assert "no has started, so it cannot be renamed or removed" in refusal(a, b)
    assert "a has started, so it cannot move" in refusal(b, a, no)
    assert "nothing can go before it" in refusal(shop.step("x"), a, b, no)
    assert "cannot become another" in refusal({"id": "a", "sleep": "1s"}, b, no)
    assert "b may be in place" in refusal(a, b | {"compensate": "none"}, no)
    assert "a default" in refusal(a, b, no, inputs={"new": {"type": "string"}})
    assert "cannot amend" in cli("resume", "last", "--amend", shop.write(a), code=2).stderr


def test_a_step_in_flight_keeps_its_compensation_its_pivot_and_its_command(cli, shop, refusal):
    step = {"id": "a", "shell": HELD, "atomic": True, "compensate": shop.post("undo")}
    pivot = {"id": "b", "shell": HELD, "pivot": True}
    event = {"id": "a", "publish": {"event": "Done"}, "compensate": shop.post("undo")}
    shop.kill_in({"id": "p", "parallel": [step, pivot]})
    let_go(cli)
    for steps, reason in [
        ([step | {"compensate": "none"}, pivot], "a may be in place"),
        ([step, pivot | {"pivot": False}], "b may have taken effect"),
        ([shop.step("a"), pivot], "the command of a may still be running"),
        ([event, pivot], "the command of a may still be running"),
    ]:
        assert reason in refusal({"id": "p", "parallel": steps})


def test_no_compensation_in_a_list_can_take_the_place_of_one_that_ran(cli, server, shop, refusal):
    server.on("POST /second", 422)
    first, second, third = map(shop.post, ["first", "second", "third"])
    no = shop.step("no")
    shop.run(shop.step("a", compensate=[first, second, third]), no, code=4)
    assert "stay first" in refusal(shop.step("a", compensate=[second, third]), no)
    file = shop.write(shop.step("a", compensate=[first, third]), no)
    cli("resume", "last", "--amend", file, code=3)
    assert shop.paths[2:] == ["first", "second", "third"]


def test_nothing_can_be_added_that_the_run_has_gone_past(server, shop, refusal):
    server.on("POST /z", 422)
    cleanup = {"finally": [{"id": "z", **shop.post("z")}]}
    a, no = shop.step("a"), shop.step("no")
    shop.run(a, code=4, **cleanup)
    assert "would never run" in refusal(a, shop.step("b"), **cleanup)
    assert "lacks a `finally`" in refusal(a)
    shop.run(a | {"compensate": "none"}, no, code=4, **cleanup)
    assert "would never run" in refusal(a, no, **cleanup)


def test_the_failed_step_and_later_ones_can_change_and_the_difference_is_shown(cli, shop):
    shop.run(shop.step("a"), shop.step("no", on_failure="pause"), shop.step("c"), code=4)
    file = shop.write(shop.step("a"), shop.step("no") | shop.post("yes"), shop.step("d"))
    shown = cli("resume", "last", "--amend", file, code=0).stderr
    assert "| -- id: c\n| +- id: d\n" in shown
    assert shop.paths == ["a", "no", "yes", "d"]


def test_a_copy_kept_elsewhere_leaves_commands_in_their_folders(cli, shop, refusal):
    def write(folder, undo):
        step = {"id": "a", "exec": ["touch", "made"], "compensate": {"shell": undo}}
        shop.write(step, file=f"{folder}/parts/child.yaml")
        steps = step, {"id": "child", "saga": "parts/child.yaml"}, shop.step("no")
        return shop.write({**steps[0], "id": "top"}, *steps[1:], file=f"{folder}/saga.yaml")

    cli("run", write("live", "exit 1"), code=4)
    fixed = write("fixed", "rm -f made")
    top, child, no = json.loads(fixed.read_text())["steps"]
    moved = child | {"saga": str(shop.write(top | {"id": "a"}, file="other/child.yaml"))}
    assert "cannot move to another folder" in refusal(top, moved, no)
    assert len(list(cli.folder.rglob("made"))) == 2
    cli("resume", "last", "--amend", fixed, code=3)
    assert list(cli.folder.rglob("made")) == []


def test_a_row_that_is_still_queued_can_be_amended(cli, shop):
    file = shop.write({"id": "a", "shell": HELD}, inputs={"n": {}})
    process = cli.start(
        "run", file, "--batch", cli.write("n\n1\n2\n", "rows.csv"), "--concurrency", 1
    )
    wait_until(lambda: cli.lines("pids"))
    kill(process)
    let_go(cli)
    [(queued,)] = shop.sql("SELECT id FROM runs WHERE status = 'queued'")
    cli("resume", queued, "--amend", shop.write(shop.step("b"), inputs={"n": {}}), code=0)
    assert shop.paths == ["b"]
