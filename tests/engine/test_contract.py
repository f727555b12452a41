"""What every engine must do, through the API and through the commands."""

import asyncio
import json
import os
import shlex
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

import sagactl
from tests.engine.hosted.temporal.fleet import Fleet, PatientCli
from tests.support.cli import wait_until

TRIP = """
inputs:
  name: {type: string, default: ada}
  fail: {type: boolean, default: false}
  ask: {type: boolean, default: false}
steps:
  - id: book
    shell: echo "book $NAME" >> effects
    env: {NAME: '${{ inputs.name }}'}
    compensate: {shell: test ! -e jammed && echo cancel >> effects, retry: {attempts: 1}}
  - {id: sure, when: inputs.ask, approval: {prompt: 'Go on?'}}
  - {id: pay, exec: [test, '${{ inputs.fail }}', '=', 'false']}
outputs: {who: '${{ inputs.name }}'}
"""
SLOW = pytest.mark.slow


class Place:
    """Where the runs are kept. Each call of a client's method opens an engine afresh."""

    def __init__(self, cli, fleet, **where):
        self.cli, self.fleet, self.is_temporal, self._where = cli, fleet, bool(fleet), where
        # Keys and locks span a Temporal server, which the tests share.
        self.unique = uuid.uuid4().hex[:8]

    def in_one_client(self, work):
        async def main():
            async with sagactl.open_engine(**self._where) as engine:
                return await work(engine)

        return asyncio.run(main())

    def __getattr__(self, method):
        return lambda *a, **k: self.in_one_client(lambda engine: getattr(engine, method)(*a, **k))

    def saga(self, top=""):
        return self.cli.folder / self.cli.write(f"name: trip-{self.unique}\n{top}\n{TRIP}")

    @property
    def effects(self):
        return self.cli.lines("effects")


@pytest.fixture(
    params=["sqlite", pytest.param("postgres", marks=SLOW), pytest.param("temporal", marks=SLOW)]
)
def place(request, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    fleet = None
    if request.param == "postgres":
        cli = PatientCli(tmp_path, request.getfixturevalue("postgres").new_database())
    else:
        cli = PatientCli(tmp_path)
    if request.param == "temporal":
        fleet = Fleet(cli, request.getfixturevalue("temporal").address)
        for name in ("TEMPORAL_TASK_QUEUE", "TEMPORAL_CONFIG_FILE"):
            monkeypatch.setenv(name, cli.env[name])
        fleet.worker()
    where = {"temporal": fleet.address} if fleet else {"journal": cli.journal}
    yield Place(cli, fleet, **where)
    if fleet:
        fleet.stop()
    cli.stop()


def refusal(call, *arguments, **options):
    with pytest.raises(sagactl.SagactlError) as caught:
        call(*arguments, **options)
    return caught.value.exit_code, str(caught.value)


HANDOVER = """
steps:
  - id: ask
    approval: {inputs: {price: {type: number}}}
  - id: book
    description: Ring the agency if this cannot be cancelled.
    exec: [echo, '${{ steps.ask.inputs.price }}']
    compensate: {shell: test ! -e jammed, retry: {attempts: 1}}
  - {id: pay, exec: ['false']}
escalate: [{id: page, shell: cat >> pages; echo >> pages, stdin: '${{ run | tojson }}'}]
finally: [{id: last, shell: cat >> pages; echo >> pages, stdin: '${{ run | tojson }}'}]
"""


def test_a_colleague_is_told_where_the_run_is_and_what_to_type(place):
    cli = place.cli
    (cli.folder / "jammed").touch()
    waiting = place.start(cli.write(HANDOVER, "handover.yaml"))
    stuck = place.answer(waiting.id, True, inputs={"price": Decimal("80.00")})
    assert stuck.status == "stuck"
    assert "80.00" in cli("logs", stuck.id, code=0).stdout
    assert "book: Ring the agency" in cli("history", stuck.id, code=0).stdout

    page = json.loads(cli.lines("pages")[0])
    assert (page["saga"], page["host"]) == ("handover", os.uname().nodename)
    assert (page["status"], page["in_place"], page["in_doubt"]) == ("stuck", ["book"], [])
    program, *arguments = shlex.split(page["next"])
    assert (program, arguments[0], arguments[-1]) == ("sagactl", "resume", page["journal"])
    (cli.folder / "jammed").unlink()
    password = urlsplit(str(cli.journal)).password or ""
    cli(*arguments, env={"SAGACTL_JOURNAL": "", "SAGACTL_TEMPORAL": "", "PGPASSWORD": password})
    last = json.loads(cli.lines("pages")[1])
    assert (last["status"], last["in_place"]) == ("compensated", [])
    assert last["next"].startswith(f"sagactl logs {stuck.id} --")


def test_a_run_completes_and_can_be_undone_once(place):
    run = place.start(place.saga())
    assert (run.status, run.exit_code, run.outputs) == ("completed", 0, {"who": "ada"})
    assert place.get(run.id) == place.resume(run.id) == run
    assert place.compensate(run.id).status == place.compensate(run.id).status == "compensated"
    assert place.effects == ["book ada", "cancel"]
    assert refusal(place.get, "zzzzzz")[0] == 2


def test_a_key_stands_for_one_run(place):
    saga = place.saga()
    run = place.start(saga, {"fail": True}, key="k")
    assert (run.status, run.exit_code) == ("compensated", 3)
    assert place.start(saga, {"fail": True}, key="k") == run
    assert place.start(saga, {"fail": True}, key="k", detach=True) == run
    code, message = refusal(place.start, saga, key="k")
    assert code == 2
    assert f"belongs to run {run.id}, which had other inputs" in message
    assert place.effects == ["book ada", "cancel"]


def test_a_waiting_run_keeps_its_lock_until_it_is_answered_or_abandoned(place):
    saga = place.saga(f"lock: {place.unique}")
    run = place.start(saga, {"ask": True})
    assert (run.status, run.exit_code) == ("waiting", 5)
    assert place.start(saga, {"ask": True}).id == run.id
    code, message = refusal(place.start, saga, {"name": "bob"})
    assert code == 6
    assert f"is held by run {run.id}" in message
    assert place.answer(run.id, True).status == "completed"
    assert refusal(place.answer, run.id, True)[0] == 2

    second = place.start(saga, {"ask": True}, wait_lock_s=60)
    assert place.abandon(second.id, note="no longer wanted").status == "abandoned"
    assert "already abandoned" in refusal(place.abandon, second.id, note="again")[1]
    assert place.start(saga, {"name": "bob"}, wait_lock_s=60).status == "completed"
    assert place.effects == ["book ada", "book ada", "book bob"]


def test_a_stuck_run_is_freed_by_a_persons_word(place):
    (place.cli.folder / "jammed").touch()
    run = place.start(place.saga(), {"fail": True})
    assert (run.status, run.exit_code, run.steps[0].effect) == ("stuck", 4, "applied")
    assert "cannot resolve" in refusal(place.resolve, run.id, "pay", "undone", note="x")[1]
    ended = place.resolve(run.id, "book", "undone", note="by phone")
    assert (ended.status, ended.exit_code) == ("compensated", 3)
    assert place.effects == ["book ada"]


@SLOW
def test_a_repair_that_ends_a_rollback_that_was_asked_for_exits_as_compensate_does(place):
    cli, saga = place.cli, place.saga()
    runs = [place.start(saga, key=f"{place.unique}{number}").id for number in range(3)]
    assert place.compensate(runs[0]).exit_code == 0
    (cli.folder / "jammed").touch()
    assert [place.compensate(run).exit_code for run in runs[1:]] == [4, 4]
    assert place.resolve(runs[1], "book", "undone", note="by phone").exit_code == 0
    cli("resolve", runs[2], "book", "--undone", "--note", "by phone", code=0)
    # Whoever asks for the job itself must not take its undoing for success.
    assert place.start(saga, key=f"{place.unique}2").exit_code == 3


def test_a_detached_run_is_left_to_a_worker(place):
    run = place.start(place.saga(), detach=True)
    assert run.status == "queued"
    if not place.is_temporal:
        place.cli("resume", "--due", code=0)
    assert place.wait(run.id).status == "completed"


@pytest.mark.slow
def test_a_batch_runs_each_row_once_and_can_be_searched_and_exported(place, tmp_path):
    cli, saga = place.cli, place.saga("key: ${{ inputs.name }}")
    rows = cli.write("name,fail\nada,false\nbob,true\n", "rows.csv")
    for _ in range(2):
        printed = cli("run", saga, "--batch", rows, "--json", code=3).stdout.splitlines()
        runs = {run["inputs"]["name"]: run for run in map(json.loads, printed)}
        assert [(runs[name]["line"], runs[name]["status"]) for name in ("ada", "bob")] == [
            (2, "completed"),
            (3, "compensated"),
        ]
    assert sorted(place.effects) == ["book ada", "book bob", "cancel"]
    ada, bob = runs["ada"]["id"], runs["bob"]["id"]

    # Temporal's lists trail a little behind its workflows.
    wait_until(lambda: len(place.history(status=["completed", "compensated"])) == 2, timeout=60)
    assert [run.id for run in place.history(status="compensated")] == [bob]
    pasted = (["--find", text] for text in ("bob", "PAY: ", "fail=true", bob[:6]))
    for options in (["-i", "name=bob"], ["--step", "pay=failed", "--until", "2999-01-01"], *pasted):
        assert [run["id"] for run in cli("history", "--json", *options, code=0).json] == [bob]

    cli("export", "-o", "runs.jsonl", code=0)
    elsewhere = ["--journal", tmp_path / "elsewhere.db"]
    assert "2 added" in cli("import", "runs.jsonl", *elsewhere, code=0).stdout
    cli("compensate", ada, *elsewhere, code=0)
    assert place.effects.count("cancel") == 2


@pytest.mark.slow
def test_a_rerun_takes_over_the_key_and_both_runs_show_the_link(place, tmp_path):
    cli, saga = place.cli, place.saga()
    old = place.start(saga, {"name": "bob", "fail": True}, key="k")
    assert "@" in old.started_by
    again = cli("run", saga, "-i", "name=bob", "-i", "fail=true", "--key", "k", "--json", code=3)
    assert f"sagactl rerun {old.id}" in again.json["next"]

    second = place.rerun(old.id)
    assert (second.status, second.rerun_of) == ("compensated", old.id)
    assert f"already been rerun, as {second.id}" in refusal(place.rerun, old.id)[1]
    third = place.rerun(second.id, {"fail": False})
    assert (third.status, third.outputs) == ("completed", {"who": "bob"})
    assert place.start(saga, {"name": "bob"}, key="k").id == third.id
    assert "which is completed" in refusal(place.rerun, third.id)[1]
    assert place.effects == ["book bob", "cancel", "book bob", "cancel", "book bob"]

    elsewhere = ["--journal", tmp_path / "elsewhere.db"]
    cli("export", second.id, third.id, old.id, "-o", "runs.jsonl", code=0)
    cli("import", "runs.jsonl", *elsewhere, code=0)
    for where in ([], elsewhere):
        shown = cli("history", second.id, "--json", *where, code=0).json
        assert (shown["rerun_of"], shown["rerun_as"], shown["key"]) == (old.id, third.id, "k")
        assert shown["started_by"] == second.started_by
    there = cli("run", saga, "-i", "name=bob", "--key", "k", "--json", *elsewhere, code=0)
    assert there.json["id"] == third.id


@pytest.mark.slow
def test_a_completed_run_is_not_undone_while_its_rerun_stands(place):
    old = place.start(place.saga(), {})
    new = place.rerun(old.id)
    assert f"rerun as {new.id}" in place.cli("compensate", old.id, code=2).stderr
    assert place.effects == ["book ada", "book ada"]
    for run in (new, old):
        place.cli("compensate", run.id, code=0)


def test_reruns_that_race_start_one_run(place):
    old = place.start(place.saga(), {"fail": True}, key="k")
    racers = [place.cli.start("rerun", old.id, "-i", "fail=false") for _ in range(3)]
    assert sorted(place.cli.finish(racer).returncode for racer in racers) == [0, 2, 2]
    assert place.effects == ["book ada", "cancel", "book ada"]


def test_only_a_finished_run_is_rerun(place):
    run = place.start(place.saga(), {"ask": True}, key="k")
    assert f"sagactl resume {run.id}" in place.cli("rerun", run.id, code=2).stderr
    place.abandon(run.id, note="stale")
    if place.is_temporal:
        assert "another key needs a journal" in refusal(place.rerun, run.id, key="other")[1]
    assert place.rerun(run.id, {"ask": False}).status == "completed"


def test_a_choice_of_steps_lasts_as_long_as_the_run(place):
    run = place.start(place.saga(), {"ask": True, "fail": True}, skip=["book"])
    assert run.status == "waiting"
    run = place.answer(run.id, True)
    assert (run.status, run.steps[0].status, place.effects) == ("compensated", "skipped", [])
    run = place.rerun(run.id, {"ask": False})
    assert place.effects == []
    assert place.rerun(run.id, {"fail": False}, all_steps=True).status == "completed"
    assert place.effects == ["book ada"]


def test_starts_with_one_key_join_one_run(place):
    saga = place.cli.write(
        "{inputs: {amount: {type: number}}, steps: [{id: a, shell: echo a >> effects; sleep 0.2}]}",
        f"pay-{place.unique}.yaml",
    )

    async def together(engine):
        amounts = 20, 20.0, Decimal("20.00"), 20
        return await asyncio.gather(*(engine.start(saga, {"amount": n}, key="k") for n in amounts))

    runs = place.in_one_client(together)
    assert {(run.id, run.status) for run in runs} == {(runs[0].id, "completed")}
    assert place.effects == ["a"]
    assert place.get_by_key(saga.stem, "k") == runs[0]
    with pytest.raises(sagactl.KeyConflictError):
        place.start(saga, {"amount": 20.5}, key="k")
    with pytest.raises(sagactl.NoSuchRunError):
        place.get_by_key(saga.stem, "other")


def test_only_a_whole_id_and_a_true_answer_change_a_run(place):
    run = place.start(place.saga(), {"ask": True})
    for answer in ("no", 1, None):
        with pytest.raises(TypeError, match="True or False"):
            place.answer(run.id, answer)
    for name in (run.id[:2], run.id[:-1], "last", "0" * 12):
        for method, arguments, options in (
            ("answer", [True], {}),
            ("resolve", ["book", "done"], {"note": "x"}),
            ("abandon", [], {"note": "x"}),
            *((method, [], {}) for method in ("resume", "compensate", "rerun")),
        ):
            with pytest.raises(sagactl.NoSuchRunError):
                getattr(place, method)(name, *arguments, **options)
    assert (place.get(run.id).status, place.effects) == ("waiting", ["book ada"])


def test_a_program_carries_on_what_it_has_queued_or_answered(place):
    saga = place.saga()

    async def serve(engine):
        asking = await engine.start(saga, {"ask": True})
        if place.fleet:
            place.fleet.workers[0].stop()
        queued = await engine.start(saga, {"name": "bob"}, detach=True)
        answered = await engine.answer(asking.id, False, by="ada@shop", detach=True)
        assert (queued.status, answered.status) == ("queued", "waiting")
        if not place.is_temporal:
            with pytest.raises(sagactl.RefusedError, match="ada@shop has already answered"):
                await engine.answer(asking.id, True)
        worker = asyncio.create_task(engine.serve())
        ended = await asyncio.gather(engine.wait(queued.id), engine.wait(asking.id))
        worker.cancel()
        await asyncio.wait([worker])
        return ended

    completed, rejected = place.in_one_client(serve)
    assert (completed.status, rejected.status) == ("completed", "compensated")
    assert (rejected.failed_step, rejected.step("sure").result["by"]) == ("sure", "ada@shop")
    assert sorted(place.effects) == ["book ada", "book bob", "cancel"]


@SLOW
def test_history_has_filters_and_pages(place):
    saga, began = place.saga(), datetime.now(UTC)
    ids = [place.start(saga, {"name": f"n{n}", "fail": n == 1}).id for n in range(5)][::-1]

    def found(**filters):
        return [run.id for run in place.history(**filters)]

    wait_until(lambda: found(status=["completed", "compensated"]) == ids, timeout=60)
    assert [found(limit=2, before=last) for last in (None, ids[1], ids[3], ids[4])] == [
        *(ids[:2], ids[2:4], ids[4:], [])
    ]
    assert found(status="completed", before=ids[2]) == [ids[4]]
    for filters in ({"inputs": {"fail": True}}, {"find": "n1"}, {"step": "pay=failed"}):
        assert found(**filters) == [ids[3]]
    assert (found(since=began), found(until=began)) == (ids, [])
