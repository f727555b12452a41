"""Every command does the same on both databases, whichever machine it is typed on."""

import json

import pytest

from tests.journal.stores.journals import events_in, on_both, on_both_in_ci, runs_in
from tests.support.cli import wait_until
from tests.support.dashboard import BOOKING, Dashboard
from tests.support.processes import HELD, held_pid, let_go

FIRST = "{id: first, shell: echo do >> effects, compensate: {shell: echo undo >> effects}}"


def book_three(cli):
    """The ids of a completed, a compensated and a stuck run."""
    rows = cli.write("fail,stick\nfalse,false\ntrue,false\nfalse,true\n", "rows.csv")
    printed = cli.run(BOOKING, "--batch", rows, code=4).stdout.splitlines()
    runs = sorted(map(json.loads, printed), key=lambda run: run["line"])
    assert [run["status"] for run in runs] == ["completed", "compensated", "stuck"]
    return [run["id"] for run in runs]


@on_both_in_ci
def test_a_run_is_made_on_one_machine_and_read_and_undone_on_another(cli, other):
    run = cli.run(f"steps: [{FIRST}, {{id: say, shell: echo é}}]", code=0).json
    assert other("history", run["id"][:6], "--json", code=0).json["steps"] == run["steps"]
    assert "| é" in other("logs", "last", "say", code=0).stdout
    other("compensate", "last", code=0)
    assert cli.lines("effects") == ["do", "undo"]


@pytest.mark.slow
@on_both_in_ci
def test_a_live_run_is_busy_and_takes_a_request_to_compensate(cli, other, address):
    saga = f"steps:\n- {FIRST}\n- id: held\n  shell: {HELD}\n- {{id: never, shell: touch never}}"
    process = cli.start("run", cli.write(saga))
    held_pid(cli)
    assert "held by another process" in other("resume", "last", code=6).stderr
    asking = other.start("compensate", "last")
    assert "has been told" in asking.stderr.readline()
    let_go(cli)
    cli.finish(process, code=3)
    other.finish(asking, code=0)
    assert cli.lines("effects") == ["do", "undo"] and not (cli.folder / "never").exists()


@on_both_in_ci
@pytest.mark.slow
def test_an_approval_is_answered_and_a_timer_swept_from_another_machine(cli, other, address):
    saga = f"steps: [{{id: go, approval: {{}}}}, {{id: nap, sleep: 1s}}, {FIRST}]"
    cli.run(saga, code=5)
    # A machine that is slow enough finds the timer already due.
    assert other("approve", "last", "--max-wait", "0s").returncode in (0, 5)
    wait_until(lambda: cli("resume", "--due", code=0) and cli.lines("effects"))
    assert [run.status for run in runs_in(address)] == ["completed"]


@on_both
@pytest.mark.slow
def test_a_rejected_run_is_undone(cli, other):
    cli.run(f"steps: [{FIRST}, {{id: go, approval: {{}}}}]", code=5)
    other("reject", "last", code=3)
    assert cli.lines("effects") == ["do", "undo"]


@on_both
@pytest.mark.slow
@pytest.mark.parametrize(
    ("repair", "code", "status"),
    [
        ("resume ID", 4, "stuck"),
        ("resume ID --amend mended.yaml", 3, "compensated"),
        ("resolve ID room --undone --note phoned", 3, "compensated"),
        ("abandon ID --note closed", 0, "abandoned"),
    ],
)
def test_a_stuck_run_is_repaired_from_another_machine(cli, other, address, repair, code, status):
    run = cli.run(BOOKING, "-i", "stick=true", code=4).json
    before = events_in(address)
    cli.write(BOOKING.replace('test "$INPUT_STICK" = false', "true"), "mended.yaml")
    other(*repair.replace("ID", run["id"]).split(), code=code)
    assert [run.status for run in runs_in(address)] == [status]
    assert events_in(address)[:-1][: len(before)] == before


@on_both
@pytest.mark.slow
def test_a_batch_is_resumed_from_another_machine(cli, other, address):
    saga = "{inputs: {n: {type: integer}}, on_failure: pause, steps: [{id: a, shell: test -e go}]}"
    cli.run(saga, "--batch", cli.write("n\n1\n2\n3\n", "rows.csv"), code=4)
    let_go(cli)
    assert "3 completed" in other("resume", "last", code=0).stdout


@on_both
@pytest.mark.slow
def test_each_filter_of_history_finds_its_runs(cli, other):
    completed, compensated, stuck = book_three(cli)
    whole = other("history", compensated, "--json", code=0).json
    key = next(event["key"] for event in whole["events"] if "key" in event)
    keyed = cli.run("{name: other, steps: [{id: a, shell: 'true'}]}", "--key", "K", code=0).json
    for arguments, expected in [
        (["--status", "stuck,compensated"], [stuck, compensated]),
        (["--status", "interrupted"], []),
        (["--saga", "booking", "--limit", "2"], [stuck, compensated]),
        (["--since", "1h", "--saga", "other"], [keyed["id"]]),
        (["--since", "2999-01-01"], []),
        (["--input", "fail=false", "--input", "stick=false"], [completed]),
        (["--find", "Desk Closed", "--status", "stuck"], [stuck]),
        (["--find", key], [compensated]),
        (["--find", whole["trace_id"]], [compensated]),
        (["--find", "K"], [keyed["id"]]),
    ]:
        listed = other("history", "--json", *arguments, code=0).json
        assert [run["id"] for run in listed] == expected, arguments
    assert len(other("history", "--csv", code=0).stdout.splitlines()) == 5
    assert completed in other("history", code=0).stdout


@on_both_in_ci
@pytest.mark.slow
def test_stats_go_on_counting_what_is_pruned(cli, other, address):
    *_, stuck = book_three(cli)
    assert "Removed 2" in other("prune", "--older-than", "0s", code=0).stdout
    assert [run.id for run in runs_in(address)] == [stuck]
    figures = other("stats", "--json", "--check", code=4).json
    assert figures["runs"] == {"completed": 1, "compensated": 1, "stuck": 1}
    assert [step["step"] for step in figures["steps"]] == ["pay", "room"]


@on_both_in_ci
def test_the_dashboard_shows_the_runs_of_another_machine(cli, other):
    dashboard = Dashboard(other)
    assert dashboard.listed() == []
    completed, compensated, stuck = book_three(cli)
    assert set(dashboard.listed()) == {completed, compensated, stuck}
    assert "desk closed" in dashboard.html(f"/runs/{stuck}")
    assert dashboard.get("/runs/zzz%00").status_code == 404


@pytest.mark.slow
def test_runs_move_from_one_database_to_the_other_and_back(cli, other, address):
    on_file = {"SAGACTL_JOURNAL": str(cli.folder / "ci.db")}
    cli.run(f"{{lock: L, steps: [{FIRST}, {{id: go, approval: {{}}}}]}}", env=on_file, code=5)
    cli("export", "-o", "out.jsonl", env=on_file, code=0)
    assert "1 added" in other("import", "out.jsonl", code=0).stdout
    assert other("export", code=0).stdout.splitlines() == cli.lines("out.jsonl")
    other("reject", "last", code=3)
    other("export", "-o", "back.jsonl", code=0)
    assert "1 updated" in cli("import", "back.jsonl", env=on_file, code=0).stdout
    assert events_in(on_file["SAGACTL_JOURNAL"]) == events_in(address)


@on_both
@pytest.mark.slow
def test_of_two_machines_that_race_for_a_key_one_runs_it(cli, other, address):
    saga = cli.write(f"steps: [{FIRST}]")
    racers = [machine.start("run", saga, "--key", "k") for machine in (cli, other) * 3]
    assert {cli.finish(process).returncode for process in racers} <= {0, 6}
    assert (cli.lines("effects"), len(runs_in(address))) == (["do"], 1)


@on_both
@pytest.mark.slow
def test_two_machines_that_race_for_a_lock_take_turns(cli, other):
    step = "{id: a, shell: echo in >> effects; sleep 0.2; echo out >> effects}"
    saga = cli.write(f"{{lock: L, inputs: {{n: {{}}}}, steps: [{step}]}}")
    racers = [
        machine.start("run", saga, "-i", f"n={n}", "--wait-lock", "1m")
        for n, machine in enumerate((cli, other) * 3)
    ]
    for process in racers:
        cli.finish(process, code=0)
    assert cli.lines("effects") == ["in", "out"] * 6
