"""The one loop that orders the work: decide, commit, then act."""

from collections.abc import Sequence
from typing import Protocol

from sagactl.core.calls import Call, Role
from sagactl.core.events import Event
from sagactl.core.machine import Machine
from sagactl.core.notices import Notice


class Host(Protocol):
    """All that a run needs of the world."""

    def now(self) -> float:
        """Seconds since the epoch."""

    def admit(self, step: str, origin: str, role: Role) -> bool:
        """Whether a request may start now. If not, `wait` brings `Admitted` when it may."""

    async def commit(self, events: Sequence[Event]) -> None:
        """Returns once all the events are durable. If it raises, all or none of them are."""

    def launch(self, call: Call) -> None:
        """Starts one attempt. Its outcome comes back from `wait`, as `Ended`."""

    async def wait(self, until: float | None) -> Sequence[Notice]:
        """Returns as soon as there are notices, or with none at `until`."""


async def drive(machine: Machine, host: Host, notices: Sequence[Notice]) -> None:
    """Carries a run, new or replayed, until it is at rest. The `notices` set it going."""
    while True:
        now = host.now()
        for item in notices:
            machine.receive(item, now)
        events, calls = machine.decide(now, host.admit)
        if events:
            await host.commit(events)
        if machine.at_rest:
            return
        for call in calls:
            host.launch(call)
        notices = await host.wait(machine.wake_at())
