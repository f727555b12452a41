"""Keeps reading within the rates that AWS allows an account, which are token buckets."""

import asyncio

# The size of each bucket and its refill per second, in the regions that have the least.
BUCKETS = {
    "describe_execution": (250, 10),
    "get_execution_history": (400, 20),
    "list_executions": (100, 2),
}
# The rest is left for whatever else uses the account.
_SHARE = 0.8


class Pace:
    def __init__(self, size: int, per_s: int) -> None:
        self._call_s, self._filling_s = 1 / (per_s * _SHARE), size / per_s
        # When the bucket will be full again.
        self._full_at = 0.0

    async def take_turn(self) -> None:
        now = asyncio.get_running_loop().time()
        self._full_at = max(self._full_at, now) + self._call_s
        await asyncio.sleep(self._full_at - self._filling_s - now)

    def note_empty(self) -> None:
        """After a call was throttled: other clients of the account have emptied the bucket."""
        self._full_at = max(self._full_at, asyncio.get_running_loop().time() + self._filling_s)
