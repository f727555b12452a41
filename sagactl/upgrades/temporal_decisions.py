"""Histories that the first release wrote. They hold no decisions, so these are made again."""

from temporalio import workflow

from sagactl.engine.hosted.temporal import limits, wire
from sagactl.engine.hosted.temporal.decider import Decider, Question
from sagactl.engine.hosted.temporal.log import Decision, Log
from sagactl.spec.definition import Definition
from sagactl.upgrades.expressions import as_first_released
from sagactl.upgrades.first_rules import FirstMachine, convert_plan


class _AsFirstReleased(Decider):
    machine_type = FirstMachine

    def definition(self) -> Definition:
        definition = super().definition()
        convert_plan(definition)
        return definition

    def codec(self, definition: Definition) -> None:
        """Whoever decides them again must come to the same events, with a key or without."""

    def forward_budget(self) -> limits.Budget:
        return limits.Budget(18_000, 12 * 10**6)


class Unrecorded:
    def __init__(self, start: wire.Start, log: Log) -> None:
        self._decider, self._log = _AsFirstReleased(start, log.events), log
        self._asked = 0

    def decide(self, question: Question) -> Decision | None:
        """None from the first question that the release never had. That one is recorded."""
        self._asked += 1
        if workflow.patched(f"recorded-from-{self._asked}"):
            return None
        with as_first_released():
            decision = self._decider.decide(question)
        self._log.add(decision.events)
        self._log.standing = decision.standing
        return decision
