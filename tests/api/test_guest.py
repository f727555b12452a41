"""The Python API as a guest in another program. tests/engine/test_contract.py has what it does."""

import asyncio
import gc
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import sagactl
from tests.support.cli import ROOT, wait_until

ECHO = """
inputs: {word: {type: string, default: hi}, price: {type: number, default: 0}}
steps: [{id: say, exec: [echo, '${{ inputs.word }}']}]
outputs: {said: '${{ steps.say.stdout | trim }}', price: '${{ inputs.price }}'}
"""


@pytest.fixture
def run(cli):
    saga = cli.write(ECHO)
    return lambda **inputs: sagactl.run(cli.folder / saga, inputs, journal=cli.journal)


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    page = (ROOT / "docs/reference/api.md").read_text()
    (tmp_path / "deploy.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example, {})
    assert [path.name for path in tmp_path.glob("release-*")] == ["release-1.4"]


def test_the_commands_see_its_runs(cli, run):
    result = run(price=1.1)
    assert result.outputs == {"said": "hi", "price": Decimal("1.1")}
    assert cli("history", result.id, "--json", code=0).json["status"] == "completed"


def test_it_works_from_several_threads_at_once(run):
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda word: run(word=word), "abcd"))
    assert [result.outputs["said"] for result in results] == list("abcd")


def test_it_works_inside_a_running_loop(run):
    async def main():
        return run()

    assert asyncio.run(main()).status == "completed"


def test_it_leaves_signals_the_collector_and_the_environment_alone(cli, run, monkeypatch):
    touched, environ = [], dict(os.environ)
    for module, names in (
        (signal, ["signal", "set_wakeup_fd"]),
        (gc, ["freeze", "set_threshold", "disable"]),
        (os, ["putenv", "unsetenv"]),
    ):
        for name in names:
            monkeypatch.setattr(module, name, lambda *_, name=name: touched.append(name))

    async def main():
        async with sagactl.open_engine(cli.journal) as engine:
            return await engine.start(cli.folder / "saga.yaml")

    loop = asyncio.new_event_loop()  # `asyncio.run` sets a handler of its own.
    assert run().status == loop.run_until_complete(main()).status == "completed"
    loop.close()
    monkeypatch.undo()
    assert (touched, dict(os.environ)) == ([], environ)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({"word": 3}, "input word"), ({"word": {1}}, "as JSON"), ({"wrod": "a"}, "input wrod")],
)
def test_a_bad_input_is_refused_by_name(run, inputs, message):
    with pytest.raises(sagactl.SagactlError, match=message) as refusal:
        run(**inputs)
    assert refusal.value.exit_code == 2


def test_ctrl_c_pauses_the_run_and_reaches_the_caller(cli):
    cli.write("steps: [{id: a, shell: touch started; sleep 60}]")
    program = f"import sagactl; sagactl.run('saga.yaml', journal={str(cli.journal)!r})"
    with subprocess.Popen([sys.executable, "-c", program], cwd=cli.folder, stderr=-1) as process:
        wait_until((cli.folder / "started").exists)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert cli("history", "last", "--json", code=0).json["status"] == "paused"


def test_importing_the_package_loads_nothing_else():
    program = "import sys, sagactl; print([m for m in sys.modules if m.startswith('sagactl.')])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


WAITING_GUEST = """
import asyncio, fcntl, signal, sagactl

async def main():
    async with sagactl.open_engine() as engine:
        holder = open("journal.db-work/write.lock")
        fcntl.flock(holder, fcntl.LOCK_EX)
        signal.signal(signal.SIGTERM, lambda *_: holder.close())
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGTERM))
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        print((await engine.start("saga.yaml")).status)

asyncio.run(main())
"""


def test_a_signal_reaches_the_program_during_a_wait_for_the_journal(cli):
    cli.write(ECHO)
    command = [sys.executable, "-c", WAITING_GUEST]
    done = subprocess.run(command, cwd=cli.folder, env=cli.env, capture_output=True, text=True)
    assert done.stdout == "completed\n", done.stderr
