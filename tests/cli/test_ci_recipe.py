"""The documented GitHub Actions jobs, played as the runner would, and then played again."""

import json
import signal

import pytest

from tests.cli.test_cancellation import job, scripts_of  # noqa: F401
from tests.support.processes import HELD

pytestmark = pytest.mark.slow


class Workflow:
    """Each job has a state folder of its own, as on a new machine. Only the journal lasts."""

    def __init__(self, runner, journal):
        self.runner, self.cli, self._outputs = runner, runner.cli, {}
        runner.env |= {"SAGACTL_JOURNAL": journal, "GITHUB_REPOSITORY": "o/r", "GITHUB_RUN_ID": "7"}

    def saga(self, ship="", *later):
        steps = [
            {
                "id": "charge",
                "shell": "echo charge >> did",
                "compensate": {"shell": "echo refund >> did"},
            },
            {"id": "gate", "approval": {}},
            {"id": "ship", "shell": f"echo ship >> did\n{ship}"},
        ]
        self.cli.write(json.dumps({"steps": [*steps, *later]}), "ops/release.yaml")

    def begin(self, name):
        runner = self.runner
        runner.env["XDG_STATE_HOME"] = str(self.cli.folder / f"machine{len(runner.shells)}")
        runner.env["RUN"] = self.waiting
        self.cli.write("", "output")
        [script] = scripts_of(name, "env:")
        return runner.step(script)

    def play(self, name):
        code = self.begin(name).wait(60)
        if name == "start":
            outputs = dict(line.split("=") for line in self.cli.lines("output"))
            self._outputs[self.runner.env["GITHUB_RUN_ID"]] = outputs
        return code

    @property
    def waiting(self):
        return self._outputs.get(self.runner.env["GITHUB_RUN_ID"], {}).get("waiting", "")

    @property
    def did(self):
        return self.cli.lines("ops/did")


@pytest.fixture
def workflow(job, postgres):  # noqa: F811
    return Workflow(job, postgres.new_database())


def test_each_job_can_be_run_again_beside_another_workflow_run(workflow):
    workflow.saga()
    for run_id in ("7", "7", "8"):
        workflow.runner.env["GITHUB_RUN_ID"] = run_id
        assert workflow.play("start") == 0 and workflow.waiting
    workflow.runner.env["GITHUB_RUN_ID"] = "7"
    assert [workflow.play(name) for name in ("finish", "finish", "start")] == [0, 0, 0]
    assert workflow.did == ["charge", "charge", "ship"] and not workflow.waiting


def test_a_release_that_was_rolled_back_stays_a_failure(workflow):
    workflow.saga("", {"id": "check", "assert": "false"})
    assert [workflow.play(name) for name in ("start", "finish", "finish", "start")] == [0, 3, 3, 3]
    assert workflow.did == ["charge", "ship", "refund"]


def test_a_second_go_answers_no_later_approval(workflow):
    workflow.saga("", {"id": "next", "approval": {}})
    assert [workflow.play(name) for name in ("start", "finish", "finish")] == [0, 5, 5]


def test_a_step_that_a_cancellation_cut_short_is_not_repeated(workflow):
    workflow.saga(HELD)
    assert workflow.play("start") == 0
    shell = workflow.begin("finish")
    workflow.runner.held()
    shell.send_signal(signal.SIGINT)
    assert shell.wait(30) == 143
    workflow.runner.let_go()
    assert [workflow.play(name) for name in ("finish", "start")] == [4, 4]
    assert workflow.did == ["charge", "ship"]


@pytest.mark.parametrize("name", ["start", "finish"])
def test_with_no_database_a_second_go_is_refused(job, name):  # noqa: F811
    for attempt, code in (("1", 0), ("2", 1)):
        job.env["GITHUB_RUN_ATTEMPT"] = attempt
        assert job.step(scripts_of(name, "jobs:")[0]).wait(60) == code
