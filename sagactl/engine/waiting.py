"""All that reading needs of asyncio, which would add a quarter to the time of `history`."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")


def wait_for(result: Awaitable[T], new_loop: "Callable[[], AbstractEventLoop] | None" = None) -> T:
    """Under `asyncio.run`, Ctrl-C would not interrupt a call that blocks."""
    import asyncio

    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.get_loop().run_until_complete(result)


async def sleep(seconds: float) -> None:
    import asyncio

    await asyncio.sleep(seconds)
