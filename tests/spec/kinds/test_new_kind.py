"""Adds the example of docs/contributing/extending.md to a copy of the package, and uses it."""

import re
import shutil

import pytest

from tests.support.cli import ROOT, wait_until

PAGE = (ROOT / "docs/contributing/extending.md").read_text(encoding="utf-8")
MODULE, LINE, SAGA, AWK = re.findall(r"^```\w+\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def add_kind(cli, name, module, line):
    copy = shutil.copytree(ROOT / "sagactl", cli.folder / "copy/sagactl")
    (copy / f"spec/kinds/{name}.py").write_text(module, encoding="utf-8")
    table = copy / "spec/kinds/table.py"
    table.write_text(table.read_text().replace("\n]\n", f"\n    {line}]\n", 1))
    cli.env["PYTHONPATH"] = str(copy.parent)


@pytest.fixture
def with_note(cli):
    add_kind(cli, "note", MODULE, LINE)
    return cli


def test_one_module_and_one_line_make_a_kind_that_is_planned_run_and_undone(with_note):
    cli, saga = with_note, with_note.write(SAGA)
    shown = cli("plan", saga, code=0).stdout
    assert re.search(r'undo +note\n +file: ".*/diary.txt"\n +text: "cancelled book"', shown)
    assert cli.lines("diary.txt") == []

    cli("run", saga, code=0)
    assert cli.lines("diary.txt") == ["1.10", "5 bytes"]

    cli("compensate", "last", "--yes", code=0)
    assert cli.lines("diary.txt") == ["1.10", "5 bytes", "cancelled book"]


def test_a_new_kind_is_validated_like_the_others(with_note):
    saga = """
    steps:
      - {id: a, note: {file: here/, txet: x}, stdin: x}
      - {id: b, note: {file: f, text: "${{ steps.a.stdout }}"}, when: steps.a.size == '1'}
      - {id: c}
    """
    said = with_note("validate", with_note.write(saga), code=2).output
    for fault in (
        "'file' cannot be a folder",
        "unknown key 'txet'; did you mean 'text'?",
        "'stdin' is for commands, not note",
        "step a has no 'stdout'",
        "steps.a.size is a number, and is compared with text",
        "add one of http, shell, exec, ssh, file, publish, note, steps",
    ):
        assert fault in said


def test_a_new_kind_of_command_is_adopted_when_its_runner_dies(cli):
    add_kind(cli, "awk", AWK, '("awk", "awk", "Awk"),\n')
    wait = "echo x >> started; until [ -e go ]; do sleep 0.05; done"
    cli.write(f'{{ system("{wait}"); print $1 + 1 }}', "add.awk")
    saga = """
    steps: [{id: a, awk: add.awk, stdin: "41"}]
    outputs: {sum: "${{ steps.a.stdout }}"}
    """
    runner = cli.start("run", cli.write(saga))
    try:
        wait_until(lambda: cli.lines("started"))
        runner.kill()
        runner.wait()
    finally:
        cli.write("", "go")
    assert cli("resume", "last", "--json", code=0).json["outputs"] == {"sum": "42"}
    assert cli.lines("started") == ["x"]


def test_a_drill_strikes_a_new_kind_and_finds_an_undo_that_leaves_something(with_note):
    saga = """
    steps:
      - id: book
        note: {file: diary.txt, text: booked}
        compensate:
          note: {file: diary.txt, text: %s}
    """
    cli = with_note
    cli.write("free\n", "diary.txt")
    options = "--verify", "tail -n 1 diary.txt", "--yes", "--only", "book:lost"
    cli("drill", cli.write(saga % "free"), *options, code=0)
    assert cli.lines("diary.txt") == ["free", "booked", "free"]

    failed = cli("drill", cli.write(saga % "gone"), *options)
    assert failed.returncode != 0
    assert "the undo of book leaves something behind" in failed.output
