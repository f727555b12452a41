"""What the machine asks a host to try."""

from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct

from sagactl.core.identity import Identity
from sagactl.core.plan import Action, Names


class Role(StrEnum):
    FORWARD = "forward"
    PROBE = "probe"
    COMPENSATION = "compensation"


# Asked, with a step's path, an origin and a role, before a request's start is recorded: a call
# that waited for its turn after that would be in doubt, though unsent, if the runner died.
Admit = Callable[[str, str, Role], bool]


class Call(Struct, frozen=True):
    """One attempt at one action."""

    run: Identity
    step: str
    role: Role
    action: Action
    names: Names
    key: str
    forward_key: str
    attempt: int
    # The number of the event that started it, which no other attempt of the run shares.
    seq: int
    timeout_s: float
    # Whether an earlier attempt under this key may have taken effect.
    in_doubt: bool
    # Set if a process that is now gone started it: find out how it ended, and send nothing.
    adopted: bool = False
    # For an adopted call: the `Conditions.boot_id` of the process that started it.
    boot_id: str | None = None

    @property
    def direction(self) -> str:
        return "compensation" if self.role is Role.COMPENSATION else "forward"

    @property
    def traceparent(self) -> str:
        return f"00-{self.run.trace_id}-{self.run.span_id(self.seq)}-{self.run.trace_flags}"
