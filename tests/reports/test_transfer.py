"""Handing runs from one journal to another."""

import io
import json
import os
import resource
import stat

import pytest

from sagactl.cli.ci import VARIABLES
from sagactl.cli.main import run_command
from sagactl.engine import export_lines
from sagactl.engine.transfer import import_runs
from sagactl.errors import UsageError
from sagactl.journal.writer import Writer
from tests.support.processes import HELD, held_pid, kill, let_go

NOT_CI = dict.fromkeys(VARIABLES, "")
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_forgotten_folder_can_be_given_by_importing_again(cli, other, parked):
    hand_over(cli, other)
    assert "not a folder" in other("import", "runs.jsonl", "--folder", "typo", code=2).stderr
    assert "1 updated" in other("import", "runs.jsonl", "--folder", ".", code=0).stdout
    other("compensate", "last", code=0)
    assert (cli.lines("log"), other.lines("log")) == (["first"], ["undo"])


@pytest.mark.slow
def test_a_run_that_was_amended_elsewhere_keeps_its_own_folder_here(cli, other, parked):
    hand_over(cli, other, "--folder", ".")
    other.write("steps: [{id: write, shell: echo last >> log}]", "parts/last.yaml")
    other("resume", "last", "--amend", other.write(GATED.replace("undo", "mended")), code=5)
    hand_over(other, cli)
    cli("compensate", "last", code=0)
    assert (cli.lines("log"), other.lines("log")) == (["first", "mended"], [])


@pytest.mark.slow
def test_a_run_that_both_machines_have_driven_is_refused(cli, other, parked):
    hand_over(cli, other)
    cli("approve", "last", code=0)
    other("reject", "last", code=3)
    assert "both machines have driven it" in hand_over(cli, other, code=2)
    assert other("history", "last", "--json").json["status"] == "compensated"


@pytest.mark.slow
def test_a_live_run_is_not_exported_and_its_lost_command_is_in_doubt_elsewhere(cli, other):
    process = cli.start("run", cli.write(f"steps:\n  - id: work\n    shell: {HELD}"))
    held_pid(cli)
    assert cli("export", env=NOT_CI, code=6).stdout == ""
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

    def take_in(journal, *lines):
        (file := other.folder / "lines").write_bytes(b"\n".join(map(bytes.strip, lines)))
        with file.open("rb") as stream:
            return import_runs(journal, export_lines.lines_in("f", stream), None)

    with Writer(str(other.journal)) as journal:
        for bad in mangled:
            with pytest.raises(UsageError, match=r"^f:2: .{,300}\nnothing was imported$"):
                take_in(journal, line, bad)
        assert journal.runs("1 = 1") == []
        assert take_in(journal, json.dumps(whole).encode()) == {"added": 1}


@pytest.mark.slow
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


def test_an_export_that_leaves_a_run_out_replaces_no_file_and_makes_no_empty_one(
    cli, parked, monkeypatch
):
    monkeypatch.setenv("CI", "true")
    monkeypatch.setattr("sagactl.cli.commands.export._PATIENCE_IN_CI_S", 0.1)
    process = cli.start("run", cli.write(f"steps:\n  - id: work\n    shell: {HELD}"))
    held_pid(cli)

    def export(name, *ids):
        options = ["-o", str(cli.folder / name), "--journal", str(cli.journal)]
        return run_command(["export", *ids, *options])

    cli.write("good\n", "old")
    assert [export("old"), export("new"), export("old", "last"), export("none", "last")] == [6] * 4
    assert cli.lines("old") == ["good"] and not (cli.folder / "none").exists()
    assert [json.loads(line)["id"] for line in cli.lines("new")] == [parked["id"]]
    assert cli.lines("old.partial") == cli.lines("new")
    let_go(cli)
    cli.finish(process, code=0)
    (cli.folder / "link").symlink_to("old")
    assert export("link") == 0 and len(cli.lines("old")) == 2
    assert not list(cli.folder.glob(".sagactl-*"))


@pytest.mark.slow
def test_neither_a_failed_write_nor_an_empty_journal_replaces_an_export(cli, other, parked):
    file = cli.write("good\n", "run.jsonl")
    assert "has no runs" in other("export", "-o", file, code=2).stderr
    cli.run("steps: [{id: a, shell: seq 40000}]", "--quiet", code=0)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "cannot write" in cli("export", "-o", file, preexec_fn=fill_the_disk, code=1).stderr
    assert cli.lines("run.jsonl") == ["good"] and not list(cli.folder.glob(".sagactl-*"))
    assert json.loads(cli("export", parked["id"], "-o", "/dev/stdout", code=0).stdout)["events"]


def test_an_endless_file_is_refused_before_a_journal_is_made(cli):
    assert "/dev/zero:1: this is not a whole run" in cli("import", "/dev/zero", code=2).stderr
    assert not os.path.exists(cli.journal)


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        (b"", b" ", "in:1: this is not a whole run"),
        (b"\n", b"{}\n", "in:2: this is not a whole run"),
        (b'{"sagactl_export":2}\n{"sagactl_export":2,"id":"', b"x", "in:2: the line is over"),
    ],
)
def test_an_import_stops_reading_at_a_line_that_is_no_run(start, filler, cause, monkeypatch):
    monkeypatch.setattr(export_lines, "MAX_LINE_BYTES", 2**21)
    source = io.BytesIO(start + filler * 2**23)
    with pytest.raises(UsageError, match=cause):
        export_lines.copy_export("in", source, io.BytesIO())
    assert source.tell() < 2**22
