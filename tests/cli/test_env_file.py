"""`--env-file`, a saga's `path`, and who started a run."""

import shlex
import subprocess

import pytest

from sagactl.engine.people import starter
from sagactl.errors import UsageError
from sagactl.secrets.environment.env_file import read_env_file

TEXT = """# A comment
export A=1
B = "two\\nlines"  # why

C='${kept} $HOME'
D=pa$%word#1
E=
F="x
é"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_files_as_people_save_them(tmp_path, encoding, ending):
    (tmp_path / "e").write_bytes(TEXT.replace("\n", ending).encode(encoding))
    assert read_env_file(str(tmp_path / "e")) == {
        "A": "1",
        "B": "two\nlines",
        "C": "${kept} $HOME",
        "D": "pa$%word#1",
        "E": "",
        "F": "x\né",
    }


@pytest.mark.parametrize(
    "line",
    ["hunter2", "B='hunter2", "B: hunter2", "B=$HOME/hunter2", 'B="${X}hunter2"', "B=hunter2\0"],
)
def test_an_error_names_the_line_and_hides_the_value(tmp_path, line):
    (tmp_path / "e").write_text(f"A=1\n\n\n{line}\n")
    with pytest.raises(UsageError, match="/e:4: ") as caught:
        read_env_file(str(tmp_path / "e"))
    assert "hunter2" not in str(caught.value)


def read(folder, line):
    (folder / "e").write_text(line + "\n")
    return read_env_file(str(folder / "e"))["K"]


@pytest.mark.parametrize(
    ("edit", "lines"),
    {
        "a line of its own": ["export K=1 B=2", "K= B=2", "K=1;B=2", "K=1;", "export K=a b"],
        "has a ~": ["K=~/.kube/config", "K=~", "K=~ada/x", "K=/bin:~/bin", "K=~root", "K=~+"],
        "has a backslash": [r'K="a\$x"', r"K=a\ b", r"K='\\host'", r'K="C:\bin"', 'K="a\\\nb"'],
        "or a command": ["K=`id`", 'K="a`id`"', "K=$R/x", "K=$dir/x", "K=v$N", 'K="a\\\\$x"'],
        "single quotes to": ["K=abc$1", 'K="a$$b"', "K=pa$word", "K=$2b$12$Kx.y", "K=a$!", "K=$?"],
        "quotes around the whole": ['K=-x"a b"', "K=$'a'"],
    }.items(),
)
def test_what_a_shell_would_read_in_another_way_is_refused(tmp_path, edit, lines):
    for line in lines:
        with pytest.raises(UsageError, match=f"/e:1: K .*{edit}"):
            read(tmp_path, line)


def test_the_edits_give_what_a_shell_does(tmp_path):
    values = ["'1 B=2'", "'~/x'", '"~/x"', "'a$x'", r'"a\\b"', r'"\\\\host"', "'`id`'", r'"a\"b"']
    values += [
        "'~root'",
        "'a$$1'",
        "a$%b$.",
        "~!a",
        "a~/b",
        "1 # B=2 `id`",
        '"a" # "b"',
        "''",
        " # x",
        "5$",
        r"'a\b'",
    ]
    script = "".join(f'export K={value}\necho "$K"\n' for value in values)
    in_bash = subprocess.check_output(["bash", "-c", script], text=True).splitlines()
    assert [read(tmp_path, f"export K={value}") for value in values] == in_bash


@pytest.mark.parametrize(
    "value",
    ["two words", "Server=a;Port=1;", "a?b=1&c=2", '{"a": "b"}', r"C:\new", "it's"],
)
def test_what_is_plainly_not_written_for_a_shell_is_taken_as_it_is(tmp_path, value):
    assert read(tmp_path, f"K={value}") == value


@pytest.mark.slow
def test_the_advice_works_when_pasted(cli):
    cli.write(
        "TOKEN=first-secret\nWHERE=a\nSAGACTL_JOURNAL=" + str(cli.folder / "own.db"), "a b.env"
    )
    cli.write("TOKEN=second-secret", "b.env")
    saga = """
    secrets: [TOKEN]
    steps:
      - {id: sure, approval: {}}
      - {id: use, shell: 'echo "$TOKEN $WHERE" | tee seen; false', atomic: true}
    """
    files = ["--env-file", "a b.env", "--env-file", "b.env"]
    run = cli.run(saga, *files, env={"WHERE": "stale"}, code=5).json
    ended = cli(*shlex.split(run["next"][0])[1:], "--json", cwd="/", code=3)
    logs = cli(*shlex.split(ended.json["next"][0])[1:], cwd="/", code=0)
    assert cli.lines("seen") == ["second-secret a"]
    assert "*** a" in logs.stdout
    assert not cli.journal.exists()


@pytest.mark.slow
def test_path_serves_steps_undos_and_secrets(cli):
    tool = cli.write('#!/bin/sh\necho "$*" >> ../calls; echo fetched-value', "ops/bin/tool")
    tool.chmod(0o755)
    saga = """
    path: [bin]
    secrets: {TOKEN: {exec: [tool, secret]}}
    steps:
      - id: a
        shell: tool do; test -n "$TOKEN"
        compensate: {exec: [tool, undo]}
      - {id: b, exec: ['false']}
    """
    cli("run", cli.write(saga, "ops/saga.yaml"), code=3)
    assert cli.lines("calls") == ["secret", "do", "undo"]
    bad = cli.write("path: ['bin:$PATH']\nsteps: [{id: a, shell: x}]")
    assert "no colon or variable" in cli("validate", bad, code=2).output


def test_the_starter_is_the_person_and_the_job(monkeypatch):
    github = {"SERVER_URL": "https://git.test", "REPOSITORY": "o/r", "RUN_ID": "7", "ACTOR": "bob"}
    monkeypatch.setattr("os.environ", {f"GITHUB_{name}": text for name, text in github.items()})
    assert starter().startswith("bob@")
    assert starter().endswith(" in https://git.test/o/r/actions/runs/7")
    monkeypatch.setattr("os.environ", {"SUDO_USER": "ada", "USER": "root"})
    assert starter().startswith("ada@")
    assert " " not in starter()


def test_a_value_outside_ascii_reaches_a_command_under_an_ascii_locale(cli):
    cli.write("CITY=Zürich\n", "vars.env")
    saga = "{name: a, steps: [{id: a, shell: echo $CITY > city}]}"
    cli.run(saga, "--env-file", "vars.env", env={"LC_ALL": "C", "PYTHONUTF8": "0"}, code=0)
    assert (cli.folder / "city").read_bytes() == "Zürich\n".encode()
