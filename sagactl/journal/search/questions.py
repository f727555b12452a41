"""The approvals that nobody has answered yet."""

from collections.abc import Sequence
from typing import NamedTuple

from sagactl.core.values.model import from_stored_json
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, marks, read_event, unreadable_event, urgency
from sagactl.secrets.masking.tokens import shown


class Question(NamedTuple):
    step: str
    prompt: str
    asked_at: float
    until: float | None


def questions_of(
    reader: Reader, runs: Sequence[RunRecord], now: float
) -> dict[int, list[Question]]:
    """By the number of the run, for those that have any. The most urgent come first."""
    by_number = {run.number: run for run in runs}
    sql = f"""SELECT e.run, e.seq, at, type, e.step, data FROM questions q
        CROSS JOIN events e WHERE q.run IN ({marks(by_number)}) AND e.run = q.run AND e.seq = q.seq
        ORDER BY e.seq"""
    found: dict[int, list[Question]] = {}
    for number, *row in reader.rows(sql, list(by_number)) if runs else ():
        try:
            event = read_event(*row)
            prompt = shown(event.data["prompt"])
            question = Question(str(event.step), prompt, event.at, _deadline_in(row[-1]))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            question = Question(
                row[3], str(unreadable_event(by_number[number], error)), row[1], None
            )
        found.setdefault(number, []).append(question)
    for questions in found.values():
        questions.sort(key=lambda question: urgency(question.until, now))
    return found


def soonest_asking(reader: Reader, now: float, most: int) -> list[RunRecord]:
    """The runs with the most urgent questions, except drills. Among equals the oldest is first."""
    sql = """SELECT e.run, data FROM questions q CROSS JOIN events e
        CROSS JOIN runs WHERE e.run = q.run AND e.seq = q.seq AND number = q.run AND is_drill = 0"""
    ranked = sorted((urgency(_deadline_in(data), now), run) for run, data in reader.rows(sql))
    return [reader.run(number) for number in [*dict.fromkeys(run for _, run in ranked)][:most]]


def _deadline_in(data: str) -> float | None:
    """One damaged question must not hide the others."""
    try:
        return float(until) if (until := from_stored_json(data).get("until")) else None
    except (ValueError, TypeError, AttributeError):
        return None
