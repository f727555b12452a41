"""Reads an approval's answer from a state machine that an earlier release made.

Such a machine passes on only the `answer` field of the output that was sent with the token.
"""

from collections.abc import Mapping
from typing import Any


def older_answer(turn: Mapping[str, object]) -> dict[str, Any] | None:
    """What today's `sent` field would hold. None if the turn has no answer in the old form."""
    is_older = "answer" in turn and "sent" not in turn
    return {"output": {"answer": turn["answer"]}} if is_older else None
