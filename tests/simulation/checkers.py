"""The promises of a saga, judged from the participants and the journal, never from the machine."""

import re

from sagactl.core.calls import Role
from sagactl.core.rules.consent import awaiting_consent
from tests.simulation.closers import Closers
from tests.simulation.units import Units
from tests.simulation.violations import require

_AROUND_AN_UNDO = ("now", "undone")


def _goes_back(start):
    return start.data["direction"] == "compensation" or start.data.get("moment") in _AROUND_AN_UNDO


class Checkers:
    """Told of each durable event and each launch. An event goes to the method named after it."""

    def __init__(self, saga, world):
        self._saga = saga
        self._participants = world.participants
        self.units = Units(saga, world.participants)
        self._closers = Closers(saga, world.participants, self.units)
        self.is_forced = False
        self.approved = set()
        self._open_attempts = {}
        # For each step, how many forward attempts are not known to have failed.
        self._may_have_acted = {}
        self._completed = set()
        self._undo_started = set()
        self._compensated = set()
        # The steps that wait to be tried again, and why.
        self._waiting = {}
        self._cleanups = 0
        self._has_started = False
        self._forward_is_over = False
        self._is_unwinding = False
        self._owes_escalation = False
        # While the run escalates, the steps that it has tried.
        self._alerted = None
        self._begun = set()
        # The failed scripts that wait for a person, who has not said to repeat them.
        self._questions = set()

    def committed(self, event):
        self._check_spread(event)
        if self._owes_escalation:
            require(event.type == "run_escalating", "in trouble with no escalation", event.seq)
        elif self._alerted is not None and event.type != "run_escalated":
            # Only the run's own steps, and events about the run, could change how it stands.
            is_alert = event.step and self._saga.is_of_escalation(event.step)
            require(is_alert, "the escalation disturbed the run", event.seq)
        self._waiting.pop(event.step, None)
        self.units.committed(event)
        self._closers.committed(event)
        if check := getattr(self, f"_on_{event.type}", None):
            check(event)

    def _check_spread(self, event):
        path, data = event.step, event.data
        participant = self._participants.get(path)
        if event.type == "step_failed" and participant and participant.leaf.sort == "update":
            is_wanted = re.search("'pause'|'pivot'", str(self._saga.documents))
            is_wanted = is_wanted or "in a row" in data["error"]
            is_asked = data["then"] == "pause" and not is_wanted
            require(participant.is_obscured or not is_asked, "a needless question", path)
        elif event.type == "step_failed" and participant and participant.leaf.sort:
            leaf = participant.leaf
            is_asked = leaf.undos and data["then"] != "continue" and "retry" not in leaf.spec
            if is_asked and participant.is_unfinished:
                self._questions.add(path)
        elif event.type == "step_resolved":
            self._questions.discard(path)
        elif event.type == "run_resumed" and data["retry"]:
            self._questions.clear()
        elif event.type == "attempt_started" and path not in self._begun:
            is_main = not self._saga.leaf(path).is_cleanup
            require(not (is_main and self._questions), "a step started past a question", path)
        if path is not None:
            self._begun.add(path)

    def at_rest(self, state):
        """Nobody is asked about a thing that sagactl has seen to be absent, or can read."""
        self._closers.at_rest(state)
        for step in awaiting_consent(state):
            participant = self._participants[step.path]
            require(participant.leaf.sort, "a needless question", step.path)
            if participant.leaf.sort == "update":
                is_known = not participant.is_obscured
            else:
                is_known = participant.was_seen_absent and not participant.is_unfinished
            require(not is_known, "a needless question", step.path)

    def launched(self, call, others_in_flight):
        started = self._open_attempts.get(call.step)
        is_durable = started and (started.seq, started.data["key"]) == (call.seq, call.key)
        require(is_durable, "launched before its start was durable", call.step)
        require(call.step not in others_in_flight, "two attempts at once", call.step)
        leaf = self._saga.leaf(call.step)
        is_alert = leaf in self._saga.alerts
        require(is_alert == (self._alerted is not None), "ran in the wrong phase", call.step)
        if call.adopted or call.role is Role.PROBE or is_alert:
            return
        if leaf.is_cleanup:
            self._check_ending()
            return
        self._check_overlap(leaf, [self._saga.leaf(path) for path in others_in_flight])
        self._closers.launched(leaf, call.role)
        if leaf.closes:
            return
        if call.role is Role.FORWARD:
            self._check_forward(leaf)
        else:
            self._check_undo(leaf)

    def idle(self):
        """Nothing is in flight or held back. An undo that backs off must not be why."""
        if not self._is_unwinding or set(self._waiting.values()) != {"backoff"}:
            return
        for leaf in map(self._saga.leaf, self._waiting):
            for other in () if leaf.is_cleanup or leaf.closes else self._saga.main:
                if other is leaf or not other.undos:
                    continue
                level = leaf.parting(other)
                is_free = other.places[level].block != "steps"
                if is_free and self._participants[other.path].may_hold_effect:
                    has_begun = self._has_had_its_turn(other, level)
                    require(has_begun, "an undo kept the others waiting", leaf.path, other.path)

    def ended(self):
        """Run once the stragglers have arrived."""
        self._check_ending()

    # Launches

    def _check_overlap(self, leaf, others):
        busy = {}
        for other in others:
            level = leaf.parting(other)
            busy.setdefault(level, set()).add(other.places[level].index)
        for level, siblings in busy.items():
            require(len(siblings) < leaf.places[level].width, "too many at once", leaf.path)

    def _check_forward(self, leaf):
        require(not leaf.skipped, "a skipped step ran", leaf.path)
        require(leaf.path not in self._completed, "a completed step ran again", leaf.path)
        self.units.check_forward(leaf)
        for other in self._saga.main:
            if other is leaf:
                return
            if not self._is_done(other) and leaf.places[leaf.parting(other)].block == "steps":
                require(not self._is_required(other), "ran out of order", leaf.path, other.path)

    def _check_undo(self, leaf):
        path = leaf.path
        require(not leaf.skipped, "a skipped step was compensated", path)
        require(self._may_have_acted.get(path), "a step that did nothing was compensated", path)
        require(path not in self._compensated, "a finished compensation ran again", path)
        scope = self._saga.main if self._is_unwinding else self.units.widest_around(leaf)
        require(scope, "undone although nothing around it has failed", path)
        for other in map(self._saga.leaf, self._open_attempts):
            goes_forward = not _goes_back(self._open_attempts[other.path])
            require(not (goes_forward and other in scope), "undone with a call in flight", path)
        is_forced = self.is_forced and self._is_unwinding
        for pivot in () if is_forced else (other for other in scope if other.is_pivot):
            is_past = self._participants[pivot.path].may_hold_effect
            is_past |= not pivot.is_action and pivot.path in self._completed
            require(not is_past, "undone past a pivot", path, pivot.path)
        for later in reversed(scope):
            if later is leaf:
                return
            if later.undos and self._participants[later.path].may_hold_effect:
                require(self._may_overtake(leaf, later), "undone out of order", path, later.path)

    def _may_overtake(self, leaf, later):
        level = leaf.parting(later)
        if later.places[level].width > 1:
            return True
        lets_go = (
            later.places[level].block != "steps"
            or later.undo_needs_result
            or any(place.spec.get("on_stuck") == "continue" for place in later.places[level:])
        )
        # Even then its branch of the saga must have had its turn.
        return lets_go and self._has_had_its_turn(later, level)

    def _has_had_its_turn(self, leaf, level):
        branch = leaf.places[: level + 1]
        return any(
            other.path in self._undo_started
            for other in (*self._saga.main, *self._saga.closers)
            if other.places[: level + 1] == branch
        )

    # Endings

    def _is_done(self, leaf):
        if leaf.is_action:
            return bool(self._participants[leaf.path].effects)
        return leaf.path in (self.approved if "approval" in leaf.spec else self._completed)

    def _is_required(self, leaf):
        return leaf.is_required and not self.units.widest_around(leaf)

    def _check_ending(self):
        self._closers.check_ending(self._is_unwinding)
        for leaf in self._saga.main:
            if not (self._is_unwinding or self.units.widest_around(leaf)):
                require(self._is_done(leaf) or not leaf.is_required, "an effect is lost", leaf.path)
            elif leaf.undos:
                remains = self._participants[leaf.path].may_hold_effect
                ending = "compensated" if self._is_unwinding else "a failed unit is left"
                require(not remains, f"{ending} with an effect in place", leaf.path)

    def _on_run_completed(self, event):
        require(not self._forward_is_over, "completed after a request to compensate")
        self._check_end()

    def _on_run_compensated(self, event):
        self._check_end()

    def _check_end(self):
        require(not self._open_attempts, "ended with an attempt in flight")
        self._check_ending()
        if not self._has_started:
            return
        own_cleanup = {step["id"] for step in self._saga.root.get("finally", ())}
        suffix = f"#{self._cleanups}" if self._cleanups > 1 else ""
        for leaf in self._saga.leaves.values():
            if leaf.path in own_cleanup and leaf.is_action and leaf.is_required:
                participant = self._participants.get(leaf.path + suffix)
                require(participant and participant.effects, "finally did not run", leaf.path)

    # The journal

    def _on_run_started(self, event):
        self._has_started = True

    def _on_run_finalizing(self, event):
        self._cleanups += 1

    def _on_run_stuck(self, event):
        self._owes_escalation = "escalate" in self._saga.root

    _on_run_paused = _on_run_stuck

    def _on_run_escalating(self, event):
        require(self._owes_escalation, "escalated for nothing", event.seq)
        self._owes_escalation, self._alerted = False, set()

    def _on_run_escalated(self, event):
        require(not self._open_attempts, "escalated with an attempt in flight")
        for leaf in self._saga.alerts:
            # Inside a block, a step may be kept back by the failure of another.
            if len(leaf.places) == 1 and not leaf.skipped:
                require(leaf in self._alerted, "an alert was never sent", leaf.path)
        self._alerted = None

    def _on_step_resolved(self, event):
        if event.data["verdict"] == "undone":
            self._undo_started.add(event.step)
        else:
            self._may_have_acted[event.step] = int(event.data["verdict"] in ("done", "undo"))

    def _on_compensation_requested(self, event):
        self._forward_is_over = True

    def _on_run_compensating(self, event):
        require(not self._open_attempts, "unwinding began with an attempt in flight")
        self._forward_is_over = self._is_unwinding = True

    def _on_attempt_started(self, event):
        path, direction = event.step, event.data["direction"]
        self._open_attempts[path] = event
        if self._alerted is not None:
            self._alerted.add(self._saga.leaf(path))
        if _goes_back(event):
            self._undo_started.add(path)
        elif direction == "forward":
            is_allowed = not self._forward_is_over or self._saga.leaf(path).is_cleanup
            require(is_allowed, "went forward after turning back", path)
            self._may_have_acted[path] = self._may_have_acted.get(path, 0) + 1

    def _on_attempt_failed(self, event):
        if self._open_attempts.pop(event.step).data["direction"] == "forward":
            self._may_have_acted[event.step] -= 1

    def _on_attempt_succeeded(self, event):
        del self._open_attempts[event.step]

    _on_attempt_in_doubt = _on_attempt_succeeded

    def _on_step_waiting(self, event):
        self._waiting[event.step] = event.data.get("reason")

    def _on_step_completed(self, event):
        leaf = self._saga.leaves.get(re.sub(r"#\d+", "", event.step))
        if leaf and "assert" in leaf.spec and self._alerted is not None:
            self._alerted.add(leaf)
        require(not (leaf and leaf.is_false), "a false assertion passed", event.step)
        self._completed.add(event.step)

    def _on_step_compensated(self, event):
        self._compensated.add(event.step)
