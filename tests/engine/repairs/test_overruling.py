"""Giving a run up, and undoing one past its pivot."""

import re

import pytest


@pytest.mark.slow
def test_abandoning_needs_no_secret_undoes_nothing_and_frees_the_lock(cli, shop):
    shop.get_stuck(lock="db", secrets=["TOKEN"], env={"TOKEN": "hunter22"})
    said = cli("abandon", "last", "--note", "the cluster is gone", code=0).stdout
    assert re.search("in place: +a, b", said)
    [entry] = shop.recorded("run_abandoned")
    assert entry["by"]
    assert entry["note"] == "the cluster is gone"
    assert "it was abandoned" in cli("compensate", "last", "--force", code=2).stderr
    shop.run(shop.step("c"), lock="db", code=0)
    assert shop.paths[4:] == ["c"]
    assert "already completed" in cli("abandon", "last", "--note", "why not", code=2).stderr


def test_a_damaged_run_can_be_abandoned(cli, shop):
    shop.get_stuck(lock="db")
    shop.sql("DELETE FROM events WHERE seq = 3")
    run = cli("abandon", "last", "--note", "beyond repair", "--json", code=0).json
    assert run["status"] == "abandoned"
    assert "damaged" in run["error"]
    shop.run(shop.step("c"), lock="db", code=0)


@pytest.mark.slow
def test_only_force_undoes_a_run_past_its_pivot_and_each_reason_is_kept(cli, server, shop):
    run = shop.run(shop.step("a"), shop.step("b", pivot=True), shop.step("no"), code=4)
    assert f"sagactl compensate {run['id']} --force" in run["next"]
    assert "its pivot, b" in cli("compensate", "last", code=2).stderr
    server.on("POST /undo/a", 500, 200)
    cli("compensate", "last", "--force", "--note", "recalled", code=4)
    cli("compensate", "last", "--force", "--note", "it is back", code=0)
    assert shop.paths[3:] == ["undo/b", "undo/a", "undo/a"]
    [first], [second] = shop.recorded("compensation_requested"), shop.recorded("run_resumed")
    assert (first["force"], first["note"], second["note"]) == (True, "recalled", "it is back")
    assert first["by"]


def test_an_approval_that_has_expired_is_not_offered(cli, shop):
    shop.run({"id": "ask", "approval": {"timeout": "1ms"}}, code=5)
    run = cli("history", "last", "--json", code=0).json
    assert run["next"] == [f"sagactl resume {run['id']}"]
    assert "nobody answered" in shop.type(run, "resume", code=3)["error"]


def test_the_key_of_an_abandoned_run_reports_it_and_starts_nothing(cli):
    saga = "steps: [{id: a, shell: echo >> made}, {id: b, approval: {}}]"
    run_id = cli.run(saga, "--key", "k", code=5).json["id"]
    cli("abandon", run_id, "--note", "gone", code=0)
    again = cli.run(saga, "--key", "k", code=4).json
    assert (again["id"], again["status"], len(cli.lines("made"))) == (run_id, "abandoned", 1)
