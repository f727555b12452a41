"""Workers on a task queue of the test's own, and a look at what Temporal holds for it."""

import asyncio
import uuid
from contextlib import suppress

from temporalio.client import Client
from temporalio.service import RPCError

from tests.support.cli import Cli, wait_until


class PatientCli(Cli):
    """An emulated server on a busy machine can be many times slower than usual."""

    def finish(self, process, code=None, timeout=None):
        return super().finish(process, code, timeout=600)


class Worker:
    def __init__(self, cli, name, *options, machine="first", env=None):
        """Workers share a machine if they share a state folder."""
        self._log = cli.folder / f"{name}.log"
        env = {"XDG_STATE_HOME": str(cli.folder / machine)} | (env or {})
        with self._log.open("w") as log:
            self.process = cli.start("worker", *options, env=env, stdout=log, stderr=log)
        self.wait_for("working on")

    @property
    def said(self):
        return self._log.read_text()

    def wait_for(self, text):
        wait_until(lambda: text in self.said or self.process.poll() is not None, timeout=120)
        assert text in self.said, self.said

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(timeout=120) == 0, self.said


class Fleet:
    """Points `cli` at the server. Keys and locks span task queues, so put `name` in them."""

    def __init__(self, cli, address):
        self.name = f"queue-{uuid.uuid4().hex[:8]}"
        self._cli, self.address, self.workers = cli, address, []
        cli.env |= {
            "SAGACTL_TEMPORAL": address,
            "TEMPORAL_TASK_QUEUE": self.name,
            # So that no profile of the user's is read.
            "TEMPORAL_CONFIG_FILE": str(cli.write("", "temporal.toml")),
        }

    def worker(self, *options, **more):
        self.workers.append(Worker(self._cli, f"worker{len(self.workers)}", *options, **more))
        return self.workers[-1]

    def detach(self, saga, *options):
        return self._cli.run(saga, "--detach", *options, code=0).json["id"]

    def follow(self, run_id):
        """The run's report once it is at rest."""
        self._cli("history", run_id, "--follow", code=0)
        return self.report(run_id)

    def report(self, run_id):
        return self._cli("history", run_id, "--json", code=0).json

    def listed(self, *options, count):
        """Temporal's lists trail a little behind its workflows."""

        def runs():
            found = self._cli("history", "--json", *options, code=0).json
            return len(found) == count and [found]

        return wait_until(runs, timeout=60)[0]

    def ask(self, question):
        """Awaits `question(client)`."""

        async def main():
            return await question(await Client.connect(self.address))

        return asyncio.run(main())

    def history(self, run_id):
        return self.ask(lambda client: _handle(client, run_id).fetch_history())

    def terminate(self, run_id, reason):
        self.ask(lambda client: _handle(client, run_id).terminate(reason=reason))

    def cancel(self, run_id):
        self.ask(lambda client: _handle(client, run_id).cancel())

    def stop(self):
        async def end_what_is_open(client):
            query = f"TaskQueue = '{self.name}' AND ExecutionStatus = 'Running'"
            async for execution in client.list_workflows(query):
                with suppress(RPCError):
                    await client.get_workflow_handle(execution.id).terminate()

        for worker in self.workers:
            worker.kill()
        self.ask(end_what_is_open)


def _handle(client, run_id):
    return client.get_workflow_handle(f"sagactl-{run_id}")
