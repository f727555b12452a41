"""On bpmn-engine, a process makes the calls that the machine makes, and ends as it does."""

import os
import re

import pytest

from sagactl.compile.bpmn.process import document
from sagactl.compile.lowering import lower
from tests.compile.bpmn.sagas import SAMPLES, definition_of, random_saga, result_of, sample
from tests.compile.bpmn.workers import Case, Story, on_engine, on_machine
from tests.core import documents as d

pytestmark = pytest.mark.slow
SEEDS = int(os.environ.get("SAGACTL_TEST_BPMN_SEEDS", 8))


def faults_for(definition, inputs):
    """None; each step refused and in doubt; and then each undo given up."""
    calls = on_machine(Case(definition, inputs, result_of, {})).calls
    nodes = {node.path: node.step for node in lower(definition.plan).walk()}
    yield {}
    undos = {}
    for call in calls:
        step = nodes[pattern_of(call)]
        if step.action and step.action.poll:
            continue  # A worker goes on polling.
        for fault in ("refused", "in doubt" if step.action else step.timeout_s and "late"):
            if fault:
                yield {call: fault}
                made = on_machine(Case(definition, inputs, result_of, {call: fault})).calls
                undos |= {undo: {call: fault} for undo in made if undo.startswith("undo")}
        if step.compensations:
            yield {call: "halfway"}
    for undo, faults in undos.items():
        yield faults | {undo: "refused"}


def pattern_of(call):
    return re.sub(r"\[\d+]", "[]", call.split()[-1])


def compare(tools, definition, inputs, every_fault):
    xml = document(definition)
    blocks = [node for node in lower(definition.plan).walk() if node.is_concurrent]
    beside = {inner.path for node in blocks for flow in node.flows for inner in flow.walk()}
    for faults in every_fault:
        case = Case(definition, inputs, result_of, faults)
        expected, actual = on_machine(case), on_engine(tools, xml, case)
        if not beside:
            assert actual[:3] == expected[:3], faults
            continue
        # How far the other branches got when one failed is a race, which may decide the rest too.
        for story in (actual, on_engine(tools, xml, case, seed=len(faults))):
            check_nothing_is_lost(definition, story, faults)
            if set(story.calls) == set(expected.calls):
                assert in_order(story, beside) == in_order(expected, beside), faults
            else:
                assert set(map(pattern_of, expected.failed)) & beside, faults


def in_order(story, beside):
    """Each call beside others stands for any of them."""
    calls = ["*" if pattern_of(call) in beside else call for call in story.calls]
    return Story(story.status, calls, story.owed)


def check_nothing_is_lost(definition, story, faults):
    steps = {node.path: node.step for node in lower(definition.plan).walk()}
    acted = [c for c in story.calls if not c.startswith("undo") and faults.get(c) != "refused"]
    acted = [call for call in acted if steps[pattern_of(call)].action]
    undos = [call for call in story.calls if call.startswith("undo")]
    undone = {call.split()[-1] for call in undos}
    assert len(set(story.calls)) == len(story.calls)
    assert undone <= set(acted)
    assert story.owed >= {c for c in acted if steps[pattern_of(c)].compensations} - undone
    assert story.owed >= {call.split()[-1] for call in undos if call in faults}
    assert not (story.status == "compensated" and story.owed)
    assert not (undos and any(steps[pattern_of(call)].pivot for call in acted))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs_as_on_a_journal(tools, name):
    definition, inputs = sample(name)
    compare(tools, definition, inputs, faults_for(definition, inputs))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_saga_runs_as_on_a_journal(tools, seed):
    definition, inputs = random_saga(seed)
    compare(tools, definition, inputs, faults_for(definition, inputs))


def run(tools, *steps, faults):
    definition = definition_of(d.saga(*steps))
    return on_engine(tools, document(definition), Case(definition, d.INPUTS, result_of, faults))


def test_a_step_in_doubt_is_undone_and_a_refused_one_is_not(tools):
    steps = d.step("a"), d.step("b"), d.step("c")
    undone = Story("compensated", ["a", "b", "undo b", "undo a"], set())
    assert run(tools, *steps, faults={"b": "in doubt"}) == undone
    assert run(tools, *steps, faults={"b": "refused"}).calls == ["a", "b", "undo a"]


def test_a_stuck_undo_that_is_stepped_over_still_ends_as_stuck(tools):
    steps = d.step("a"), d.step("b", on_stuck="continue"), d.bare("c")
    story = run(tools, *steps, faults={"c": "refused", "undo b": "refused"})
    assert story == Story("stuck", ["a", "b", "c", "undo b", "undo a"], {"b"})


def test_a_post_in_doubt_is_not_undone_by_name_unasked(tools):
    post = {"id": "b", "http": {"url": "http://service/things", "json": {"name": "x"}}}
    post["compensate"] = {"http": {"method": "DELETE", "url": "http://service/things/x"}}
    story = run(tools, d.step("a"), post, faults={"b": "in doubt"})
    assert story == Story("paused", ["a", "b"], {"a", "b"})


def test_a_failure_lets_the_calls_beside_it_end_and_starts_no_more(tools):
    group = {"id": "group", "steps": [d.step("b"), d.step("never")]}
    story = run(tools, {"id": "all", "parallel": [d.step("a"), group]}, faults={"a": "refused"})
    assert story == Story("compensated", ["a", "b", "undo b"], set())


def test_a_loop_keeps_to_its_concurrency_and_gives_each_item_a_key(tools):
    xml = document(definition_of(d.saga(d.step("a", foreach=list("vwxyz"), concurrency=2))))
    news, waiting, steps = tools(start=xml, variables={}), [], []
    while waiting := waiting + news["created"]:
        assert len(waiting) <= 2 and (steps or len(waiting) == 2)
        job = waiting.pop()
        steps.append(job["variables"]["step"])
        news = tools(key=job["key"], variables={})
    assert news["end"] == "completed"
    items = {step["path"]: step["loops"][0]["item"] for step in steps}
    assert items == {f"a[{index}]": item for index, item in enumerate("vwxyz")}
    assert len({step["key"] for step in steps}) == 5
    assert all(re.fullmatch(r"[-\w.]+", step["key"]) for step in steps)


def test_a_failure_that_says_nothing_is_a_doubt(tools):
    xml = document(definition_of(d.saga(d.step("a"))))
    [job] = tools(start=xml, variables={})["created"]
    [undo] = tools(key=job["key"], error="SAGA_FAILED")["created"]
    forward, back = job["variables"]["step"], undo["variables"]["step"]
    assert undo["type"] == "main:a:undo"
    assert forward["call_key"] == forward["key"] == back["key"] != back["call_key"]


def test_a_condition_that_is_no_boolean_raises_an_incident(tools):
    xml = document(definition_of(d.saga(d.step("a", when=d.ALWAYS))))
    [job] = tools(start=xml, variables={})["created"]
    assert "assertion" in tools(key=job["key"], variables={"value": "no"})["incident"]


def test_only_the_reference_of_a_sensitive_result_is_kept(tools):
    xml = document(definition_of(d.saga(d.bare("a", sensitive=True))))
    [job] = tools(start=xml, variables={})["created"]
    news = tools(key=job["key"], variables={"result": {"reference": "r", "text": "hunter2"}})
    assert news["variables"]["steps"]["a"]["result"] == {"reference": "r"}
