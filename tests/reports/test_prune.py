"""Expiring runs."""

import pytest

from sagactl.journal.reader import Reader


@pytest.mark.slow
def test_only_old_finished_runs_go_and_nothing_of_them_stays(cli, shop):
    stuck, *_ = shop("jam"), shop("ok"), shop("fail")
    assert cli("prune", "--older-than", "1h", code=0).stdout == "Removed 0 finished runs\n"
    assert "Would remove 2" in cli("prune", "--older-than", "0s", "--dry-run", code=0).stdout
    assert "Removed 2" in cli("prune", "--older-than", "0s", code=0).stdout
    with Reader.open(str(cli.journal)) as reader:
        [kept] = reader.runs("1 = 1")
        for table in ("events", "errors", "terms"):
            assert reader.rows(f"SELECT DISTINCT run FROM {table}") == [(kept.number,)]
    (cli.folder / "mended").touch()
    assert cli("resume", "last", "--json", code=3).json["id"] == stuck["id"]


@pytest.mark.slow
def test_the_key_of_a_pruned_run_stays_used(cli, shop):
    first = shop("fail", "--key", "order-1")
    cli("export", "-o", "run.jsonl", code=0)
    cli("prune", "--older-than", "0s", code=0)
    again = shop("fail", "--key", "order-1")
    assert (again["id"], again["pruned"], len(cli.lines("calls"))) == (first["id"], True, 1)
    assert "other inputs" in cli("run", "saga.yaml", "--key", "order-1", code=2).stderr
    assert "1 unchanged" in cli("import", "run.jsonl", code=0).stdout


@pytest.mark.parametrize("age", ["90", "1.5"])
def test_an_age_with_no_unit_is_not_taken_for_seconds(cli, age):
    assert f"as in {age}d" in cli("prune", "--older-than", age, code=2).stderr


@pytest.mark.slow
def test_a_pruned_run_with_a_key_says_so_wherever_it_is_looked_for(cli, shop):
    keyed, keyless = shop("fail", "--key", "Order-1")["id"], shop("ok")["id"]
    cli("prune", "--older-than", "0s", code=0)
    story = f"run {keyed} of shop, with key 'Order-1', is compensated and has been pruned"
    for command in (["history", keyed], ["logs", keyed[:6]], ["compensate", keyed]):
        assert story in cli(*command, code=2).stderr
    for text in ("Order-1", f"/runs/{keyed}"):
        result = cli("history", "--find", text, "--json", code=0)
        assert (result.json, result.stderr.count(story)) == ([], 1)
    assert f"no run '{keyless}'" in cli("history", keyless, code=2).stderr
