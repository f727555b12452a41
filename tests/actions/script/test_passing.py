"""A script runs as under plain bash, here and over ssh."""

import os

import pytest

from sagactl.actions.command.outcomes import STILL_OPEN
from sagactl.core.rendered import Command, Remote
from tests.support.attempts import attempt
from tests.support.sshd import sshd as sshd


@pytest.fixture(params=["shell", pytest.param("ssh", marks=pytest.mark.slow)])
def run(request, tmp_path):
    remote = None
    if request.param == "ssh":
        remote = Remote("web1", config=str(request.getfixturevalue("sshd").client_config))

    def run(script):
        command = Command(script, {}, {}, str(tmp_path), None, remote)
        return attempt(request.param, command, tmp_path, watched_script=script).result

    return run


def test_a_script_does_not_find_its_own_text_among_the_processes(run):
    script = f"if pgrep -f widgetd{os.urandom(4).hex()}; then exit 0; fi; exit 7"
    assert run(script)["exit_code"] == 7


def test_output_that_goes_through_a_filter_is_waited_for(run):
    result = run("exec > >(sleep .3; cat); echo out")
    assert result == {"exit_code": 0, "stdout": "out", "stderr": ""}


@pytest.mark.slow
def test_output_whose_filter_does_not_finish_is_incomplete(run):
    assert run("exec > >(sleep 7; cat); echo out")["incomplete"]["stdout"] == STILL_OPEN


def test_tracing_does_not_show_and_fails_no_script(run):
    assert run("set -v\necho a\nfalse")["stderr"] == "echo a\nfalse"
    assert run("ulimit -f 0; true")["exit_code"] == 0
    assert "bash: line 3: no-such-program" in run(":\n\nno-such-program")["stderr"]
