"""Reads the W3C trace context that a run is started in, and how its spans are sampled."""

import os
import re
from contextlib import suppress

from sagactl.core.identity import Parent

# A later version may add fields, which are to be passed over.
_TRACEPARENT = (
    r"(?!ff|00.{54})[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?"
)
_TRACE_MEMBER = r"[a-z0-9][-a-z0-9_*/@]{0,255}=[ -+\--<>-~]{1,256}"
_MOST_TRACE_MEMBERS = 32
# The only flag besides "sampled" that has a meaning. The others must not be passed on.
_RANDOM_TRACE_ID = 2


def inherited_trace() -> tuple[str | None, str | None]:
    """The trace that this process was started in, and the text of its `Parent` there."""
    match = re.fullmatch(_TRACEPARENT, os.environ.get("TRACEPARENT", "").strip())
    if not match:
        return None, Parent(ratio=_sampled_share(None)).to_text() or None
    flags = int(match[3], 16)
    ratio = _sampled_share(bool(flags & 1))
    return match[1], Parent(match[2], flags & _RANDOM_TRACE_ID, ratio, _trace_state()).to_text()


def trace_in(traceparent: str) -> tuple[str | None, str | None]:
    match = re.fullmatch(_TRACEPARENT, traceparent.strip())
    return (match[1], match[2]) if match else (None, None)


def _trace_state() -> str:
    parts = (part.strip(" \t") for part in os.environ.get("TRACESTATE", "").split(","))
    members = [part for part in parts if re.fullmatch(_TRACE_MEMBER, part)]
    return ",".join(members[:_MOST_TRACE_MEMBERS])


def _sampled_share(is_parent_sampled: bool | None) -> float:
    """By OpenTelemetry's variables. Values that are not understood count as unset."""
    sampler = os.environ.get("OTEL_TRACES_SAMPLER", "").strip().lower()
    if is_parent_sampled is not None and sampler not in ("always_on", "always_off", "traceidratio"):
        return float(is_parent_sampled)
    sampler = sampler.removeprefix("parentbased_")
    if sampler == "traceidratio":
        with suppress(ValueError):
            if 0 <= (ratio := float(os.environ.get("OTEL_TRACES_SAMPLER_ARG", ""))) <= 1:
                return ratio
    return 0.0 if sampler == "always_off" else 1.0
