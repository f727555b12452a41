"""Run ids, idempotency keys and trace context.

A run's id is spelt out in the first bits of its keys and of its own trace id, so a key found in a
participant's log leads back to the run with no index.
"""

from hashlib import blake2b
from typing import NamedTuple

from sagactl.core.event_data import Start

# Crockford's base 32: no letter that reads as a digit, and `last` is never a prefix.
ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"
ID_LENGTH = 12
# A run that an event started has this, and then the event's correlation id, for its key.
CORRELATION_KEY = "correlation:"
# The flags of a trace, unless the start of its run says otherwise.
SAMPLED = "01"
_TO_STANDARD_DIGITS = str.maketrans(ALPHABET, "0123456789abcdefghijklmnopqrstuv")


def spell_id(bits: int) -> str:
    """The id for the lowest 60 of these bits."""
    return "".join([ALPHABET[bits >> shift & 31] for shift in range(55, -1, -5)])


def id_in_hex(run_id: str) -> str:
    return f"{int(run_id.translate(_TO_STANDARD_DIGITS), 32):015x}"


def correlation_of(run_id: str, key: str | None) -> str:
    is_reaction = key is not None and key.startswith(CORRELATION_KEY)
    return key.removeprefix(CORRELATION_KEY) if key and is_reaction else run_id


class Parent(NamedTuple):
    """What a new run takes from the trace that it joins. It travels between processes as text."""

    span: str = ""
    # Those of `traceparent`, less the one for "sampled".
    flags: int = 0
    # The share of traces that are sampled.
    ratio: float = 1.0
    state: str = ""

    def to_text(self) -> str:
        return self.span if self == Parent(self.span) else " ".join(map(str, self))

    @classmethod
    def from_text(cls, text: str) -> "Parent":
        if " " not in text:
            return cls(text)
        span, flags, ratio, state = text.split(" ", 3)
        return cls(span, int(flags), float(ratio), state)

    def as_data(self, trace_id: str) -> Start:
        """What the start of a run records, so that whoever resumes it says the same."""
        is_sampled = int(trace_id[16:], 16) < self.ratio * 2**64
        flags = f"{self.flags | is_sampled:02x}"
        data: Start = {"parent_span": self.span} if self.span else {}
        if self.state:
            data["trace_state"] = self.state
        if flags != SAMPLED:
            data["trace_flags"] = flags
        return data


class Identity:
    """Derives all that names a run's calls, the same in every process."""

    __slots__ = ("_key_start", "correlation_id", "run_id", "trace_flags", "trace_id", "trace_state")

    def __init__(self, run_id: str, trace_id: str, key: str | None = None) -> None:
        self.run_id = run_id
        self.correlation_id = correlation_of(run_id, key)
        self.trace_id = trace_id
        self.trace_flags, self.trace_state = SAMPLED, ""
        digits = id_in_hex(run_id)
        self._key_start = f"{digits[:8]}-{digits[8:12]}-8{digits[12:]}-8"

    def key(self, step: str, role: str, index: int = 0, round: int = 0) -> str:
        """A version 8 UUID."""
        digest = self._digest(f"{step} {role} {index} {round}")
        return f"{self._key_start}{digest[:3]}-{digest[3:15]}"

    def span_id(self, seq: int) -> str:
        """The span of the attempt that the event numbered `seq` started."""
        return self._digest(str(seq))

    def jitter(self, seq: int) -> float:
        """A number from 0 to 1 that spreads the retries of different runs apart."""
        return int(self._digest(f"jitter {seq}"), 16) / 2**64

    def _digest(self, text: str) -> str:
        return blake2b(f"{self.run_id} {text}".encode(), digest_size=8).hexdigest()
