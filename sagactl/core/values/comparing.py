"""The values of one step's readings, for the rules, for `restore` and for a diff."""

from typing import cast

from sagactl.core.event_data import Result
from sagactl.core.plan import ExpressionError
from sagactl.core.steps import Reading
from sagactl.core.values.changes import ABSENT, ByField, Place, Whole, differences
from sagactl.core.values.names import RunNames
from sagactl.core.values.results import AS_PRINTED, ResultView
from sagactl.errors import some_of


class Compared:
    def __init__(self, names: RunNames, now: Reading | None = None) -> None:
        """Raises `ExpressionError` if a reading has no value. `now` is by default the latest."""
        snapshot, readings = names.step.plan.snapshot, names.step.readings
        if snapshot is None or readings is None:
            raise ExpressionError(f"the snapshot of {names.step.path} has not been read")

        # A command's `stdout` lacks its last line break, which is put back where those differ.
        taken = (readings.before, readings.after, now or readings.now)
        endings = {each.result.get("ending") for each in taken if each and each.exists}

        def value_of(reading: Reading) -> object:
            if not reading.exists:
                return ABSENT
            read = names.with_reading(reading)
            if len(endings) > 1 and not snapshot.is_picked:
                return cast(ResultView, read["result"])[AS_PRINTED]
            return snapshot.value(read)

        self.before, self.now = value_of(readings.before), value_of(now or readings.now)
        self.after = value_of(readings.after) if readings.after else self.now
        self._latest = cast(Result, (now or readings.now).result)
        self.rule = Whole(self.before)
        if snapshot.sent:
            try:
                # The machine cannot fetch a secret, and an undo must see what the machine saw.
                sent = snapshot.sent(names.without_fetching())
            except ExpressionError:
                sent = None
            is_read_late = names.step.forward is not None and names.step.forward.was_lost
            self.rule = ByField(self.before, sent, is_read_late)

    def has_acted(self, has_succeeded: bool) -> bool | None:
        return self._latest.get("acted", self.rule.has_acted(self.now, has_succeeded))

    def is_explained(self) -> bool:
        """Whether all that has changed is known to be the step's work."""
        return "acted" in self._latest or self.rule.explains(self.now)

    def changed(self) -> list[Place]:
        return list(differences(self.before, self.now))

    def left(self) -> list[Place]:
        return self.rule.left_in(self.now, self.after)

    def to_restore(self) -> list[Place]:
        """For `restore`: what is left, less the counters that its undo sends as they are."""
        assert isinstance(self.rule, ByField)
        sent_back = set(differences(self.now, self.rule.restored(self.now, self.after, False)))
        return [place for place in self.left() if place in sent_back]

    def overwritten(self) -> list[Place]:
        return self.rule.overwritten_in(self.now, self.after)

    def unseen(self) -> list[Place]:
        return self.rule.unseen_in(self.after)


def named(places: list[Place]) -> str:
    return some_of([".".join(place) or "its value" for place in places], 5)
