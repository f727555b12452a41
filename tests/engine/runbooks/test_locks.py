import pytest

from tests.support.cli import wait_until

# Holds the lock until the file `go` exists.
HOLDER = """
    lock: shared
    steps:
      - id: hold
        shell: echo start >> log; until [ -e go ]; do sleep 0.05; done; echo end >> log
        timeout: 60s
        compensate:
          shell: echo undo >> log
        atomic: true
"""
OTHER = """
    lock: shared
    steps:
      - id: work
        shell: echo other >> log
        compensate:
          shell: echo undo-other >> log
"""


@pytest.fixture
def holder(cli):
    process = cli.start("run", cli.write(HOLDER, "holder.yaml"))
    wait_until(lambda: cli.lines("log"))
    yield process
    (cli.folder / "go").touch()


@pytest.mark.slow
def test_twenty_processes_racing_for_one_lock_never_overlap(cli):
    saga = cli.write("""
        inputs:
          n: {type: integer}
        lock: shared
        steps:
          - id: enter
            shell: echo "$INPUT_N" >> log; sleep 0.02
          - id: leave
            shell: echo "$INPUT_N" >> log
    """)
    racers = [cli.start("run", saga, "-i", f"n={n}", "--wait-lock", "2m") for n in range(20)]
    for racer in racers:
        cli.finish(racer, code=0, timeout=150)
    log = cli.lines("log")
    assert log[0::2] == log[1::2]
    assert sorted(map(int, log[0::2])) == list(range(20))


@pytest.mark.slow
def test_wait_lock_gives_up_naming_the_holder_or_runs_after_it(cli, holder):
    holder_id = cli("history", "last", "--json").json["id"]
    assert holder_id in cli.run(OTHER, "--wait-lock", "100ms", code=6).stderr

    waiter = cli.start("run", "saga.yaml", "--wait-lock", "1m")
    assert holder_id in waiter.stderr.readline()
    (cli.folder / "go").touch()
    cli.finish(waiter, code=0)
    assert cli.lines("log") == ["start", "end", "other"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "between"),
    [
        (["resume", "--due"], []),
        (["run", "holder.yaml"], []),
        (["compensate", "last"], ["undo"]),
    ],
    ids=["sweep", "same-run-line", "compensate"],
)
def test_killed_run_keeps_its_lock_until_a_command_finishes_it(cli, holder, command, between):
    holder.kill()
    holder.wait()
    (cli.folder / "go").touch()
    assert "interrupted" in cli.run(OTHER, code=6).stderr

    cli(*command, code=0)
    cli.run(OTHER, code=0)
    assert cli.lines("log") == ["start", "end", *between, "other"]


@pytest.mark.slow
def test_compensating_a_run_whose_lock_a_later_run_has_held_needs_force(cli):
    first, second = (cli.run(OTHER, code=0).json["id"] for _ in range(2))

    refusal = cli("compensate", first)
    assert refusal.returncode != 0
    assert second in refusal.stderr and "--force" in refusal.stderr
    assert cli.lines("log") == ["other", "other"]

    cli("compensate", first, "--force", code=0)
    assert cli.lines("log") == ["other", "other", "undo-other"]
