"""The engine is broken on purpose, to show that the checkers would notice."""

import pytest

from sagactl.core import action_rules, block_rules, machine
from sagactl.core.calls import Effect
from sagactl.core.events import EventType as E
from sagactl.core.identity import Identity
from sagactl.core.ledger import Ledger
from sagactl.core.state import RunState
from sagactl.core.transitions import Status
from tests.core.documents import FILE, NEVER, bare, command, saga, step
from tests.simulation import simulation
from tests.simulation.outline import Saga
from tests.simulation.world import ViolationError

CHAIN = saga(step("a"), step("b"), step("c"))


def caught(document, whims=()):
    """The promise that the first failing schedule of up to two faults breaks."""
    with pytest.raises(ViolationError) as violation:
        list(simulation.explore(Saga({FILE: document}), 2, whims))
    return str(violation.value).partition(":")[0]


@pytest.fixture
def after(monkeypatch):
    """Has `meddle` called with the arguments of a function, each time that it has run."""

    def patch(owner, name, meddle):
        original = getattr(owner, name)

        def patched(*arguments, **keywords):
            result = original(*arguments, **keywords)
            meddle(*arguments)
            return result

        monkeypatch.setattr(owner, name, patched)

    return patch


@pytest.fixture
def after_event(after):
    """Has `meddle(state, step)` called as each event of a type is applied, live or in a replay."""

    def patch(type, meddle):
        def on_event(state, event):
            if event.type is type:
                meddle(state, state.steps.get(event.step))

        after(RunState, "apply", on_event)

    return patch


def forget_effect(state, step):
    state.set_effect(step, Effect.NONE)


def test_compensating_only_completed_steps_is_caught(after_event):
    after_event(E.STEP_FAILED, forget_effect)
    assert caught(saga(step("a"))) == "compensated with an effect in place"


def test_a_later_failure_clearing_a_doubt_is_caught(after_event):
    after_event(E.ATTEMPT_FAILED, forget_effect)
    assert caught(saga(step("a"))) == "compensated with an effect in place"


def test_launching_before_the_commit_is_caught(monkeypatch):
    async def hasty(machine, host, news):
        for item in news:
            machine.receive(item, host.now())
        events, calls = machine.decide(host.now())
        for call in calls:
            host.launch(call)
        await host.commit(events)

    monkeypatch.setattr(simulation, "drive", hasty)
    assert caught(CHAIN) == "launched before its start was durable"


def test_unwinding_in_forward_order_is_caught(after_event):
    after_event(E.RUN_COMPENSATING, lambda state, _: state.root.children.reverse())
    assert caught(CHAIN) == "undone out of order"


def test_unwinding_past_a_stuck_step_is_caught(after_event):
    after_event(E.STEP_STUCK, lambda _, step: setattr(step.parent, "held", False))
    assert caught(CHAIN) == "undone out of order"


def test_ignoring_a_pivot_is_caught(after):
    after(RunState, "apply", lambda state, _: state.pivots.clear())
    assert caught(saga(step("a"), bare("b", pivot=True), bare("c"))) == "undone past a pivot"


def test_compensating_past_a_pivot_without_force_is_caught(monkeypatch):
    monkeypatch.setattr(machine, "objection_to", lambda state, request: None)
    assert caught(saga(step("a"), bare("b", pivot=True)), ["compensate"]) == "undone past a pivot"


def test_compensating_a_skipped_step_is_caught(after_event):
    def owe(state, step):
        step.status = Status.COMPLETED
        state.set_effect(step, Effect.APPLIED)

    after_event(E.STEP_SKIPPED, owe)
    assert caught(saga(step("a", when=NEVER), step("b"))) == "a skipped step was compensated"


def test_compensating_a_refused_step_is_caught(after_event):
    after_event(E.STEP_FAILED, lambda state, step: state.set_effect(step, Effect.IN_DOUBT))
    assert caught(CHAIN) == "a step that did nothing was compensated"


def test_a_new_key_for_each_attempt_is_caught(monkeypatch):
    keys = map(str, range(10**6))
    monkeypatch.setattr(Identity, "key", lambda *_: next(keys))
    assert caught(saga(bare("a"))) == "an effect was doubled"


def test_repeating_a_command_in_doubt_without_consent_is_caught(after_event):
    after_event(E.ATTEMPT_IN_DOUBT, lambda _, step: setattr(step.track, "may_repeat", True))
    assert caught(saga(bare("a", command))) == "an effect was doubled"


def test_taking_a_failure_for_a_success_is_caught(monkeypatch):
    succeed = action_rules._succeed
    monkeypatch.setattr(action_rules, "_give_up", lambda *arguments: succeed(*arguments[:3]))
    assert caught(saga(bare("a"))) == "an effect is lost"


def test_going_forward_after_a_request_to_compensate_is_caught(monkeypatch):
    monkeypatch.setattr(Ledger, "halted", False)
    assert caught(CHAIN, ["compensate"]) == "went forward after turning back"


def test_a_change_of_state_with_no_event_is_caught(after):
    after(block_rules, "_begin", lambda _, step: setattr(step, "tolerated", True))
    assert caught(CHAIN) == "the replayed state differs from the live one"


def test_forgetting_the_attempts_of_a_dead_process_is_caught(monkeypatch):
    monkeypatch.setattr(action_rules, "adopt", lambda ledger, step: None)
    assert caught(CHAIN) == "the run waits for nothing"


def test_getting_stuck_in_silence_is_caught(monkeypatch):
    def silent(machine, type, **data):
        machine._ledger.record(type, **data)

    monkeypatch.setattr(machine.Machine, "_call_for_help", silent)
    assert caught(CHAIN | {"escalate": [bare("z")]}) == "in trouble with no escalation"


def test_an_alert_whose_failure_hides_that_of_the_run_is_caught(after_event):
    after_event(E.STEP_FAILED, lambda state, step: setattr(state, "error", f"{step.path}: no"))
    document = saga(bare("a", on_failure="pause"), escalate=[bare("z")])
    assert caught(document) == "an alert hid the run's own failure"


def test_a_resume_that_retries_nothing_is_caught(monkeypatch):
    monkeypatch.setattr(RunState, "_reopen", lambda state, retry: None)
    assert caught(saga(step("a", on_failure="pause"))) == "the run cannot be brought to an end"
