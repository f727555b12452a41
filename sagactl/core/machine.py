"""The machine: notices go in, events and calls come out. These are the rules for a whole run."""

import math
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import asdict

from sagactl.core import advice
from sagactl.core import event_data as d
from sagactl.core.calls import Admit, Call
from sagactl.core.events import Event
from sagactl.core.events import EventType as E
from sagactl.core.identity import Parent
from sagactl.core.notices import (
    Abandon,
    Admitted,
    Compensate,
    Ended,
    Interrupt,
    Notice,
    Park,
    Resolve,
    Resume,
    Verdict,
)
from sagactl.core.plan import ExpressionError, Policy, Retry
from sagactl.core.rules import action as action_rules
from sagactl.core.rules import block as block_rules
from sagactl.core.rules import sharing, units
from sagactl.core.rules import wait as wait_rules
from sagactl.core.rules.consent import awaiting_consent, is_contested
from sagactl.core.rules.decisions import Decisions, saga_policy
from sagactl.core.rules.repair import objection_to, resolve, take_choice
from sagactl.core.state import Phase, RunState
from sagactl.core.transitions import ACTIVE, BUSY, FINISHED, RunStatus
from sagactl.core.values.json_types import Fields

# How long a sweep leaves a stuck run alone: five minutes, then ever longer, up to a day.
STUCK_SCHEDULE = Retry(attempts=0, backoff_s=300.0, factor=2.0, max_backoff_s=86400.0)


class Whereabouts(Struct, frozen=True):
    """Where a colleague can find the run."""

    host: str = ""
    # A path, a URL with no password, or a Temporal server's address.
    journal: str = ""
    # What a command needs added to find it from any shell.
    option: str = ""


class Conditions(Struct, frozen=True):
    """What the machine knows of the process that drives it."""

    # A longer wait parks the run.
    max_wait_s: float = 300.0
    # Names the work folder and the machine's current boot. Only under the same one can a
    # command's files be trusted to be whole.
    boot_id: str | None = None
    # The span of the trace that a new run joins, as the text of a `Parent`.
    parent_span: str | None = None
    # A block that would give the run more steps fails. Each item of a loop counts.
    most_steps: float = math.inf
    whereabouts: Whereabouts = Whereabouts()


class Machine:
    def __init__(
        self,
        state: RunState,
        secrets: Mapping[str, str],
        conditions: Conditions,
        decisions: Decisions | None = None,
    ) -> None:
        self.state = state
        self._conditions = conditions
        self._decisions = decisions = decisions or Decisions(
            state, secrets, conditions.boot_id, conditions.most_steps
        )
        self._is_stopped = False
        self._park_until: float | None = None
        # Resuming is no special case: whatever is under way is simply looked at again.
        self._orphans = list(state.in_flight)
        decisions.ready += [
            state.top,
            *(step for step in state.steps.values() if step.status in BUSY),
        ]
        if state.unwinding or state.turned_back:
            decisions.turns.restore(state.steps.values())
        for step in state.waiting:
            if step.wake_at is not None:
                decisions.set_timer(step)

    @property
    def at_rest(self) -> bool:
        """Whether this process has nothing more to do for the run."""
        state = self.state
        if state.phase is Phase.ESCALATION:
            return self._is_stopped
        return state.status not in ACTIVE or state.signal is not None

    @property
    def is_escalating(self) -> bool:
        """Meanwhile it takes no requests: a host keeps them for afterwards."""
        return self.state.phase is Phase.ESCALATION

    def wake_at(self) -> float | None:
        """When `decide` must be called again even if no notice comes."""
        decisions = self._decisions
        if not self.state.waiting and self.state.deadline_at is None:
            return None
        times = (decisions.timers.earliest(), decisions.expiries.earliest(), self._deadline())
        return min((time for time in times if time is not None), default=None)

    def receive(self, notice: Notice, now: float) -> None:
        decisions = self._decisions
        decisions.now = now
        if isinstance(notice, Ended):
            action_rules.end_attempt(decisions, self.state.steps[notice.step], notice.outcome)
        elif isinstance(notice, Admitted):
            decisions.ready.append(self.state.steps[notice.step])
        elif isinstance(notice, Park):
            if self.state.status is RunStatus.QUEUED:
                decisions.record(E.RUN_WAITING, until=notice.until)
            else:
                self._park_until = notice.until
        elif isinstance(notice, Interrupt):
            if self.is_escalating:
                self._is_stopped = True  # The run stays as it is, and due.
            elif not self.at_rest:
                decisions.record(E.RUN_INTERRUPTED, signal=notice.signal, paused=notice.pause)
        elif self.is_escalating and not isinstance(notice, Abandon):
            decisions.record(E.REQUEST_REFUSED, error="it is escalating", request=asdict(notice))
        elif objection := objection_to(self.state, notice):
            decisions.record(E.REQUEST_REFUSED, error=objection, request=asdict(notice))
        elif isinstance(notice, Abandon):
            decisions.record(E.RUN_ABANDONED, by=notice.by, note=notice.note)
        elif isinstance(notice, Resume):
            self._resume(notice)
        elif isinstance(notice, Compensate):
            self._compensate(notice)
        elif isinstance(notice, Resolve):
            resolve(decisions, notice)
        else:
            wait_rules.take_answer(decisions, notice)
            # An answer may come just as the run parks, and then nothing else would wake it.
            if self.state.status is RunStatus.WAITING:
                self._resume(Resume(notice.by))

    def decide(self, now: float, admit: Admit | None = None) -> tuple[list[Event], list[Call]]:
        """Makes every move there is. The events must be durable before any call is launched."""
        decisions, state = self._decisions, self.state
        decisions.now, decisions.admit = now, admit
        if not self.at_rest:
            self._notice_time()
            while self._orphans:
                if (orphan := self._orphans.pop()) in state.in_flight:
                    action_rules.adopt(decisions, orphan)
            self._make_moves()
            while decisions.followers and sharing.stop_waiting(decisions):
                self._make_moves()
            if not state.in_flight and not self.at_rest and not self.is_escalating:
                self._park_if_idle()
        self._park_until = None
        decided = decisions.events, decisions.calls
        decisions.events, decisions.calls = [], []
        return decided

    def _make_moves(self) -> None:
        decisions, state = self._decisions, self.state
        # The list grows as it is walked: each move queues the steps that it may have freed.
        for step in decisions.ready:
            if step is state.top:
                self._advance_phase()
            elif step.status in BUSY:
                block_rules.advance(decisions, step)
        decisions.ready.clear()

    def _resume(self, request: Resume, note: str = "") -> None:
        decisions, state = self._decisions, self.state
        just_resumed = decisions.events and decisions.events[-1].type is E.RUN_RESUMED
        if state.status in FINISHED or (just_resumed and not request.retry):
            return
        is_new = not state.started and state.undo_request is None
        start: d.Start = {}
        if state.plan.deadline_s is not None and (is_new or state.needs_fresh_go):
            start["deadline"] = decisions.now + state.plan.deadline_s
        if is_new:
            if self._conditions.parent_span:
                parent = Parent.from_text(self._conditions.parent_span)
                start |= parent.as_data(state.identity.trace_id)
            decisions.record(E.RUN_STARTED, None, **start)
            return
        data: d.Resumption = {"by": request.by, "retry": request.retry}
        if note:
            data["note"] = note
        if "deadline" in start:
            data["deadline"] = start["deadline"]
        is_reopened = state.needs_fresh_go
        decisions.record(E.RUN_RESUMED, None, **data)
        decisions.has_open_question = is_reopened and any(
            map(action_rules.will_ask_again, state.steps.values())
        )

    def _compensate(self, request: Compensate) -> None:
        decisions, state = self._decisions, self.state
        said: d.Signed = {"by": request.by, "note": request.note}
        for verdict, paths in ((Verdict.UNDO, request.undo), (Verdict.KEEP, request.keep)):
            for path in paths:
                data = d.Resolution(verdict=verdict, by=request.by, note=request.note)
                take_choice(decisions, state.steps[path], data)
        if not state.unwinding:
            decisions.record(E.COMPENSATION_REQUESTED, force=request.force, **said)
            decisions.wake_idle_steps()
        elif request.undo and (state.ending or state.status is RunStatus.COMPENSATED):
            decisions.record(E.RUN_COMPENSATING)
        elif self.at_rest:
            self._resume(Resume(request.by), request.note)

    def _deadline(self) -> float | None:
        state = self.state
        return state.deadline_at if state.phase is Phase.FORWARD and state.halt is None else None

    def _notice_time(self) -> None:
        decisions, state = self._decisions, self.state
        deadline = self._deadline()
        if deadline is not None and deadline <= decisions.now:
            error = f"the deadline of {state.plan.deadline_s:g}s has passed"
            decisions.halt(saga_policy(state), error=error)
        if state.waiting:
            decisions.ready += decisions.timers.pop_due(decisions.now)
            decisions.ready += decisions.expiries.pop_due(decisions.now)

    def _advance_phase(self) -> None:
        decisions, state = self._decisions, self.state
        if self.is_escalating and block_rules.go_forward(decisions, state.top):
            decisions.record(E.RUN_ESCALATED)
        if state.status not in ACTIVE:
            return
        if state.phase is Phase.COMPENSATION:
            if not block_rules.unwind(decisions, state.top):
                return
            if state.root.owed:
                self._get_stuck()
            else:
                self._finish(RunStatus.COMPENSATED)
        elif not block_rules.go_forward(decisions, state.top):
            return
        elif state.undo_request is not None and not state.unwinding:
            self._turn_back()
        elif state.phase is Phase.FORWARD:
            self._end_forward()
        elif state.ending is not None and block_rules.is_complete(state.top):
            self._end(state.ending, state.outputs)
        else:
            self._get_stuck()

    def _end_forward(self) -> None:
        decisions, state = self._decisions, self.state
        if block_rules.is_complete(state.root) and state.halt is None:
            try:
                self._finish(RunStatus.COMPLETED, block_rules.outputs_of(decisions, state.root))
            except ExpressionError as error:
                decisions.fail_outputs(state.root, f"outputs: {error}")
        elif (
            state.halt is Policy.COMPENSATE
            and not state.pivots
            and not units.may_be_running(state.root)
        ):
            # Asked only now, when nothing is in flight: a pivot may have landed since the failure.
            self._turn_back()
        elif units.only_undos_are_left(state):
            self._get_stuck()
        else:
            self._pause()

    def _turn_back(self) -> None:
        if awaiting_consent(self.state):
            self._pause()
        else:
            self._decisions.record(E.RUN_COMPENSATING)

    def _finish(self, status: RunStatus, outputs: Fields | None = None) -> None:
        if self.state.to_clean_up and self.state.started:
            told = self._for_epilogue(status)
            self._decisions.record(E.RUN_FINALIZING, status=status, outputs=outputs or {}, **told)
        else:
            self._end(status, outputs or {})

    def _end(self, status: RunStatus, outputs: Fields) -> None:
        if status is RunStatus.COMPLETED:
            data: d.Outputs = {"outputs": outputs}
            if expect := self.state.plan.expect:
                names = self._decisions.names(self.state.root, self.state.root.inner)
                if why := action_rules.why_false("expect", expect, names, ("steps", "inputs")):
                    data["error"] = why
            self._decisions.record(E.RUN_COMPLETED, None, **data)
        else:
            self._decisions.record(E.RUN_COMPENSATED)

    def _get_stuck(self) -> None:
        if any(map(is_contested, self.state.steps.values())):
            self._pause()  # It takes a decision, and no retry can help.
            return
        delay_s = STUCK_SCHEDULE.delay_s(self.state.times_stuck + 1, jitter=0.0)
        self._decisions.record(E.RUN_STUCK, retry_at=self._decisions.now + delay_s)
        self._escalate()

    def _pause(self) -> None:
        self._decisions.record(E.RUN_PAUSED)
        self._escalate()

    def _escalate(self) -> None:
        if self.state.plan.escalation:
            self._decisions.record(E.RUN_ESCALATING, None, **self._for_epilogue(self.state.status))

    def _for_epilogue(self, status: RunStatus) -> d.Epilogue:
        here = self._conditions.whereabouts
        first = advice.first_step(self.state, status, self._decisions.now)
        command = advice.command(first, self.state.identity.run_id, here.option)
        return {"host": here.host, "journal": here.journal, "next": command}

    def _park_if_idle(self) -> None:
        decisions = self._decisions
        timer = decisions.timers.earliest()
        if timer is not None:
            soonest = min(timer, self._deadline() or timer)
            if soonest - decisions.now <= self._conditions.max_wait_s:
                return
        until = self.wake_at()
        if self.state.held:
            if self._park_until is None:
                return
            until = min(self._park_until, until or self._park_until)
        decisions.record(E.RUN_WAITING, until=until)
