"""Temporal's limits, and how a run is kept inside them.

Temporal ends a workflow whose history passes 51,200 events or 50 MB. It refuses a payload of 2 MB,
and a workflow's 2,001st pending activity.
"""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from sagactl.core.event_data import Result
from sagactl.core.outcomes import Outcome
from sagactl.core.values.model import to_json
from sagactl.engine.hosted.temporal import wire
from sagactl.errors import UsageError
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.definition import Definition

MAX_START_BYTES = 2**20
MAX_RESULT_BYTES = 256 * 2**10
# The limit for a result once the forward budget is spent, so that thousands of undos still fit.
MAX_LATE_RESULT_BYTES = 8 * 2**10
MAX_STEPS = 2500
# Skipped steps count too: each has an event in the history.
MAX_STEPS_WITH_ITEMS = 10_000
MOST_IN_FLIGHT = 64
PAGE_BYTES = 512 * 2**10
# Loops' items, child sagas' inputs and outputs can make a decision's events this large.
MAX_DECISION_BYTES = 8 * 2**20
MAX_HISTORY_BYTES = 49 * 10**6


class Budget(NamedTuple):
    events: int
    size: int


# Going forward stops early enough to leave room for undoing all that was done.
FORWARD_BUDGET = Budget(20_000, 14 * 10**6)
WHOLE_BUDGET = Budget(48_000, 45 * 10**6)
# Timers go on for a little longer than attempts, so that a retry fails rather than hangs.
SPARE_EVENTS_FOR_TIMERS = 1000
# A run that queues for its lock starts a fresh history after so many. No decision records this
# figure, so the history of a queuing run replays only if it stays the same.
MOST_EVENTS_IN_QUEUE = 500


def payload_bytes(text: str) -> int:
    """The size of a text as a payload, for which Temporal's converter makes a JSON string of it."""
    return len(to_json(text))


def refuse_unless_it_fits(definition: Definition, start: wire.Start) -> None:
    count = sum(1 for _ in definition.steps())
    if count > MAX_STEPS:
        raise UsageError(f"it has {count:,} steps; Temporal's history has room for {MAX_STEPS:,}")
    if payload_bytes(start.encode()) > MAX_START_BYTES:
        raise UsageError("the saga and its inputs are over the limit of 1 MiB on Temporal")
    for place, part in definition.machine_expressions():
        if part.reads("secrets"):
            raise UsageError(
                f"{place} computes with a secret, which a workflow on Temporal never sees; "
                "use the secret in an action, and go by its result"
            )


def fit_for_history(outcome: Outcome, secrets: Vault, most_bytes: int) -> str:
    """Encodes an outcome with its secrets sealed, and its texts cut if the whole is too long."""
    whole = outcome.result and secrets.seal_result(outcome.result)
    sealed = replace(outcome, result=whole, error=secrets.seal(outcome.error))
    if outcome.result is None or payload_bytes(wire.encode_fields(sealed)) <= most_bytes:
        return wire.encode_fields(sealed)
    result, kept_chars = (sealed.result or Result()).copy(), most_bytes // 32
    why = f"it is over the limit of {most_bytes // 2**10} KiB for a result on Temporal"
    texts: tuple[Literal["text", "stdout", "stderr"], ...] = ("text", "stdout", "stderr")
    for name in texts:
        if len(result.get(name, "")) > kept_chars:
            result[name] = secrets.head(outcome.result[name], kept_chars)
            result["incomplete"] = result.get("incomplete", {}) | {name: why}
    return wire.encode_fields(replace(sealed, result=result))
