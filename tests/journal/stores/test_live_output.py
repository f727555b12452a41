import signal
from pathlib import Path

import pytest

from tests.support.cli import wait_until

pytestmark = pytest.mark.slow

TOKEN = {"TOKEN": "HUNTER2-QWERTY"}
SAGA = r"""
    secrets: [TOKEN]
    steps:
      - id: both
        parallel:
          - id: mint
            shell: echo minted-$((6000 + 789)); until test -e go; do sleep 0.05; done
            sensitive: true
            compensate: none
          - id: talk
            shell: |
              printf '10%%\r100%%\n\033[32m%s\033[0m%s\n' "${TOKEN:0:6}" "${TOKEN:6}"
              echo ready
              until test -e go; do sleep 0.05; done
              echo last
              printf '\033[31m%s\033[1m%s refused\033[0m\n' "${TOKEN:0:5}" "${TOKEN:5}" >&2
              exit 1
            compensate: none
"""


def live_files(cli):
    return list(Path(cli.folder).rglob("*.live*"))


def read_until(stream, end):
    text = ""
    while end not in text:
        line = stream.readline()
        assert line, text
        text += line
    return text


@pytest.mark.parametrize("address", ["sqlite", "postgres"], indirect=True)
def test_logs_follows_masked_output_and_shows_each_line_once(cli):
    runner = cli.start("run", cli.write(SAGA), "--quiet", env=TOKEN)
    wait_until(lambda: live_files(cli))
    follower = cli.start("logs", "last", "--follow")
    text = read_until(follower.stdout, "ready")
    [file] = live_files(cli)
    assert file.stat().st_mode & 0o777 == 0o600
    (cli.folder / "go").touch()
    text += follower.stdout.read()
    cli.finish(follower, code=0)
    summary = cli.finish(runner).output

    printed = [line for line in text.splitlines() if line.startswith("  ")]
    # The first `***` is the secret, and the second the sensitive step's whole output.
    assert sorted(printed) == sorted(
        ["  | 100%", "  | ***", "  | ready", "  | last", "  ! *** refused", "  | ***"]
    )
    history = cli("history", "last").output
    assert "exit 1: *** refused" in history
    for shown in (text, summary, history, cli("logs", "last").output):
        assert not [part for part in ("HUNT", "WERTY", "-6789", "x1b") if part in shown]
    assert live_files(cli) == []


def test_another_machine_is_told_where_the_output_is(cli, other):
    runner = cli.start("run", cli.write(SAGA), env=TOKEN)
    wait_until(lambda: live_files(cli))
    follower = other.start("logs", "last", "talk", "--follow")
    assert f"process {runner.pid} on " in follower.stderr.readline()
    (cli.folder / "go").touch()
    assert "| ready\n  | last" in other.finish(follower, code=0).stdout


@pytest.mark.parametrize("address", ["sqlite"], indirect=True)
def test_a_flood_is_capped_and_a_killed_runners_file_is_removed(cli):
    saga = """
        steps:
          - id: flood
            shell: seq 100000; until test -e go; do sleep 0.05; done
            compensate: none
    """
    runner = cli.start("run", cli.write(saga), "--quiet")
    wait_until(lambda: "100000" in "".join(map(Path.read_text, cli.folder.rglob("*.live"))))
    runner.send_signal(signal.SIGKILL)
    runner.wait()
    assert max(file.stat().st_size for file in live_files(cli)) < 2**18
    (cli.folder / "go").touch()
    cli("resume", "last", "--quiet", code=0)
    assert live_files(cli) == []
