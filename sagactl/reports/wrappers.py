"""Keeps out of sight the group `ID+`, which holds a step and its `on_change`.

Where that group is the item of a loop, it has the item's path, and is shown like any other.
"""

from sagactl.core.events import Event, EventType


def is_wrapper(path: str) -> bool:
    return path.endswith("+")


def unwrapped(path: str) -> str:
    """The name of a wrapper is that of its step."""
    return path.removesuffix("+")


def is_shown(event: Event) -> bool:
    """A wrapper has its step's `on_failure`, so it alone tells that a failure is got over."""
    if not is_wrapper(event.step or ""):
        return True
    is_got_over = event.data.get("owes") or event.data.get("tolerated")
    return event.type is EventType.STEP_FAILED and bool(is_got_over)
