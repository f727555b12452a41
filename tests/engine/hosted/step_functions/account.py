"""Workers on an activity of the test's own, and a look at what LocalStack holds for it."""

import json
import uuid

from tests.engine.hosted.temporal.fleet import Worker
from tests.support.localstack import ROLE


def settings_for(localstack):
    return localstack.environment | {
        "SAGACTL_STEP_FUNCTIONS": "1",
        "SAGACTL_STEP_FUNCTIONS_ACTIVITY": f"test-{uuid.uuid4().hex[:8]}",
        "SAGACTL_STEP_FUNCTIONS_ROLE": ROLE,
        "SAGACTL_HISTORY_KEY": "a-key-for-sensitive-results-that-is-long-enough",
    }


class Account:
    """Points `cli` at LocalStack."""

    def __init__(self, cli, localstack):
        self._cli, self.client, self._workers = cli, localstack.client, []
        cli.env |= settings_for(localstack)
        self.name = cli.env["SAGACTL_STEP_FUNCTIONS_ACTIVITY"]

    def worker(self, *options, **more):
        self._workers.append(Worker(self._cli, f"worker{len(self._workers)}", *options, **more))
        return self._workers[-1]

    def detach(self, saga, *options):
        return self._cli.run(saga, "--detach", *options, code=0).json["id"]

    def follow(self, run_id):
        """The run's report once it is at rest."""
        self._cli("history", run_id, "--follow", code=0)
        return self._cli("history", run_id, "--json", code=0).json

    def machines(self):
        pages = self.client.get_paginator("list_state_machines").paginate()
        machines = [machine for page in pages for machine in page["stateMachines"]]
        return {m["name"]: m["stateMachineArn"] for m in machines if self.name in m["name"]}

    def executions(self):
        """Those of the registers too."""
        return [
            execution
            for arn in self.machines().values()
            for execution in self.client.list_executions(stateMachineArn=arn)["executions"]
        ]

    def execution_of(self, run_id):
        arns = (each["executionArn"] for each in self.executions() if each["name"] == run_id)
        return next(arn for arn in arns if f"{self.name}-runs:" not in arn)

    def all_that_is_stored(self):
        stored = [
            self.client.describe_state_machine(stateMachineArn=arn)
            for arn in self.machines().values()
        ]
        for execution in self.executions():
            stored.append(self.client.get_execution_history(executionArn=execution["executionArn"]))
        return json.dumps(stored, default=str)

    def stop(self):
        for worker in self._workers:
            worker.kill()
        for execution in self.executions():
            if execution["status"] == "RUNNING":
                self.client.stop_execution(executionArn=execution["executionArn"])
