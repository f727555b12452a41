import sqlite3
from contextlib import closing
from subprocess import TimeoutExpired

import pytest
import yaml

from tests.support.cli import wait_until
from tests.support.processes import read_until
from tests.support.terminal import Terminal

ASKING = """
    steps:
      - id: ready
        approval:
          prompt: Ship it?
          inputs:
            ticket: {type: string, pattern: "^OPS-", description: The change ticket}
            price: {type: number, default: 1.10}
      - id: ship
        exec: [sh, -c, 'echo "$0 $1" >> log', "${{ steps.ready.inputs.ticket }}",
               "${{ steps.ready.inputs.price }}"]
        compensate: none
"""


@pytest.mark.slow
def test_an_answer_that_does_not_fit_is_refused_and_one_that_does_arrives_exactly(cli):
    run = cli.run(ASKING, code=5).json
    assert run["next"][0] == f"sagactl approve {run['id']} -i ticket=VALUE"
    for pairs, fault in {
        (): "input ticket: it is required; add -i ticket=VALUE",
        ("-i", "ticket=VALUE"): "in place of VALUE",
        ("-i", "ticket=41"): "^OPS-",
        ("-i", "tikcet=OPS-1"): "step ready has no such input; did you mean 'ticket'?",
    }.items():
        assert fault in cli("approve", "last", *pairs, code=2).stderr
    cli("approve", "last", "-i", "ticket=OPS-1; $(x)", "-i", "price=80.00", code=0)
    assert cli.lines("log") == ["OPS-1; $(x) 80.00"]
    assert '"price": 80.00' in cli("history", "last", code=0).stdout


@pytest.mark.slow
def test_a_terminal_asks_for_each_input_until_it_fits(cli):
    terminal = Terminal(cli, "run", cli.write(ASKING))
    for question, answer in [
        ("yes, no or later", "y"),
        (r"ticket \(string; pattern .*\): The change ticket", "41"),
        (r"\^OPS-", "OPS-41"),
        (r"price \(number; default 1.10\)", ""),
    ]:
        terminal.wait_for(question)
        terminal.type(answer + "\n")
    terminal.finish(0)
    assert cli.lines("log") == ["OPS-41 1.10"]


@pytest.mark.slow
def test_a_participant_may_call_back_before_the_run_waits_for_it(cli):
    slow = "- {id: order, shell: 'touch ordered; until [ -e go ]; do sleep 0.05; done'}\n      "
    runner = cli.start("run", cli.write(ASKING.replace("- id: ready", slow + "- id: ready")))
    wait_until((cli.folder / "ordered").exists)
    cli("approve", "last", "ship", code=2)
    cli.write("ticket: OPS-7\nprice: 0.00005", "answer.yaml")
    caller = cli.start("approve", "last", "ready", "--inputs", "answer.yaml")
    with pytest.raises(TimeoutExpired):
        caller.wait(1.5)
    (cli.folder / "go").touch()
    cli.finish(caller, 0)
    cli.finish(runner)
    assert cli.lines("log") == ["OPS-7 0.00005"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "status"), [("--detach", "queued"), ("--max-wait=0", "waiting")]
)
def test_a_participant_may_call_back_while_the_run_waits_for_a_worker(cli, option, status):
    nap = "- {id: nap, sleep: 1s}\n      "
    cli.run(ASKING.replace("- id: ready", nap + "- id: ready"), option)
    assert f"it is {status}" in cli("approve", "last", "ship", code=2).stderr
    caller = cli.start("approve", "last", "ready", "-i", "ticket=OPS-7")
    read_until(caller, f"is {status}; waiting for a worker")
    cli.start("worker")
    cli.finish(caller, 0)
    assert wait_until(lambda: cli.lines("log")) == ["OPS-7 1.10"]


@pytest.mark.slow
def test_an_answer_waits_for_neither_a_long_sleep_nor_another_answer(cli):
    for first in ("{id: nap, sleep: 1h}", "{id: other, approval: {prompt: Well}}"):
        cli.run(ASKING.replace("- id: ready", f"- {first}\n      - id: ready"), code=5)
        assert "no approval ready" in cli("reject", "last", "ready", code=2).stderr


def test_mistakes_in_an_approvals_inputs_are_found_before_the_run(cli):
    text = ASKING.replace("inputs.ticket", "inputs.tikcet").replace("1.10", "cheap, env: PRICE")
    said = cli("validate", cli.write(text.replace("type: string", "type: strng")), code=2).output
    assert "asks for no input 'tikcet'; did you mean 'ticket'?" in said
    assert "the default does not fit" in said
    assert "not from a variable" in said
    assert "did you mean 'string'?" in said


@pytest.mark.slow
def test_a_drill_answers_with_an_example_and_asks_for_one_if_there_is_none(cli):
    drill = "drill", "saga.yaml", "--verify", "true", "--yes"
    cli.write(ASKING)
    assert "input 'ticket' needs `examples" in cli(*drill, code=2).stderr
    assert "asks for ticket, price: Ship it?" in cli("plan", "saga.yaml", code=0).stdout
    cli.write(ASKING.replace("description:", "examples: [OPS-0], description:"))
    cli(*drill, code=0)
    assert set(cli.lines("log")) == {"OPS-0 1.10"}


@pytest.mark.slow
def test_a_secret_in_an_answer_to_a_live_run_is_never_stored(cli):
    cli.env["TICKET"] = "OPS-very-secret"
    busy = "{id: busy, shell: 'until [ -e log ]; do sleep 0.05; done', compensate: none}"
    saga = yaml.safe_load(ASKING)
    both = [yaml.safe_load(busy), {"id": "shipping", "steps": saga["steps"]}]
    saga = {"name": "live", "secrets": ["TICKET"], "steps": [{"id": "both", "parallel": both}]}
    runner = cli.start("run", cli.write(yaml.safe_dump(saga)))
    wait_until(lambda: "Ship it?" in cli("history", "last").stdout)
    # An open reader keeps the log from being reset, so all that was ever written stays in it.
    with closing(sqlite3.connect(cli.folder / "journal.db")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM runs").fetchall()
        cli("approve", "last", "-i", "ticket=OPS-very-secret", "--note", "for OPS-very-secret")
        cli.finish(runner, 0)
        assert b"very-secret" not in (cli.folder / "journal.db-wal").read_bytes()
    assert cli.lines("log") == ["OPS-very-secret 1.1"]
