"""Handing runs from one journal to another."""

import json
import stat

import pytest

from sagactl.errors import UsageError
from sagactl.journal.writer import Writer
from sagactl.runtime.transfer import import_runs
from tests.support.processes import HELD, held_pid, kill, let_go

GATED = """
    lock: production
    steps:
      - {id: first, shell: echo first >> log, compensate: {shell: echo undo >> log}}
      - {id: gate, approval: {}}
      - {id: last, saga: parts/last.yaml}
"""
SENSITIVE = """
    secrets: [TOKEN]
    steps:
      - {id: issue, shell: echo pass$((1000 + 234))word, sensitive: true}
      - {id: echo, shell: echo $TOKEN $P, env: {P: "${{ steps.issue.stdout }}"}}
      - {id: gate, approval: {}}
      - {id: use, shell: echo $P > used, env: {P: "${{ steps.issue.stdout }}"}}
"""


def hand_over(giver, taker, *options, code=0):
    giver("export", "-o", taker.folder / "runs.jsonl", code=0)
    return taker("import", "runs.jsonl", *options, code=code).output


@pytest.fixture
def parked(cli, other):
    cli.write("steps: [{id: write, shell: echo last >> log}]", "parts/last.yaml")
    (other.folder / "parts").mkdir()
    return cli.run(GATED, "--key", "release-1", code=5).json


def test_an_unfinished_run_goes_on_in_another_folder_and_comes_back(cli, other, parked):
    assert hand_over(cli, other, "--folder", ".") == "1 added, 0 updated, 0 unchanged\n"
    assert stat.S_IMODE((other.folder / "runs.jsonl").stat().st_mode) == 0o600
    assert hand_over(cli, other, "--folder", ".") == "0 added, 0 updated, 1 unchanged\n"
    assert (
        parked["id"] in other.run("{lock: production, steps: [{id: a, sleep: 0}]}", code=6).stderr
    )
    other("approve", parked["id"], code=0)
    assert (cli.lines("log"), other.lines("parts/log")) == (["first"], ["last"])

    assert "1 updated" in hand_over(other, cli)
    assert "1 unchanged" in other("import", "runs.jsonl", code=0).stdout
    assert cli("history", "last", "--json").json == other("history", "last", "--json").json


def test_a_forgotten_folder_can_be_given_by_importing_again(cli, other, parked):
    hand_over(cli, other)
    assert "not a folder" in other("import", "runs.jsonl", "--folder", "typo", code=2).stderr
    assert "1 updated" in other("import", "runs.jsonl", "--folder", ".", code=0).stdout
    other("compensate", "last", code=0)
    assert (cli.lines("log"), other.lines("log")) == (["first"], ["undo"])


def test_a_run_that_was_amended_elsewhere_keeps_its_own_folder_here(cli, other, parked):
    hand_over(cli, other, "--folder", ".")
    other.write("steps: [{id: write, shell: echo last >> log}]", "parts/last.yaml")
    other("resume", "last", "--amend", other.write(GATED.replace("undo", "mended")), code=5)
    hand_over(other, cli)
    cli("compensate", "last", code=0)
    assert (cli.lines("log"), other.lines("log")) == (["first", "mended"], [])


def test_a_run_that_both_machines_have_driven_is_refused(cli, other, parked):
    hand_over(cli, other)
    cli("approve", "last", code=0)
    other("reject", "last", code=3)
    assert "both machines have driven it" in hand_over(cli, other, code=2)
    assert other("history", "last", "--json").json["status"] == "compensated"


def test_a_live_run_is_not_exported_and_its_lost_command_is_in_doubt_elsewhere(cli, other):
    process = cli.start("run", cli.write(f"steps:\n  - id: work\n    shell: {HELD}"))
    held_pid(cli)
    assert cli("export", code=6).stdout == ""
    kill(process)
    let_go(cli)
    hand_over(cli, other, "--folder", ".")
    [step] = other("resume", "last", "--json", code=4).json["steps"]
    assert (step["effect"], other.lines("pids")) == ("in_doubt", [])


def test_a_mangled_line_is_refused_by_its_place_and_nothing_is_imported(cli, other, parked):
    line = cli("export", code=0).stdout.encode()
    whole = json.loads(line)
    edits = [{name: odd} for name in whole for odd in (None, [], "x", 1e999) if whole[name] != odd]
    edits.append({"events": whole["events"][:1]})
    mangled = [json.dumps(whole | edit).encode() for edit in edits]
    mangled += [line[:-40], line.replace(b"undo", b"oops"), b"[]", b"\xff" * 9999, b"[" * 9999]
    with Writer(str(other.journal)) as journal:
        for bad in mangled:
            with pytest.raises(UsageError, match=r"^f:2: .{,300}\nnothing was imported$"):
                import_runs(journal, [("f:1", line), ("f:2", bad)], None)
        assert journal.runs("1 = 1") == []
        assert import_runs(journal, [("f:1", json.dumps(whole).encode())], None) == {"added": 1}


def test_an_export_holds_no_secret_and_a_sensitive_result_only_if_told_to(cli, other):
    env = {"TOKEN": "s3cr3t-token"}
    cli.run(SENSITIVE, env=env, code=5)
    refusal = cli("export", code=2)
    assert refusal.stdout == "" and "--include-sensitive" in refusal.stderr
    told = cli("export", "--include-sensitive", code=0).stdout
    assert "pass1234word" in told and "s3cr3t" not in told

    with other.write(told, "run.jsonl").open() as piped:
        other("import", "-", "--folder", ".", stdin=piped, code=0)
    other("approve", "last", env=env, code=0)
    assert other.lines("used") == ["pass1234word"]
    assert "1 updated" in hand_over(other, cli)
    finished = (cli.folder / "runs.jsonl").read_text()
    assert "pass1234word" not in finished and "s3cr3t" not in finished


def test_an_export_does_not_overwrite_its_journal(cli, shop):
    run = shop()
    cli("export", "-o", "journal.db", code=2)
    assert json.loads(cli("export", "--status", "completed", code=0).stdout)["id"] == run["id"]
