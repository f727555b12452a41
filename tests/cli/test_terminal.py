"""The live view and the prompts."""

import re
import signal

import pytest

from tests.support.cli import wait_until
from tests.support.terminal import Terminal

GATE = "until [ -e go ]; do sleep 0.02; done"
APPROVAL = """
steps:
  - {id: before, shell: "true", compensate: {shell: touch undone}}
  - {id: ask, approval: {prompt: "Ship it?"}}
  - {id: after, shell: touch shipped}
"""


def test_the_live_view_shows_nesting_attempts_countdowns_and_output(cli):
    saga = cli.write(
        f"""
        steps:
          - id: both
            parallel:
              - id: flaky
                shell: echo busy >&2; exit 1
                retry: {{attempts: 3, backoff: 4m}}
              - id: hosts
                foreach: [web1]
                steps:
                  - id: deploy
                    shell: |
                      printf '10%%\\r\\033[2J[/etc/hosts] :warning:\\n'
                      {GATE}
                      exit 1
        """
    )
    terminal = Terminal(cli, "run", saga)
    try:
        terminal.wait_for(r"\n    . flaky +running .* attempt 2 of 3 in \dm\w*; exit 1: busy")
        terminal.wait_for(r"\n      . hosts\[0\] \(web1\) +running.*\n        . deploy +running")
        terminal.wait_for(re.escape("│ [/etc/hosts] :warning:"))
    finally:
        cli.write("", "go")
    assert "failed:    hosts[0].deploy (web1): exit 1" in terminal.finish(3)
    assert b"\x1b[2J" not in terminal.raw
    assert terminal.raw.rfind(b"\x1b[?25h") > terminal.raw.rfind(b"\x1b[?25l"), "cursor left hidden"


def test_a_loop_of_ten_thousand_items_is_a_count_and_the_items_to_watch(cli):
    saga = cli.write(
        """
        steps:
          - {id: rows, foreach: "range(10000) | list", when: item == 9999, shell: exit 1}
        """
    )
    text = Terminal(cli, "run", saga).finish(3)
    assert re.search(r"rows +failed .* 9,999 skipped, 1 failed\n +✗ rows\[9999\] .*failed", text)
    assert set(re.findall(r"rows\[\d+\]", text)) == {"rows[9999]"}


def test_an_approval_is_asked_until_the_answer_is_clear(cli):
    terminal = Terminal(cli, "run", cli.write(APPROVAL))
    terminal.wait_for(r"ask: Ship it\?\nyes, no or later\? ")
    terminal.type("\n")
    terminal.wait_for(r"later\? \nyes, no or later\? ")
    terminal.type("y\n")
    terminal.finish(0)
    assert (cli.folder / "shipped").exists()


def test_an_approval_can_be_put_off_and_then_refused(cli):
    terminal = Terminal(cli, "run", cli.write(APPROVAL))
    terminal.wait_for(r"later\? ")
    terminal.type("later\n")
    assert "sagactl approve" in terminal.finish(5)

    terminal = Terminal(cli, "resume", "last")
    terminal.wait_for(r"later\? ")
    terminal.type("no\n")
    assert "ask: rejected by" in terminal.finish(3)
    assert (cli.folder / "undone").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)])
def test_a_signal_ends_a_question_and_leaves_the_run_waiting(cli, number, code):
    terminal = Terminal(cli, "run", cli.write(APPROVAL))
    terminal.wait_for(r"later\? ")
    terminal.process.send_signal(number)
    terminal.finish(code)
    assert cli("history", "last", "--json", code=0).json["status"] == "waiting"


def test_a_question_goes_away_when_it_is_answered_from_elsewhere(cli):
    terminal = Terminal(cli, "run", cli.write(APPROVAL))
    terminal.wait_for(r"later\? ")
    cli("approve", "last", code=0)
    assert " completed" in terminal.finish(0).splitlines()[-1]


def test_a_lost_step_that_is_not_idempotent_is_repeated_only_if_a_person_says_so(cli):
    saga = cli.write(f"steps:\n  - id: charge\n    shell: echo >> charges; {GATE}")
    first = cli.start("run", saga)
    wait_until(lambda: cli.lines("charges"))
    first.send_signal(signal.SIGINT)
    cli.finish(first, 130)
    cli.write("", "go")

    terminal = Terminal(cli, "resume", "last")
    terminal.wait_for(r"charge may have taken effect.*\nretry, compensate or later\? ")
    assert len(cli.lines("charges")) == 1
    terminal.type("retry\n")
    terminal.finish(0)
    assert len(cli.lines("charges")) == 2


def test_the_list_of_runs_fits_the_terminal(cli):
    cli.run(f"steps: [{{id: a, shell: echo {'x' * 80}; exit 1}}]", code=3)
    _, row, _ = Terminal(cli, "history", columns=80).finish(0).splitlines()
    assert (len(row), row[-1]) == (80, "…")


@pytest.mark.slow
def test_the_live_view_says_that_it_waits_to_read_an_undo_back(cli):
    saga = cli.write(
        """
        steps:
          - {id: a, shell: touch made, snapshot: {shell: ls}, compensate: {shell: "true"}}
          - {id: b, shell: exit 1}
        """
    )
    terminal = Terminal(cli, "run", saga)
    terminal.wait_for("looking again in")
    assert "None" not in terminal.finish(4)
