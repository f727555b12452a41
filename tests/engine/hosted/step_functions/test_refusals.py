"""What is refused before any call to AWS."""

import pytest

from tests.support.daemons import free_port
from tests.support.localstack import aws_environment

pytestmark = pytest.mark.slow

SAGA = "{name: a, inputs: {x: {type: string, default: ''}}, steps: [{id: a, exec: ['true']}]}"


@pytest.fixture
def refusal(cli):
    cli.env |= aws_environment(free_port()) | {"AWS_MAX_ATTEMPTS": "1"}
    cli.write(SAGA)
    return lambda *words, code=2, **more: cli(*words, "--step-functions", code=code, **more).stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("resume last", "resume"),
        ("resume --due", "--due"),
        ("resume last --amend saga.yaml", "--amend"),
        ("compensate last", "compensate"),
        ("resolve last a --done --note x", "resolve"),
        ("logs last --follow", "logs --follow"),
        ("run saga.yaml --batch rows.csv", "--batch"),
    ],
)
def test_what_it_lacks_is_refused_by_name(refusal, command, name):
    assert f"error: {name} needs a journal; " in refusal(*command.split())


def test_bad_settings_are_named(cli, refusal):
    assert "neither --journal nor --temporal" in refusal("history", "--journal", "j.db")
    assert "AWS_DEFAULT_REGION" in refusal("history", env={"AWS_DEFAULT_REGION": ""})
    assert "up to 40" in refusal("history", env={"SAGACTL_STEP_FUNCTIONS_ACTIVITY": "a b"})
    assert "Could not connect" in refusal("run", "saga.yaml", code=1)
    both = {"SAGACTL_STEP_FUNCTIONS": "1", "SAGACTL_TEMPORAL": f"127.0.0.1:{free_port()}"}
    assert "set either" in cli("history", env=both, code=2).stderr


def test_what_would_not_fit_or_compile_is_refused_at_the_start(cli, refusal):
    assert "32 KiB" in refusal("run", "saga.yaml", "-i", "x=" + "x" * 40_000)
    cli.write("name: a\nlimits: {concurrency: 1}\nsteps: [{id: a, exec: ['true']}]")
    assert "saga.yaml:2:1" in refusal("run", "saga.yaml")


def test_commands_with_no_such_option_keep_to_the_journal(cli, refusal):
    cli("run", "saga.yaml", code=0)
    assert cli("stats", "--json", env={"SAGACTL_STEP_FUNCTIONS": "1"}, code=0).json
    cli("history", "last", "--journal", cli.journal, env={"SAGACTL_STEP_FUNCTIONS": "1"}, code=0)


def test_a_plain_run_loads_nothing_of_it(cli):
    imports = cli.run(SAGA, env={"PYTHONPROFILEIMPORTTIME": "1"}, code=0).stderr
    assert "sagactl.engine.local" in imports
    assert not [
        name for name in ("boto", "step_functions", "hosted", "sagactl.compile") if name in imports
    ]
