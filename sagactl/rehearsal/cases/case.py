"""A test case, once its file has been checked."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sagactl.core.values.json_types import Fields
from sagactl.rehearsal.cases.names import Name
from sagactl.rehearsal.cases.schema import Word
from sagactl.spec.definition import Definition

# A fault, a person's decision, or the fields of a reply.
Answer = Word | Fields


@dataclass(eq=False)
class Given:
    """The answers to one call's attempts. The last is repeated."""

    name: Name
    answers: list[Answer]
    # As `FILE:LINE:COLUMN`.
    place: str
    most_used: int = 0

    def answer(self, attempt: int) -> Answer:
        """Attempts count from 1."""
        self.most_used = max(self.most_used, attempt)
        return self.answers[min(attempt, len(self.answers)) - 1]

    def unused(self) -> str | None:
        if not self.most_used:
            return f"the answer for {self.name} is never used"
        if self.most_used < len(self.answers):
            return f"only {self.most_used} of the {len(self.answers)} answers for {self.name} used"
        return None


@dataclass
class Expectation:
    status: str
    error: str | None = None
    calls: list[Name] | None = None
    undone: list[Name] | None = None
    at_once: int | None = None
    # How many requests, what all of them hold, or what each in turn holds.
    sent: dict[Name, int | Fields | list[Fields]] = field(default_factory=dict)
    outputs: Fields | None = None


class Case(NamedTuple):
    name: str
    line: int
    inputs: Fields
    secrets: dict[str, str]
    given: list[Given]
    # What a person asks for, each time that the run comes to rest.
    then: list[str]
    expect: Expectation


class Suite(NamedTuple):
    file: str
    definition: Definition
    # The answers that every case falls back on.
    given: list[Given]
    cases: list[Case]
