"""The approvals that nobody has answered yet."""

from collections.abc import Sequence
from typing import NamedTuple

from sagactl.core.tokens import shown
from sagactl.journal.indexes import OPEN_QUESTIONS
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, marks, read_event, unreadable_event


class Question(NamedTuple):
    step: str
    prompt: str
    asked_at: float
    until: float | None


def questions_table(reader: Reader) -> str:
    return f"({OPEN_QUESTIONS})" if reader.store.version == 1 else "questions"


def questions_of(reader: Reader, runs: Sequence[RunRecord]) -> dict[int, list[Question]]:
    """By the number of the run, for those that have any."""
    by_number = {run.number: run for run in runs}
    sql = f"""SELECT e.run, e.seq, at, type, e.step, data FROM {questions_table(reader)} AS q
        CROSS JOIN events e WHERE q.run IN ({marks(by_number)}) AND e.run = q.run AND e.seq = q.seq
        ORDER BY e.seq"""
    found: dict[int, list[Question]] = {}
    for number, *row in reader.rows(sql, list(by_number)) if runs else ():
        try:
            _, at, _, step, data = read_event(*row)
            question = Question(str(step), shown(data["prompt"]), at, data.get("until"))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            question = Question(
                row[3], str(unreadable_event(by_number[number], error)), row[1], None
            )
        found.setdefault(number, []).append(question)
    return found
