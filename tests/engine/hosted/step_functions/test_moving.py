"""A run that is exported to be repaired says so, and nothing leads to a second charge."""

import pytest

pytestmark = pytest.mark.slow

ORDER = """
    name: order
    key: order-1
    on_failure: pause
    steps:
      - {id: charge, shell: echo charge >> calls, compensate: {shell: echo refund >> calls}}
      - {id: ship, shell: ls stock, refused: [2], compensate: none}
"""


def test_a_run_that_was_finished_on_a_journal_is_not_started_again(cli, worker):
    run_id, journal = cli.run(ORDER, code=4).json["id"], ("--journal", cli.journal)
    assert "cannot write" in cli("export", run_id, "-o", "missing/run.jsonl", code=1).stderr
    assert "has moved" in cli("export", run_id, "-o", "run.jsonl", code=0).stderr
    cli("import", "run.jsonl", code=0)
    (cli.folder / "stock").touch()
    cli("resume", run_id, *journal, code=0)

    moved = f"moved to {cli.folder / 'run.jsonl'}"
    assert f"already {moved}" in cli("export", run_id, code=0).stderr
    report = cli("abandon", run_id, "--note", "finished", "--json", code=0).json
    assert f"moved {report['moved']}".startswith(moved)
    assert report["next"] == [f"sagactl history {run_id} --journal PATH"]
    assert moved in cli("rerun", run_id, code=2).stderr
    assert moved in cli.run(ORDER, code=2).stderr
    assert cli.lines("calls") == ["charge"]


def test_the_key_of_a_run_that_was_undone_on_a_journal_does_not_say_completed(cli, worker):
    (cli.folder / "stock").touch()
    run_id = cli.run(ORDER, code=0).json["id"]
    assert "only copied" in cli("export", "-o", "archive.jsonl", code=0).stderr
    assert "moved" not in cli.run(ORDER, code=0).json

    cli("export", run_id, "-o", "run.jsonl", code=0)
    cli("import", "run.jsonl", code=0)
    cli("compensate", run_id, "--journal", cli.journal, code=0)
    moved = f"moved to {cli.folder / 'run.jsonl'}"
    assert moved in cli.run(ORDER, "--detach", code=2).stderr
    assert moved in cli("history", "--csv", code=0).stdout
    assert "moved:" in cli("history", run_id, code=0).stdout
    assert cli.lines("calls") == ["charge", "refund"]
