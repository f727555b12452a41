"""How a run's progress gets out."""

from collections.abc import Sequence

from sagactl.core.calls import Call
from sagactl.core.events import Event
from sagactl.engine.run import Run


class Observer:
    """Shows nothing. Whatever is overridden must never raise: no display may stop a run."""

    wants_output = False

    def began(self, run: Run) -> None:
        """This process has taken the run up."""

    def committed(self, run: Run, events: Sequence[Event]) -> None:
        """The events are durable, and sealed."""

    def stretch_ended(self, run: Run, events: Sequence[Event]) -> None:
        """All the events from one rest to the next, those of a process that died included."""

    def printed(self, run: Run, call: Call, stream: str, lines: list[str]) -> None:
        """A running command wrote these lines, which are masked."""

    def rested(self, run: Run) -> None:
        """This process has let the run go."""

    def warn(self, text: str) -> None:
        """Something that even `--quiet` lets through."""

    def note(self, text: str) -> None:
        """Something that a person should know, and that is no event."""
