"""Shows a run's output as it comes."""

import time
from collections import defaultdict

from sagactl.actions.command.live_file import LiveLine
from sagactl.cli.terminal import ERR, OUT
from sagactl.cli.views.logs import attempt_lines, events_of_step, printed_line, title_of
from sagactl.core.events import Event, EventType
from sagactl.core.outcomes import EFFECTS
from sagactl.core.transitions import RunStatus
from sagactl.core.values.stored_text import Losses
from sagactl.engine.local.source import JournalSource
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord
from sagactl.reports.attempts import attempts_in, log_of
from sagactl.reports.live import elsewhere, live_lines

_LOOK_EVERY_S = 0.25


class _Running:
    """An attempt that has not ended, and what has been shown of it."""

    def __init__(self, start: Event) -> None:
        self.start, self.next_line = start, 0
        # For each stream, how many lines have been shown, and a hash of them.
        self.shown: dict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))

    def show(self, lines: list[LiveLine]) -> None:
        for number, stream, line in lines:
            if missed := number - self.next_line:
                OUT.say((f"  … {missed:,} lines left out …", "dim"))
            OUT.say(*printed_line(stream, line))
            count, digest = self.shown[stream]
            self.shown[stream], self.next_line = (count + 1, hash((digest, line))), number + 1

    def rest_of(self, stream: str, lines: list[str]) -> list[str]:
        """The stream's final lines, less those already shown if it really starts with them."""
        count, digest = self.shown[stream][0], 0
        for line in lines[:count]:
            digest = hash((digest, line))
        return lines[count:] if digest == self.shown[stream][1] else lines


def follow_logs(reader: Reader, record: RunRecord, step: str | None) -> None:
    """Returns once the run has left the queue and no process drives it."""
    source, losses, seq, place = JournalSource(reader), Losses(), 0, ""
    running: dict[str | None, _Running] = {}
    last_titled = None
    while True:
        record = reader.run(record.number)
        goes_on = record.status == RunStatus.QUEUED or reader.is_driven(record)
        events = reader.events(record, after=seq)
        seq = events[-1].seq if events else seq
        if step is not None and events:
            events = events_of_step(source, record, step, events)
        ended = attempts_in([*(attempt.start for attempt in running.values()), *events])
        for event in events:
            if event.type is EventType.ATTEMPT_STARTED:
                running[event.step] = _Running(event)
            elif event.type in EFFECTS and event.step:
                log, last_titled = log_of(next(ended), losses), None
                OUT.show(attempt_lines(log, running.pop(event.step).rest_of))
        for attempt in running.values():
            lines = live_lines(reader, record, attempt.start)
            if lines := [line for line in lines if line.number >= attempt.next_line]:
                if last_titled is not attempt:
                    title = title_of(attempt.start.step or "", attempt.start.data)
                    OUT.say(*title, ("running" if goes_on else "interrupted", "cyan"))
                attempt.show(lines)
                last_titled = attempt
        if not goes_on:
            return losses.report()
        if running and not place and (place := elsewhere(reader, record)):
            ERR.say((place, "yellow"))
        time.sleep(_LOOK_EVERY_S)
