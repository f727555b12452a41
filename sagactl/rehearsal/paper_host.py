"""The host on which `plan` and `test` run the real machine: nothing is sent, stored or awaited."""

from collections.abc import Sequence
from heapq import heappop, heappush

from sagactl.core.calls import Call, Role
from sagactl.core.notices import Ended, Notice
from sagactl.core.outcomes import Outcome

# 2030-01-01T00:00:00Z
_START = 1893456000.0


class CannotPlayError(Exception):
    """The run cannot be played to an end."""


class PaperHost:
    """Its clock jumps to whatever is due next. A subclass adds `commit` and `_attempt`."""

    def __init__(self) -> None:
        self._now = _START
        self._launched: list[Call] = []
        # A heap of notices, by their time and then by the `seq` of the event that they answer.
        self._due: list[tuple[float, int, Notice]] = []

    async def _attempt(self, call: Call) -> tuple[float, Outcome]:
        """How many seconds the call takes, and how it ends."""
        raise NotImplementedError

    def now(self) -> float:
        return self._now

    def admit(self, step: str, origin: str, role: Role) -> bool:
        return True

    def launch(self, call: Call) -> None:
        self._launched.append(call)

    async def wait(self, until: float | None) -> Sequence[Notice]:
        calls, self._launched = self._launched, []
        for call in calls:
            took_s, outcome = await self._attempt(call)
            heappush(self._due, (self._now + took_s, call.seq, Ended(call.step, outcome)))
        times = [time for time in (until, self._due[0][0] if self._due else None) if time]
        if not times:
            raise CannotPlayError("the run waits for something that no answer brings")
        self._now, notices = max(self._now, min(times)), []
        while self._due and self._due[0][0] <= self._now:
            notices.append(heappop(self._due)[2])
        return notices
