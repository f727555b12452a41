"""The engine is broken on purpose, to show that the checkers would notice."""

import pytest

from sagactl.actions.http import outcomes as http_outcomes
from sagactl.core import effects, machine, step_changes
from sagactl.core.events import EventType as E
from sagactl.core.identity import Identity
from sagactl.core.outcomes import MEANINGS, Effect, Ending, Owner
from sagactl.core.rules import action as action_rules
from sagactl.core.rules import block as block_rules
from sagactl.core.rules import consent, units
from sagactl.core.rules import probe as probe_rules
from sagactl.core.rules import repair as repair_rules
from sagactl.core.rules.decisions import Decisions
from sagactl.core.rules.turns import Turns
from sagactl.core.state import RunState
from sagactl.core.steps import StepState
from sagactl.core.transitions import Status
from sagactl.reports import report
from sagactl.reports.summary import Summary
from sagactl.spec import compiler, undoing
from tests.core.documents import FILE, NEVER, bare, command, saga, step
from tests.simulation import host, simulation
from tests.simulation import ordinary_steps as o
from tests.simulation.expectations import Saga
from tests.simulation.violations import ViolationError

CHAIN = saga(step("a"), step("b"), step("c"))


def caught(document, whims=(), most_faults=2):
    """The promise that the first failing schedule breaks."""
    with pytest.raises(ViolationError) as violation:
        list(simulation.explore(Saga({FILE: document}), most_faults, whims))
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
    async def hasty(machine, host, notices):
        for item in notices:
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
    after_event(E.STEP_STUCK, lambda _, step: setattr(step.parent, "is_blocked", False))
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
    after_event(E.ATTEMPT_IN_DOUBT, lambda _, step: setattr(step.current, "may_repeat", True))
    assert caught(saga(bare("a", command))) == "an effect was doubled"


def test_taking_a_failure_for_a_success_is_caught(monkeypatch):
    succeed = action_rules._succeed
    monkeypatch.setattr(action_rules, "_give_up", lambda *arguments: succeed(*arguments[:3]))
    assert caught(saga(bare("a"))) == "an effect is lost"


def test_going_forward_after_a_request_to_compensate_is_caught(monkeypatch):
    monkeypatch.setattr(Decisions, "is_halted", lambda decisions, step: False)
    assert caught(CHAIN, ["compensate"]) == "went forward after turning back"


def test_a_change_of_state_with_no_event_is_caught(after):
    after(block_rules, "_begin", lambda _, step: setattr(step, "tolerated", True))
    assert caught(CHAIN) == "the replayed state differs from the live one"


def test_forgetting_the_attempts_of_a_dead_process_is_caught(monkeypatch):
    monkeypatch.setattr(action_rules, "adopt", lambda decisions, step: None)
    assert caught(CHAIN) == "the run waits for nothing"


def test_getting_stuck_in_silence_is_caught(monkeypatch):
    monkeypatch.setattr(machine.Machine, "_escalate", lambda machine: None)
    assert caught(CHAIN | {"escalate": [bare("z")]}) == "in trouble with no escalation"


def test_an_alert_whose_failure_hides_that_of_the_run_is_caught(after_event):
    after_event(E.STEP_FAILED, lambda state, step: setattr(state, "error", f"{step.path}: no"))
    document = saga(bare("a", on_failure="pause"), escalate=[bare("z")])
    assert caught(document) == "an alert hid the run's own failure"


def test_a_resume_that_retries_nothing_is_caught(monkeypatch):
    monkeypatch.setattr(RunState, "_reopen", lambda state, retry: None)
    assert caught(saga(step("a", on_failure="pause"))) == "the run cannot be brought to an end"


# Ordinary services and scripts

DOUBLED = "an effect was doubled"
DESTROYED = "what was there was deleted"
UNNAMED = "an effect is left and not named"
LEFT = "compensated with an effect in place"


def before_a_failure(first):
    return saga(first, bare("z", idempotent=False))


def test_sending_a_post_in_doubt_again_is_caught(monkeypatch):
    monkeypatch.setattr("sagactl.spec.kinds.http._IDEMPOTENT_METHODS", ("POST",))
    assert caught(saga(o.numbered("a")), most_faults=1) == DOUBLED


def mean(monkeypatch, ending, as_if):
    monkeypatch.setitem(MEANINGS, ending, MEANINGS[as_if])


def test_taking_a_bare_503_for_not_handled_is_caught(monkeypatch):
    monkeypatch.setitem(http_outcomes._ENDINGS, 503, Ending.UNAVAILABLE)
    assert caught(saga(o.numbered("a")), most_faults=1) == DOUBLED


def test_repeating_a_script_with_no_undo_that_stopped_halfway_is_caught(monkeypatch):
    mean(monkeypatch, Ending.HALFWAY, Ending.FAILED)
    assert caught(saga(o.with_no_undo(o.script("a"))), most_faults=1) == DOUBLED


def test_undoing_past_a_pivot_with_no_undo_that_stopped_halfway_is_caught(monkeypatch):
    mean(monkeypatch, Ending.HALFWAY, Ending.FAILED)
    document = saga(step("a"), o.with_no_undo(o.script("p", pivot=True)), attempts=1)
    assert caught(document, most_faults=1) == "undone past a pivot"


@pytest.mark.parametrize("keys", [{}, {"on_failure": "undo"}])
def test_starting_an_item_past_a_question_is_caught(monkeypatch, keys):
    halt = Decisions.halt
    monkeypatch.setattr(Decisions, "halt", lambda d, then, *a: then == "pause" or halt(d, then, *a))
    document = saga(o.script("a", foreach=[1, 2], **keys))
    assert caught(document, most_faults=1) == "a step started past a question"


def test_not_looking_before_a_put_is_caught(monkeypatch):
    monkeypatch.setattr(undoing, "deletion_by_name", lambda step: None)
    assert caught(before_a_failure(o.put("a"))) == DESTROYED


def test_asking_about_what_was_seen_to_be_absent_is_caught(monkeypatch):
    monkeypatch.setitem(step_changes._OWNERS_BY_LOOK, False, Owner.UNKNOWN)
    assert caught(saga(o.put("a")), most_faults=1) == "a needless question"


def test_not_hearing_a_request_out_is_caught(monkeypatch):
    monkeypatch.setattr(compiler, "SETTLE_S", 0)
    assert caught(saga(o.named("a")), most_faults=1) == LEFT


def test_not_hearing_that_it_exists_is_caught(monkeypatch):
    mean(monkeypatch, Ending.TAKEN, Ending.REJECTED)
    first = o.named("a", probe=o.LOOKUP, on_failure="pause")
    assert caught(saga(first, {"id": "z", "assert": NEVER})) == DESTROYED


def test_forgetting_that_a_program_failed_before_its_timeout_is_caught(after_event):
    after_event(E.ATTEMPT_FAILED, lambda _, step: setattr(step, "owner", Owner.UNKNOWN))
    assert caught(saga(o.program("a"))) == DESTROYED


@pytest.mark.parametrize("first", [o.named("a"), o.script("a")])
def test_undoing_unasked_is_caught(monkeypatch, first):
    for module in (consent, action_rules):
        monkeypatch.setattr(module, "undo_needs_consent", lambda step: False)
    assert caught(saga(first)) == DESTROYED


def test_calling_a_script_that_stopped_halfway_clean_is_caught(after_event):
    after_event(E.STEP_FAILED, forget_effect)
    assert caught(saga(o.script("a", on_failure="continue"), bare("z"))) == LEFT


def test_ignoring_if_exists_is_caught(monkeypatch):
    monkeypatch.setattr(action_rules, "begin", action_rules._go_forward)
    assert caught(before_a_failure(o.put("a", if_exists="keep", probe=o.LOOKUP))) == DESTROYED


def test_ignoring_absent_is_caught(monkeypatch):
    monkeypatch.setattr(probe_rules, "answer_of", lambda *a: (True, ""))
    assert caught(saga(o.put("a", if_exists="keep", probe=o.SEARCH))) == "an effect is lost"


def test_keeping_the_runs_own_leftover_as_if_it_had_existed_is_caught(monkeypatch):
    monkeypatch.setattr(StepState, "has_failed_by_itself", False)
    first = o.program("a", if_exists="keep", probe=o.TEST, on_failure="pause")
    assert caught(saga(first, attempts=1), most_faults=1).endswith("is said to have existed")


def test_ignoring_the_when_of_an_undo_is_caught(monkeypatch):
    monkeypatch.setattr(action_rules, "_is_ruled_out", lambda *_: False)
    assert caught(before_a_failure(o.undone_when(o.put("a"), o.IF_MADE))) == DESTROYED


def test_undoing_what_a_person_said_to_keep_is_caught(after_event):
    def owe(state, step):
        step.owner = Owner.OURS
        state.set_effect(step, Effect.IN_DOUBT)

    after_event(E.STEP_RESOLVED, owe)
    assert caught(saga(o.script("a"))) == "a step that did nothing was compensated"


def test_ignoring_an_undo_that_is_asked_for_afterwards_is_caught(after_event):
    after_event(E.STEP_RESOLVED, forget_effect)
    assert caught(saga(o.program("a"), attempts=1), most_faults=1) == LEFT


@pytest.mark.parametrize(
    ("heading", "first", "promise"),
    [
        ("may_land", o.named("a"), UNNAMED),
        ("kept", o.script("a"), UNNAMED),
        ("undo_skipped", o.undone_when(o.named("a"), NEVER), UNNAMED),
        ("no_undo", o.with_no_undo(o.numbered("a")), UNNAMED),
        ("repeated", o.numbered("a"), "a double is not named"),
    ],
)
def test_a_summary_that_leaves_out_a_heading_is_caught(monkeypatch, heading, first, promise):
    monkeypatch.setattr(report, "effects_of", lambda s: effects.effects_of(s) | {heading: []})
    assert caught(before_a_failure(first), most_faults=1 + (heading == "kept")) == promise


def test_saying_that_nothing_is_in_place_is_caught(monkeypatch):
    monkeypatch.setattr(Summary, "_effects", lambda *_, **__: [["in place:", "nothing"]])
    assert caught(saga(o.named("a")), most_faults=1) == "the summary says that nothing is in place"


def test_advice_that_would_be_refused_is_caught(monkeypatch):
    monkeypatch.setattr(repair_rules, "undo_was_left_out", lambda step: False)
    assert caught(saga(o.program("a"), attempts=1), most_faults=1) == "the advice is refused"


def test_an_undo_that_keeps_the_others_waiting_is_caught(monkeypatch):
    monkeypatch.setattr(Turns, "stand_aside", lambda turns, step: None)
    document = before_a_failure(step("a", foreach=[1, 2]))
    assert caught(document) == "an undo kept the others waiting"


def test_an_undo_that_comes_back_with_no_place_free_is_caught(monkeypatch):
    monkeypatch.setattr(Turns, "come_back", lambda turns, step: True)
    monkeypatch.setattr(host, "_LATENCIES_S", (20.0,))
    assert caught(before_a_failure(step("a", foreach=[1, 2]))) == "too many at once"


# Units and thresholds


def items(**keys):
    return saga({"id": "h", "foreach": [1, 2], "steps": [step("a"), step("b")], **keys}, attempts=1)


def test_stepping_over_a_failed_item_without_its_undo_is_caught(after_event):
    after_event(E.STEP_DOOMED, lambda state, unit: forget_effect(state, unit.children[0]))
    assert caught(items(on_failure="undo")) == "a failed unit is left with an effect in place"


def test_going_on_past_a_unit_whose_undo_is_stuck_is_caught(after_event):
    after_event(E.STEP_STUCK, lambda _, step: setattr(step.parent, "policies", frozenset()))
    document = saga(step("a", on_failure="undo"), bare("z"), attempts=1)
    assert caught(document) == "went on past a unit that is in place"


def test_going_forward_in_a_unit_that_has_failed_is_caught(monkeypatch):
    monkeypatch.setattr(units, "is_inside_doomed", lambda step: False)
    branches = [step("a"), {"id": "g", "steps": [step("b"), step("c")]}]
    document = saga({"id": "p", "parallel": branches, "on_failure": "undo"}, attempts=1)
    assert caught(document) == "went forward in a unit that has failed"


def test_ignoring_a_threshold_is_caught(after_event):
    after_event(E.STEP_STARTED, lambda _, step: setattr(step, "max_failures", None))
    assert caught(items(max_failures=0)) in ("an item started past max_failures", "too many failed")


def test_giving_up_at_the_threshold_and_not_past_it_is_caught(after_event):
    after_event(E.STEP_STARTED, lambda _, step: setattr(step, "max_failures", 0))
    assert caught(items(max_failures=1)) == "a loop gave up within max_failures"


@pytest.mark.parametrize(
    ("first", "promise"),
    [(o.script("a"), DESTROYED), (step("a", pivot=True), "undone past a pivot")],
)
def test_undoing_a_unit_whatever_is_in_it_is_caught(monkeypatch, first, promise):
    monkeypatch.setattr(units, "obstacle_to_undoing", lambda state, unit: None)
    assert caught(saga(first | {"on_failure": "undo"}, attempts=1)) == promise
