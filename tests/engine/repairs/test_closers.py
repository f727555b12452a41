"""Each way out for an `on_change` or a group's `finally` that has given up."""

import pytest

pytestmark = pytest.mark.slow


def group(shop, reload="reload", tidy="tidy", **keys):
    closers = {"on_change": shop.post(reload), "finally": [{"id": "tidy", **shop.post(tidy)}]}
    return {"id": "g", "steps": [shop.step("a"), shop.step("no", **keys)], **closers}


def test_the_summary_names_what_is_owed_and_a_person_can_do_it(cli, shop):
    run = shop.run(group(shop, reload="no"), code=4)
    assert run["effects"]["owed"] == ["g.on_change", "tidy"]
    summary = cli("history", run["id"], code=0).stdout
    assert "owed:" in summary and "in place:" not in summary
    assert shop.type(run, "--undone", code=3)["effects"]["owed"] == []
    assert shop.paths == ["a", "no", "undo/a", "no", "tidy"]


@pytest.mark.parametrize("broken", ["reload", "tidy"])
def test_one_that_is_stuck_can_be_corrected(cli, shop, broken):
    shop.run(group(shop, **{broken: "no"}), code=4)
    cli("resume", "last", "--amend", shop.write(group(shop), file="new.yaml"), code=3)
    assert [path for path in shop.paths if path != "no"] == ["a", "undo/a", "reload", "tidy"]


def test_a_group_that_has_paused_can_be_given_both(cli, shop):
    steps = [shop.step("a"), shop.step("no", on_failure="pause")]
    shop.run({"id": "g", "steps": steps}, code=4)
    cli("resume", "last", "--amend", shop.write(group(shop, on_failure="continue")), code=0)
    assert shop.paths == ["a", "no", "no", "reload", "tidy"]


def test_one_that_fails_past_a_pivot_can_be_corrected(cli, shop):
    step = shop.step("a", pivot=True)
    shop.run(step | {"on_change": shop.post("no")}, code=4)
    cli("resume", "last", "--amend", shop.write(step | {"on_change": shop.post("reload")}), code=0)
    assert shop.paths == ["a", "no", "reload"]


@pytest.mark.parametrize("has_it", [False, True], ids=["gain", "lose"])
def test_a_step_that_has_started_keeps_its_on_change_or_the_lack_of_one(cli, shop, has_it):
    keys = [{}, {"on_change": shop.post("reload")}]
    shop.run(shop.step("no", on_failure="pause", **keys[has_it]), code=4)
    new = shop.write(shop.step("no", **keys[not has_it]))
    refusal = cli("resume", "last", "--amend", new, code=2).stderr
    assert "no has started, so it cannot gain or lose an `on_change`" in refusal
