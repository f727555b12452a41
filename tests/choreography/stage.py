"""Listeners on a test's broker and journal, and what they have done."""

import time
from collections import Counter
from itertools import count

from sagactl.journal.reader import Reader
from tests.choreography.stream import Stream
from tests.support.cli import wait_until
from tests.support.standins import SAGAS

TRIP = [SAGAS / "choreography" / f"{name}.yaml" for name in ("flight", "hotel", "car")]
HOTEL = """
    name: hotel
    trigger: {start: Flown, compensate: Cancelled, failed: Cancelled}
    inputs:
      guest: {type: string}
      nights: {type: integer, minimum: 1, default: 1}
    steps:
      - id: room
        shell: echo "book $INPUT_GUEST" >> log
        compensate:
          shell: echo "cancel $INPUT_GUEST" >> log
"""


class Stage:
    def __init__(self, cli, nats):
        cli.env["SAGACTL_BROKER"] = nats.url
        self.stream = Stream(nats.url)
        self._cli, self._numbers = cli, count()

    def listen(self, *arguments, **options):
        """It writes to a file, since a pipe that nobody reads would fill and stop it."""
        log = self._cli.folder / f"listener{next(self._numbers)}.log"
        with log.open("w") as file:
            process = self._cli.start("listen", *arguments, stdout=file, stderr=file, **options)
        process.said = log.read_text
        return process

    def runs(self):
        with Reader.open(str(self._cli.journal)) as reader:
            return reader.runs("1 = 1 ORDER BY number")

    def is_at_rest(self):
        with Reader.open(str(self._cli.journal)) as reader:
            busy = "status IN ('queued', 'running', 'compensating')"
            return not reader.inbox() and not reader.runs(f"{busy} LIMIT 1")

    def is_settled(self, consumers):
        """A run publishes before it rests, and an event is journaled before it is acknowledged."""
        time.sleep(0.1)  # A look is too dear to take at every poll.
        before = self.runs()
        is_quiet = self.is_at_rest() and self.stream.is_drained(consumers) and self.is_at_rest()
        return is_quiet and self.runs() == before

    def settle(self, consumers=2):
        """Waits until nothing more can happen, and counts the runs by their state."""
        wait_until(lambda: self.is_settled(consumers), 120)
        return Counter(run.status for run in self.runs())
