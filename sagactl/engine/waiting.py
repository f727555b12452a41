"""Ways to wait. Each loads asyncio itself, which would add a quarter to the time of `history`."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")


def wait_for(result: Awaitable[T], new_loop: "Callable[[], AbstractEventLoop] | None" = None) -> T:
    """Like `asyncio.run`, under which Ctrl-C would not interrupt a call that blocks."""
    import asyncio

    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.get_loop().run_until_complete(result)


async def sleep(seconds: float) -> None:
    import asyncio

    await asyncio.sleep(seconds)


async def together(chores: Iterable[Awaitable[None]]) -> None:
    """A failure stops the others. Unlike a TaskGroup, it raises that error itself."""
    import asyncio

    tasks = [asyncio.ensure_future(chore) for chore in chores]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
