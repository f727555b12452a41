"""Keeps an execution inside the limits of Step Functions.

It fails an execution at 25,000 events of history, or at a payload of 256 KiB, wherever it is.
Every task is sent the whole log, so forward work stops while there is still room to undo it.
"""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from sagactl.core.outcomes import Outcome
from sagactl.core.plan import ExpressionError
from sagactl.core.state import Phase, RunState
from sagactl.core.steps import StepState
from sagactl.core.values.model import to_json
from sagactl.engine.hosted.step_functions import wire
from sagactl.journal.records import RunRecord
from sagactl.secrets.masking.vault import Vault

# A task takes five events, and the states around it up to about seven more.
FORWARD_TASKS, ALL_TASKS = 850, 1800
MOST_STEPS = 800
# The service forgets a run's entry and its lock after 90 days, which leaves ten to undo it.
FORWARD_DAYS = 80
FORWARD_S = FORWARD_DAYS * 24 * 3600
TOO_LATE = f"a run on Step Functions must end within {FORWARD_DAYS} days"
# A Map state runs no more items at once.
MOST_AT_ONCE = 40
# Sizes of a task's input, past which forward work stops, results are cut, and nothing is tried.
FORWARD_BYTES, RESULTS_BYTES, ALL_BYTES = 120 * 2**10, 144 * 2**10, 232 * 2**10
MAX_SAGA_BYTES = 48 * 2**10
MAX_RECORD_BYTES = 32 * 2**10
# The limit for one packed value. With the events around it, it must fit in a failure's cause.
MAX_VALUE_BYTES, MAX_CAUSE_CHARS = 20 * 2**10, 32_768
_LEAST_VALUE_BYTES = 512
_TEXTS: tuple[Literal["text", "stdout", "stderr"], ...] = ("text", "stdout", "stderr")


def time_left_s(state: RunState, now: float) -> float:
    if state.phase is not Phase.FORWARD or state.halt is not None:
        return math.inf
    return (state.started_at or now) + FORWARD_S - now


def refuse_large_inputs(record: RunRecord, error: type[Exception]) -> None:
    if len(to_json(wire.encode_record(record))) > MAX_RECORD_BYTES:
        limit = MAX_RECORD_BYTES // 2**10
        raise error(f"the inputs are over the limit of {limit} KiB on Step Functions")


class Budget:
    def __init__(
        self, task: wire.Task, tasks: Sequence[int], branch: StepState | None, encrypts: bool
    ) -> None:
        """`tasks` counts the tasks in each log. Each sibling branch is assumed to use as much."""
        blocks = list(branch.outwards())[:0:-1] if branch else []
        widths = [1]
        for block in blocks:
            if block.plan.concurrency > 1:
                width = min(block.plan.concurrency, len(block.children), MOST_AT_ONCE)
                widths.append(widths[-1] * width)
        self._tasks = sum(count * width for count, width in zip(tasks, widths, strict=True))
        self._bytes = len(task["saga"]) + len(to_json(task.get("record", "")))
        logs = task.get("logs", [""])
        self._bytes += sum(len(log) * width for log, width in zip(logs, widths, strict=True))
        share = (RESULTS_BYTES - self._bytes) // widths[-1]
        self._value_bytes = max(min(share, MAX_VALUE_BYTES), _LEAST_VALUE_BYTES)
        self._encrypts = encrypts

    @property
    def why_not_forward(self) -> str | None:
        return self._why(FORWARD_TASKS, FORWARD_BYTES, "has room left only to undo the run")

    @property
    def why_nothing(self) -> str | None:
        return self._why(ALL_TASKS, ALL_BYTES, "has no room for another attempt")

    def _why(self, most_tasks: int, most_bytes: int, verdict: str) -> str | None:
        if self._tasks >= most_tasks:
            return f"after {most_tasks:,} tasks, the history on Step Functions {verdict}"
        if self._bytes >= most_bytes:
            return f"with {most_bytes // 2**10} KiB of results, a task on Step Functions {verdict}"
        return None

    def _is_too_large(self, value: object) -> bool:
        text = to_json(value)
        # Ciphertext does not compress.
        size = len(wire.pack(text)) + (len(text) * 3 // 2 if self._encrypts else 0)
        return size > self._value_bytes

    def _too_large(self) -> str:
        return f"it is over the {self._value_bytes:,} bytes, compressed, that Step Functions allows"

    def check_size(self, value: object) -> None:
        if self._is_too_large(value):
            raise ExpressionError(self._too_large())

    def fitted(self, outcome: Outcome, vault: Vault) -> Outcome:
        """Cuts a result's texts, and then drops its headers, if it is too large."""
        if outcome.result is None or not self._is_too_large(outcome.result):
            return outcome
        result, kept_chars = outcome.result.copy(), self._value_bytes // 16
        cut: list[str] = []
        for name in _TEXTS:
            if len(result.get(name, "")) > kept_chars:
                result[name] = vault.head(result[name], kept_chars)
                cut.append(name)
        if "headers" in result and self._is_too_large(result):
            result["headers"] = {}
            cut.append("headers")
        result["incomplete"] = result.get("incomplete", {}) | dict.fromkeys(cut, self._too_large())
        return replace(outcome, result=result)
