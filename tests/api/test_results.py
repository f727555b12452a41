"""What a result says, held against the commands and the core."""

import asyncio
import dataclasses
from datetime import UTC, datetime
from typing import get_args

import pytest

import sagactl
from sagactl.api import results
from sagactl.core import notices, transitions
from sagactl.journal.reader import refuse_other_inputs
from sagactl.journal.records import RunRecord
from sagactl.reports.headings import HEADINGS
from tests.support.server import drop

CHECKOUT = """
inputs: {api: {type: string}, amount: {type: number}}
secrets: [TOKEN]
steps:
  - {id: login, http: {method: GET, url: '${{ inputs.api }}/login'}, sensitive: true}
  - id: charge
    http: {url: '${{ inputs.api }}/charge', json: {token: '${{ secrets.TOKEN }}'}}
    compensate: {http: {method: DELETE, url: '${{ inputs.api }}/charge/${{ step.key }}'}}
  - id: seat
    http: {method: POST, url: '${{ inputs.api }}/seat'}
    probe: {http: {method: GET, url: '${{ inputs.api }}/seat'}, refused: [404]}
    compensate: none
  - id: parts
    foreach: [a]
    on_failure: undo
    steps: [{id: wrap, http: {method: POST, url: '${{ inputs.api }}/wrap'}}]
  - {id: sure, approval: {prompt: 'Ship it?', timeout: 1h}}
  - {id: ship, http: {method: POST, url: '${{ inputs.api }}/ship'}, compensate: none}
"""
TOKEN, SESSION = "hunter2-Zq81-secret", "session-8d1f07c2aa"


def test_the_types_name_all_that_the_core_has():
    assert set(get_args(sagactl.RunStatus)) == set(transitions.RunStatus)
    assert set(get_args(sagactl.StepStatus)) == {*transitions.Status, "waiting"}
    assert set(get_args(sagactl.Verdict)) == set(notices.Verdict)
    assert [field.name for field in dataclasses.fields(sagactl.Effects)] == list(HEADINGS)
    exported = {name for name, it in vars(sagactl.api).items() if not isinstance(it, type(results))}
    assert {name for name in exported if name[0] != "_"} == set(sagactl.__all__)


def test_it_says_what_history_does_and_no_secret(cli, server, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    server.on("GET /login", (200, {"session": SESSION}))
    server.on("POST /charge", drop, (201, {"id": "ch_1", "echo": TOKEN, "for": SESSION}))
    server.on("POST /seat", drop)
    server.on("GET /seat", (200, {"seat": "12A"}))
    server.on("POST /wrap", 400)
    server.on("POST /ship", (422, {"why": "no such street"}))
    began, saga = datetime.now(UTC), cli.write(CHECKOUT)

    async def main():
        async with sagactl.open_engine(cli.journal) as engine:
            run = await engine.start(saga, {"api": server.url, "amount": 20}, key="o1")
            assert await engine.get(run.id) == run
            said = cli("history", run.id, "--json", code=0).json
            return run, said, await engine.events(run.id), await engine.answer(run.id, True)

    run, said, events, ended = asyncio.run(main())
    assert (run.status, run.key, run.inputs) == ("waiting", "o1", said["inputs"])
    assert dataclasses.asdict(run.effects) == said["effects"]
    assert run.effects.repeated == ["charge"]
    assert run.step("charge").json == {"id": "ch_1", "echo": "***", "for": "***"}
    assert run.step("seat").json == {"seat": "12A"}
    assert [(part.id, part.item, part.step) for part in run.rolled_back] == [
        ("parts[0]", "a", "parts[0].wrap")
    ]
    [question] = run.approvals
    assert (question.step, question.prompt, question.expired) == ("sure", "Ship it?", False)
    assert began <= run.created_at <= run.step("charge").started_at <= run.updated_at
    assert run.updated_at < question.until
    assert [(e.seq, e.type, e.step) for e in events] == [
        (e["seq"], e["type"], e["step"]) for e in said["events"]
    ]
    known = {field.name for field in dataclasses.fields(run)}
    assert set(said) - known == {"events"}
    assert run.next[0].endswith(f"--journal {cli.journal}")

    assert (run.failed_step, ended.failed_step) == (None, "ship")
    assert ended.step("ship").result["status"] == 422
    assert ended.step("sure").result["approved"] is True
    everything = str([dataclasses.asdict(each) for each in (run, ended, *events)])
    assert TOKEN not in everything and SESSION not in everything


def test_long_replies_are_whole_up_to_a_limit(cli, server, monkeypatch):
    monkeypatch.setattr(results, "_MOST_TEXT_CHARS", 15_000)
    server.default = 200, "x" * 10_000
    saga = cli.write(f"steps: [{{id: a, foreach: range(3), http: {{url: '{server.url}'}}}}]")
    run = sagactl.run(saga, journal=cli.journal)
    texts = [run.step(f"a[{n}]").result["text"] for n in range(3)]
    assert texts == ["x" * 10_000, "x" * 10_000, None]


def test_a_digest_that_an_earlier_release_stored_still_matches():
    def record(inputs):
        return RunRecord(0, "new", "pay", 0, inputs, "", 0, 0, key="k")

    # As 0.2.0 made it: of the text {"amount": 20.0}.
    stored = "a24c7ac59d6a9c1d58975f3ed208c3a0"
    refuse_other_inputs(record('{"amount":20.00}'), "old", stored)
    with pytest.raises(sagactl.KeyConflictError):
        refuse_other_inputs(record('{"amount":20.5}'), "old", stored)
