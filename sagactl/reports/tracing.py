"""Sends runs to an OpenTelemetry collector, under the span ids that participants were given.

Spans are made from committed events, a stretch at a time: from one rest of the run to the next.
So a process also sends the spans that a killed one could not. They are sent on a thread of their
own, so that no collector can hold a run up.
"""

import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from queue import Full, Queue
from typing import TYPE_CHECKING, NamedTuple

from sagactl import __version__
from sagactl.core.events import Event, EventType
from sagactl.core.identity import Identity
from sagactl.engine.run import Run
from sagactl.reports.attempts import NOT_YET
from sagactl.reports.lines import safe
from sagactl.reports.timeline import intervals_of

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExporter

# How long a process that is done waits for the collector.
_PATIENCE_S = 2.0
_MOST_QUEUED = 20_000
_SPANS_PER_REQUEST = 512


class _Span(NamedTuple):
    name: str
    run: Identity
    span_id: str
    parent_id: str | None
    start: float
    end: float
    attributes: Mapping[str, str | int]
    error: str | None
    is_call: bool


def is_installed() -> bool:
    with suppress(ModuleNotFoundError):
        return find_spec("opentelemetry.exporter.otlp.proto.http") is not None
    return False


class Tracer:
    def __init__(self) -> None:
        self._queue: Queue[list[_Span] | None] = Queue(_MOST_QUEUED)
        self._ready, self._has_lost = threading.Event(), False
        self._thread = threading.Thread(target=self._send_all, daemon=True)
        self._thread.start()

    def add(self, run: Run, stretch: Sequence[Event]) -> None:
        if not int(run.state.identity.trace_flags, 16) & 1:
            return  # It is not sampled.
        try:
            self._queue.put_nowait(list(_spans_of(run, stretch)))
        except Full:
            self._has_lost = True

    def close(self) -> bool:
        """Whether the collector has taken all that was added."""
        with suppress(Full):
            self._queue.put_nowait(None)
        # On a busy machine, loading the exporter would use up the collector's time.
        self._ready.wait()
        self._thread.join(_PATIENCE_S)
        return not self._thread.is_alive() and not self._has_lost

    def _send_all(self) -> None:
        # The library's warnings would end up between the lines of a run's progress.
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL + 1)
        try:
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace.export import SpanExportResult

            exporter = _exporter()
            self._ready.set()
            resource = Resource.create()
            if str(resource.attributes["service.name"]).startswith("unknown_service"):
                resource = resource.merge(Resource({"service.name": "sagactl"}))
            waiting: list[ReadableSpan] = []
            while (spans := self._queue.get()) is not None or waiting:
                waiting += [_readable(span, resource) for span in spans or ()]
                while waiting and (self._queue.empty() or len(waiting) >= _SPANS_PER_REQUEST):
                    result = exporter.export(waiting[:_SPANS_PER_REQUEST])
                    self._has_lost |= result is not SpanExportResult.SUCCESS
                    del waiting[:_SPANS_PER_REQUEST]
                if spans is None:
                    return
        except Exception:
            self._has_lost = True
            self._ready.set()


def _exporter() -> "SpanExporter":
    names = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    protocol = next(filter(None, map(os.environ.get, names)), "")
    package = "grpc" if protocol == "grpc" else "http"
    module = import_module(f"opentelemetry.exporter.otlp.proto.{package}.trace_exporter")
    exporter: SpanExporter = module.OTLPSpanExporter()
    return exporter


def _spans_of(run: Run, stretch: Sequence[Event]) -> Iterator[_Span]:
    """The run's first stretch is the root. Each later one, a resume, is a child of it."""
    identity = run.state.identity
    first, last, saga = stretch[0], stretch[-1], run.record.saga
    own = identity.span_id(1 - first.seq)
    common = {"saga.id": identity.run_id, "saga.name": saga}
    is_root = first.seq == 1
    status = last.type.removeprefix("run_")
    is_failure = status in ("compensated", "stuck", "paused")
    sequel = "escalation" if first.type is EventType.RUN_ESCALATING else "resumed"
    yield _Span(
        saga if is_root else f"{saga} {sequel}",
        identity,
        own,
        first.data.get("parent_span") if is_root else identity.span_id(0),
        first.at,
        last.at,
        common | {"saga.status": status},
        (run.status_row().error or status) if is_failure else None,
        is_call=False,
    )
    for interval in intervals_of(stretch):
        data = interval.opening.data
        attributes = common | {"saga.step": interval.step}
        error = None
        if interval.is_attempt:
            outcome = "ok" if interval.outcome == NOT_YET else interval.outcome or "in doubt"
            attributes |= {f"saga.{name}": data[name] for name in ("attempt", "key")}
            attributes |= {"saga.direction": interval.kind, "saga.outcome": outcome}
            error = None if outcome == "ok" else interval.detail or "interrupted"
        yield _Span(
            interval.step if interval.kind == "forward" else f"{interval.step} {interval.kind}",
            identity,
            identity.span_id(interval.opening.seq),
            own,
            interval.start,
            interval.end or last.at,
            attributes,
            error,
            interval.is_attempt,
        )


def _readable(span: _Span, resource: "Resource") -> "ReadableSpan":
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope
    from opentelemetry.trace import (
        SpanContext,
        SpanKind,
        Status,
        StatusCode,
        TraceFlags,
        TraceState,
    )

    run = span.run
    flags, state = TraceFlags(int(run.trace_flags, 16)), TraceState.from_header([run.trace_state])

    def context(span_id: str) -> SpanContext:
        return SpanContext(int(run.trace_id, 16), int(span_id, 16), False, flags, state)

    return ReadableSpan(
        span.name,
        context(span.span_id),
        context(span.parent_id) if span.parent_id else None,
        resource,
        span.attributes,
        kind=SpanKind.CLIENT if span.is_call else SpanKind.INTERNAL,
        status=Status(StatusCode.ERROR, safe(span.error)) if span.error else Status(StatusCode.OK),
        start_time=int(span.start * 1e9),
        end_time=int(max(span.end, span.start) * 1e9),
        instrumentation_scope=InstrumentationScope("sagactl", __version__),
    )
