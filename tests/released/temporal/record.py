"""Records the histories in this folder with a release, and the events that it gives for them.

    python record.py PATH/TO/THE/RELEASED/sagactl 127.0.0.1:7233

Each file holds the executions of one run, oldest first. Names of the machine are taken out.
"""

import asyncio
import base64
import gzip
import json
import os
import shutil
import subprocess
import sys
import textwrap
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from temporalio.client import Client

FOLDER = Path("/tmp/sagactl-released")
QUEUE = f"released-{uuid.uuid4().hex[:8]}"
FIRST = '{id: first, shell: "true", compensate: {shell: echo undone}}'
GATE = "{id: gate, approval: {prompt: Well, timeout: 300d}}"
UNDO = "compensate: {http: {method: DELETE, url: API/ok/zone}}"

# Each is a saga, and the commands that follow its run. A path of API lists its answers in turn.
STORIES = {
    "post-retried-after-504": (
        f"steps: [{{id: zone, http: {{method: POST, url: API/504/504/200}}, {UNDO}}}]",
        [],
    ),
    "503-then-409": (
        f"steps: [{FIRST}, {{id: zone, http: {{method: POST, url: API/503/409}}, {UNDO}}}]",
        [],
    ),
    "one-undo-backs-off": (
        """
        steps:
          - id: each
            foreach: [ok, ok, 503/503/200, ok]
            shell: "true"
            compensate: {http: {method: DELETE, url: "API/${{ item }}"}}
          - {id: fail, shell: exit 1}
        """,
        [],
    ),
    "one-undo-gives-up": (
        """
        steps:
          - id: each
            foreach: [ok, ok, "500", ok]
            concurrency: 2
            shell: "true"
            compensate:
              http: {method: DELETE, url: "API/${{ item }}"}
              retry: {attempts: 2, backoff: 1s}
          - {id: fail, shell: exit 1}
        """,
        [],
    ),
    "script-fails-halfway": (
        f"""
        steps:
          - {FIRST}
          - id: script
            shell: |
              touch made
              false
            compensate: {{shell: rm -f made}}
        """,
        [],
    ),
    "timeout": (
        f"""
        steps:
          - id: zone
            http: {{method: POST, url: API/slow}}
            timeout: 1s
            retry: {{attempts: 1}}
            {UNDO}
        """,
        [],
    ),
    "sleep": (f"steps: [{FIRST}, {{id: nap, sleep: 1s}}, {{id: last, shell: 'true'}}]", []),
    "sleep-open": (f"steps: [{FIRST}, {{id: nap, sleep: 300d}}]", []),
    "approval-open": (f"steps: [{FIRST}, {GATE}]", []),
    "approval-rejected": (
        f"deadline: 1h\nsteps: [{FIRST}, {GATE}]",
        [["reject", "--note", "no"]],
    ),
    "abandoned": (
        f"steps: [{FIRST}, {GATE}]",
        [["abandon", "--note", "obsolete"]],
    ),
    "stuck-open": (
        """
        steps:
          - {id: first, shell: "true", compensate: {shell: exit 1, retry: {attempts: 1}}}
          - {id: fail, shell: exit 1}
        escalate:
          - {id: page, shell: echo help}
        """,
        [["resume"]],
    ),
    "stuck-resolved": (
        """
        steps:
          - {id: first, shell: "true", compensate: {shell: exit 1, retry: {attempts: 1}}}
          - {id: fail, shell: exit 1}
        finally:
          - {id: tidy, shell: "true"}
        """,
        [["resolve", "first", "--undone", "--note", "by hand"]],
    ),
    "lock": (f"lock: {QUEUE}\nsteps: [{FIRST}]", [["compensate"]]),
    "sensitive-result": (
        """
        steps:
          - {id: make, shell: printf %s-%s made up, sensitive: true}
          - {id: use, shell: echo "got $WORD", env: {WORD: "${{ steps.make.stdout }}"}}
        """,
        [],
    ),
    "secret-echoed": ('secrets: [TOKEN]\nsteps: [{id: echo, shell: echo "it is $TOKEN"}]', []),
    "text-compared-with-number": (
        """
        steps:
          - {id: count, shell: echo 3}
          - {id: never, when: steps.count.stdout == 3, shell: "true"}
          - {id: always, when: steps.count.stdout != 3, shell: "true"}
        """,
        [],
    ),
    "completed": (f"steps: [{FIRST}]\noutputs: {{code: '${{{{ steps.first.stdout }}}}'}}", []),
    "completed-then-compensated": (f"steps: [{FIRST}]", [["compensate"]]),
}


class Api(BaseHTTPRequestHandler):
    asked = {}  # noqa: RUF012

    def answer(self):
        answers = [int(part) for part in self.path.split("/") if part.isdigit()] or [200]
        turn = self.asked[self.path] = self.asked.get(self.path, -1) + 1
        time.sleep(3 if "slow" in self.path else 0)
        self.send_response_only(answers[min(turn, len(answers) - 1)])
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_POST = do_DELETE = answer  # noqa: N815


def scrubbed(value, key=""):
    host = f"@{os.uname().nodename}"
    if isinstance(value, dict):
        return {name: scrubbed(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item) for item in value]
    if key == "data" and isinstance(value, str):
        return base64.b64encode(base64.b64decode(value).replace(host.encode(), b"@host")).decode()
    if key in ("identity", "stackTrace"):
        return ""
    return value.replace(host, "@host") if isinstance(value, str) else value


async def record(name, client, sagactl, api):
    saga, commands = STORIES[name]
    (FOLDER / f"{name}.yaml").write_text(textwrap.dedent(saga).replace("API", api))
    run_id = json.loads(await sagactl("run", f"{name}.yaml", "--json"))["id"]
    executions = []
    handle = client.get_workflow_handle(f"sagactl-{run_id}")
    for command, *options in [*commands, [None]]:
        if (execution := (await handle.describe()).run_id) not in executions:
            executions.append(execution)
        if command:
            await sagactl(command, run_id, *options)
    recorded = []
    for execution in executions:
        handle = client.get_workflow_handle(handle.id, run_id=execution)
        page = await handle.query("page", 0)
        history = (await handle.fetch_history()).to_json_dict()
        events = [json.loads(line) for line in page["text"].splitlines()]
        recorded.append({"history": history, "events": events})
    text = json.dumps(scrubbed({"id": handle.id, "executions": recorded}))
    Path(__file__).with_name(f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    print(name, [(len(each["events"]), each["events"][-1][2]) for each in recorded], flush=True)


async def main(program, address):
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Api)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    place = {
        "cwd": FOLDER,
        "stdin": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
        "env": {
            "PATH": "/usr/bin:/bin",
            "HOME": str(FOLDER),
            "USER": "operator",
            "TOKEN": "a-token-for-the-record",
            "SAGACTL_TEMPORAL": address,
            "TEMPORAL_TASK_QUEUE": QUEUE,
        },
    }
    turns = asyncio.Semaphore(3)

    async def sagactl(*arguments):
        async with turns:
            process = await asyncio.create_subprocess_exec(
                program, *arguments, stdout=subprocess.PIPE, **place
            )
            return (await process.communicate())[0]

    client = await Client.connect(address)
    worker = await asyncio.create_subprocess_exec(program, "worker", **place)
    api = f"http://127.0.0.1:{server.server_port}"
    try:
        await asyncio.gather(*(record(name, client, sagactl, api) for name in STORIES))
    finally:
        worker.terminate()
        await worker.wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
