"""The promises of `on_change` and of a group's `finally`, judged from the participants."""

from sagactl.core.calls import Role
from sagactl.core.effects import effects_of
from tests.simulation.updated import Updated
from tests.simulation.violations import require


class Closers:
    """Told of each durable event and each launch, as `Checkers` is."""

    def __init__(self, saga, participants, units):
        self._participants, self._units = participants, units
        self._closers = saga.closers
        self._holds = {leaf: False for closer in saga.closers for leaf in closer.members}
        self._runs = dict.fromkeys(saga.closers, 0)
        # For each closer, the steps that have been done or undone since it last took effect.
        self._unseen = {closer: set() for closer in saga.closers}
        self._may_have_acted, self._started, self._ended = set(), set(), set()
        self._launched, self._stepped_over = set(), set()

    def committed(self, event):
        self._look()
        if event.type in ("attempt_succeeded", "attempt_in_doubt", "step_resolved"):
            self._may_have_acted.add(event.step)
        elif event.type == "step_started":
            self._started.add(event.step)
        elif event.type in ("step_completed", "step_compensated"):
            self._ended.add(event.step)
        elif event.type == "step_failed" and event.data["then"] == "continue":
            self._stepped_over.add(event.step)

    def _look(self):
        """At most one call, or one person's deed, comes between two looks."""
        for closer, runs in self._runs.items():
            if self._participants[closer.path].runs > runs:
                self._runs[closer] = self._participants[closer.path].runs
                self._unseen[closer].clear()
        for leaf, held in self._holds.items():
            if (participant := self._participants[leaf.path]).may_hold_effect != held:
                self._holds[leaf] = not held
                # An update that is kept, or lands too late, is excused, and that is no undo.
                is_excused = isinstance(participant, Updated) and participant.reasons_for(None)
                for closer in () if is_excused else self._closers:
                    self._unseen[closer] |= {leaf} & closer.members

    def launched(self, leaf, role):
        self._look()
        if leaf.closes == "on_change":
            has_cause = any(member.path in self._may_have_acted for member in leaf.members)
            require(has_cause, "on_change ran with no change", leaf.path)
        elif leaf.closes:
            self._check_finally(leaf, role)
        elif role is Role.FORWARD:
            is_late = any(leaf in closer.members for closer in self._launched)
            require(not is_late, "a step went forward after its group's finally", leaf.path)

    def _check_finally(self, closer, role):
        require(closer.group in self._started, "finally ran for nothing", closer.path)
        require(closer.path not in self._ended, "finally ran again", closer.path)
        self._launched.add(closer)
        for leaf in closer.members if role is Role.COMPENSATION else ():
            lets_go = any(place.spec.get("on_stuck") for place in leaf.places)
            if leaf.undos and not (lets_go or leaf.undo_needs_result):
                require(not self._holds[leaf], "finally ran before an undo", closer.path, leaf.path)

    def at_rest(self, state):
        """A summary names each reload that a stuck rollback has yet to make."""
        if self._closers and state.status == "stuck" and state.unwinding:
            self._look()
            named = {step.path for step in effects_of(state)["owed"]}
            for closer, unseen in self._unseen.items():
                is_undone = any(leaf.undos and not self._holds[leaf] for leaf in unseen)
                if closer.closes == "on_change" and is_undone:
                    require(closer.path in named, "an owed on_change is not named", closer.path)

    def check_ending(self, is_unwinding):
        self._look()
        for closer, unseen in self._unseen.items():
            is_undone = is_unwinding or self._units.widest_around(closer)
            if closer.closes == "finally":
                has_failed = closer.path in self._stepped_over and not is_undone
                is_due = closer.group in self._started and not (closer.skipped or has_failed)
                require(self._runs[closer] or not is_due, "finally did not run", closer.path)
            elif is_undone:
                # A rollback does not put into force a change that it cannot take back.
                require(not any(leaf.undos for leaf in unseen), "on_change is owed", closer.path)
            elif closer.is_required or closer.group in self._ended:
                require(not unseen, "on_change is owed", closer.path)
