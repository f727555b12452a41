"""Makes a decision once, and keeps it in the workflow's history.

A local activity runs in the process that has the workflow, and Temporal records its result and
not its input. So it can be handed a function, and a replay gets the result without calling it.
"""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from weakref import WeakValueDictionary

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, FailureError

from sagactl.engine.hosted.temporal import limits, wire
from sagactl.engine.hosted.temporal.log import Decision, Log

# The functions that `decide` may call. One goes when its workflow has the answer, or is dropped
# from the worker's cache.
_asked: WeakValueDictionary[str, Callable[[], str]] = WeakValueDictionary()


class UndecidedError(Exception):
    """Nothing was decided, and the question can be put again."""


@activity.defn(name=wire.DECIDE)
async def decide(name: str) -> str:
    try:
        # In a thread, so that a long decision holds up no heartbeat.
        return await asyncio.to_thread(_asked[name])
    except Exception as error:
        raise ApplicationError(" ".join(str(error).split())[:500] or repr(error)) from error


async def recorded(log: Log, make: Callable[[], Decision]) -> Decision:
    pieces: list[str] = []
    room = limits.MAX_HISTORY_BYTES - workflow.info().get_current_history_size()
    room = min(room, limits.MAX_DECISION_BYTES)

    def next_piece() -> str:
        if not pieces:
            pieces.extend(log.in_pieces(make()))
            if (size := sum(map(limits.payload_bytes, pieces))) > room:
                raise ValueError(f"its events take {size:,} bytes, and there is room for {room:,}")
        return pieces.pop(0)

    name = f"{workflow.info().run_id} {id(next_piece)}"
    _asked[name] = next_piece
    while True:
        asking = workflow.start_local_activity(
            wire.DECIDE,
            name,
            start_to_close_timeout=timedelta(minutes=5),
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
        try:
            # Shielded, so that a cancelled workflow is not mistaken for a failed decision.
            piece = await asyncio.shield(asking)
        except FailureError as error:
            raise UndecidedError(error.message) from None
        if decision := log.take_piece(piece):
            return decision
        # Ends the workflow task, since all that one task records must fit in one message.
        await workflow.sleep(0.001)
