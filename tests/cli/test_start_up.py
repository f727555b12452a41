"""Help, completion, and what each command has to load."""

import re

import pytest
from typer.testing import CliRunner

from sagactl import __version__
from sagactl.cli.main import COMMANDS, build_app

HTTP = {"httpx", "pycurl"}
FILES = {"yaml", "jsonschema", "jinja2"}


def loaded_by(cli, *arguments):
    result = cli(*arguments, code=0, env={"PYTHONPROFILEIMPORTTIME": "1"})
    modules = set(re.findall(r"^import time:.*\| +(\w+)", result.stderr, re.MULTILINE))
    assert "typer" in modules
    return modules


def test_a_command_loads_only_the_libraries_that_it_needs(cli):
    saga = cli.write("steps: [{id: a, exec: [echo, '${{ run.id }}']}]")
    assert not loaded_by(cli, "run", saga) & HTTP
    for arguments in (["--help"], ["history"], ["history", "last"], ["run", saga]):
        assert not loaded_by(cli, *arguments) & (HTTP | FILES), arguments
    assert not loaded_by(cli, "run", saga) & {"sqlite_utils", "rich"}
    assert "asyncio" not in loaded_by(cli, "history", "last")


def test_a_run_that_succeeds_loads_no_words_for_trouble(cli):
    saga = cli.write("steps: [{id: a, shell: 'true'}]")
    cli("run", saga, code=0)
    loaded = cli("run", saga, code=0, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "sagactl.reports.summary" in loaded
    assert not re.findall(r"sagactl\.(?:cli\.ways_out|reports\.(?:moving|step_words))", loaded)


def test_a_plain_run_loads_nothing_for_searches_batches_or_upgrades(cli):
    saga = cli.write("steps: [{id: a, exec: ['true']}]")
    cli("run", saga, code=0)
    report = cli("run", saga, code=0, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = set(re.findall(r"\| +sagactl\.(\S+)", report))
    assert "journal.writer" in loaded
    journal = "search.finding search.meanings search.questions batches reruns migrations".split()
    assert not loaded & {*(f"journal.{name}" for name in journal), "engine.choosing"}


@pytest.mark.slow
def test_a_request_with_nothing_to_encode_needs_only_libcurl(cli, server):
    saga = cli.write(f"steps: [{{id: a, http: {{url: '{server.url}/a', json: {{n: 1}}}}}}]")
    cli("run", saga, code=0)
    assert loaded_by(cli, "run", saga) & {*HTTP, *FILES, "rich"} == {"pycurl"}


@pytest.mark.slow
def test_a_first_run_does_without_what_its_libraries_keep_for_others(cli):
    loaded = loaded_by(cli, "run", cli.write("steps: [{id: a, shell: 'true'}]"))
    assert {"sqlite_utils", "jsonschema", "yaml"} <= loaded
    assert not loaded & {"rich", "jinja2", "regex"}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_help_has_an_example_and_nothing_cut_or_raw(command):
    text = CliRunner().invoke(build_app(), [*command.split(), "--help"]).output
    assert re.search(rf"Examples?:\n +sagactl {command}", text)
    assert not re.search(r"<(str|int)|\{[A-Z]|[a-z]\.\.\.$", text, re.MULTILINE)


def test_the_version_is_printed(cli):
    assert cli("--version", code=0).stdout == f"sagactl {__version__}\n"


def test_the_shell_completes_commands_and_run_ids(cli):
    def completions(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return cli(env={"_SAGACTL_COMPLETE": "complete_bash", **words}, code=0).output.split()

    assert completions("sagactl compe") == ["compensate"]
    run = cli.run("steps: [{id: a, shell: 'true'}]", code=0).json
    assert completions("sagactl logs ") == ["last", run["id"]]


def test_scripts_that_succeed_need_no_parser(cli):
    saga = cli.write("steps: [{id: a, shell: 'cd .; true', compensate: {shell: 'true'}}]")
    assert "tree_sitter" not in loaded_by(cli, "run", saga)
