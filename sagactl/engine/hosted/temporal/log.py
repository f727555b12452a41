"""A run's events and decisions, as a workflow's history holds them. This is a stored format.

The workflow and those who read its history put the same texts into a `Log`, in the same order.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec.structs import astuple

from sagactl.core.event_data import Result
from sagactl.core.events import Event, stored_event
from sagactl.core.outcomes import Outcome
from sagactl.core.values.model import from_stored_json, to_json
from sagactl.engine.hosted.temporal import wire

# Even with every character escaped, a piece is well inside Temporal's limit for a payload.
_PIECE_CHARS = 256 * 2**10


class Standing(NamedTuple):
    """All that the workflow knows of its run: its status, its timers and its limits."""

    status: str = "queued"
    at_rest: bool = True
    # When to decide again unprompted: `wake_at` while the run is driven, `due_at` while it rests.
    wake_at: float | None = None
    due_at: float | None = None
    goes_forward: bool = True
    is_halted: bool = False
    is_escalating: bool = False
    most_in_flight: int = 1
    most_events_for_timers: int = 0
    # The events and the bytes of history past which nothing more is attempted.
    forward_budget: Sequence[int] = (0, 0)
    whole_budget: Sequence[int] = (0, 0)


class Attempt(NamedTuple):
    step: str
    seq: int
    role: str
    is_command: bool
    timeout_s: float
    # How much longer than the timeout its worker may need.
    more_s: float


class Decision(NamedTuple):
    events: list[Event]
    attempts: list[Attempt]
    standing: Standing


class Log:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.standing = Standing()
        self.has_decisions = False
        # How many of the events the history holds.
        self._recorded = 0
        self._pages: list[str] = []
        self._pieces: list[str] = []
        # Each result is in the history once, as its activity's. Decisions name it by its attempt.
        self._results: dict[int, Result] = {}
        self._attempt_of: dict[int, int] = {}

    def take_page(self, page: wire.Page) -> None:
        """Takes one page of the events of an earlier execution."""
        self._pages.append(page.text)
        if not page.has_more:
            text, self._pages = "".join(self._pages), []
            self.add(self._event(*from_stored_json(line)) for line in text.splitlines())
            self._recorded = len(self.events)

    def take_outcome(self, attempt: int, text: str) -> Outcome:
        outcome = wire.read_outcome(text)
        if outcome.result is not None:
            self._results[attempt], self._attempt_of[id(outcome.result)] = outcome.result, attempt
        return outcome

    def take_piece(self, piece: str) -> Decision | None:
        """Takes one piece of a recorded decision, and returns the decision after its last piece."""
        place, _, text = piece.partition(" ")
        number, count = map(int, place.split("/"))
        # A worker that was lost between two pieces leaves a decision that was never acted on.
        self._pieces[number - 1 :] = [text]
        if number < count:
            return None
        fields, self._pieces = from_stored_json("".join(self._pieces)), []
        events = [self._event(*row) for row in fields["events"]]
        self.add(events)
        changes = {name: _as_time(value) for name, value in fields["standing"].items()}
        self.standing = self._known_standing._replace(**changes)
        self._recorded, self.has_decisions = len(self.events), True
        attempts = [Attempt(*map(_as_time, row)) for row in fields["attempts"]]
        return Decision(events, attempts, self.standing)

    def add(self, events: Iterable[Event]) -> None:
        """Adds the events that the log does not have yet."""
        self.events += [event for event in events if event.seq > len(self.events)]

    def in_pieces(self, decision: Decision) -> list[str]:
        """Encodes a decision, with the changes to the standing and any events not yet recorded."""
        known, events = self._known_standing, [*self.events[self._recorded :], *decision.events]
        changes = {k: v for k, v in decision.standing._asdict().items() if v != getattr(known, k)}
        rows = [self._row(event) for event in events]
        text = to_json({"events": rows, "attempts": decision.attempts, "standing": changes})
        parts = [text[start : start + _PIECE_CHARS] for start in range(0, len(text), _PIECE_CHARS)]
        return [f"{number}/{len(parts)} {part}" for number, part in enumerate(parts, 1)]

    @property
    def _known_standing(self) -> Standing:
        return self.standing if self.has_decisions else Standing()

    def _row(self, event: Event) -> Sequence[object]:
        attempt = self._attempt_of.get(id(event.data.get("result")))
        row = astuple(event)
        return row if attempt is None else (*row[:-1], event.data | {"result": None}, attempt)

    def _event(
        self, seq: int, at: float, type: str, step: str | None, data: Any, attempt: int = 0
    ) -> Event:
        if attempt:
            data["result"] = self._results[attempt]
        return stored_event(seq, at, type, step, data)


def _as_time(value: Any) -> Any:
    """Numbers are read as decimals for the events' sake, but a decision's own times are floats."""
    return float(value) if isinstance(value, Decimal) else value


def lines_of(events: Iterable[Event]) -> str:
    return "".join(f"{to_json(astuple(event))}\n" for event in events)
