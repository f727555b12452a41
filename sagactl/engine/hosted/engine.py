"""What the engines have in common whose runs a service keeps, and workers carry on."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import NamedTuple, cast

from sagactl.core.calls import Call
from sagactl.core.events import Event, EventType
from sagactl.core.identity import id_in_hex, spell_id
from sagactl.core.outcomes import EFFECTS
from sagactl.core.transitions import RunStatus
from sagactl.core.values.model import to_json
from sagactl.engine.protocol import Engine, Feature, OnSignal, Settings
from sagactl.engine.run import ReadySaga, Run
from sagactl.errors import UsageError
from sagactl.journal.records import RunRecord
from sagactl.secrets.masking.screen import as_seen
from sagactl.secrets.masking.tokens import shown
from sagactl.spec.definition import Definition

Show = Callable[[list[Event]], None]


class _Speaker(NamedTuple):
    """As much of a call as a display needs."""

    step: str
    key: str


class HostedEngine(Engine):
    def __init__(self, settings: Settings, lacks: Mapping[Feature, str]) -> None:
        self.settings, self.lacks, self._observer = settings, lacks, settings.observer
        self._said: set[str] = set()
        # Set if this process is a worker.
        self._stop_working: asyncio.Event | None = None

    def stop(self, signal: int) -> OnSignal:
        if self._stop_working is None:
            return OnSignal.CANCEL
        if self._stop_working.is_set():
            return OnSignal.DIE
        self._stop_working.set()
        return OnSignal.WAIT

    @property
    def stopped_by(self) -> None:
        """A signal stops the following, and never a run."""

    def is_driven(self, record: RunRecord) -> bool:
        """Workers take up all but a run that waits."""
        return record.status != RunStatus.WAITING

    def load(self, file: str) -> Definition:
        from sagactl.spec.loader import load_saga

        return load_saga(file)[0]

    def prepare(self, definition: Definition, detach: bool) -> ReadySaga:
        return ReadySaga(definition, is_for_elsewhere=True)

    def _say_why(self, run_id: str, why: str) -> None:
        if why not in self._said:
            self._said.add(why)
            self._observer.warn(f"run {run_id} waits: {why}")

    @contextmanager
    def _showing(self, run: Run) -> Iterator[Show]:
        """Stopping this stops only the showing."""
        is_on_show = False

        def show(events: list[Event]) -> None:
            nonlocal is_on_show
            if not is_on_show:
                is_on_show = True
                self._observer.began(run)
            self._show(run, events)

        try:
            try:
                yield show
            finally:
                if is_on_show:
                    self._observer.rested(run)
        except asyncio.CancelledError:
            target = run.record.id + self.settings.option
            lines = [f"run {run.record.id} goes on without this command"]
            lines.append(f"next: sagactl history {target} --follow")
            if Feature.COMPENSATE not in self.lacks:
                lines.append(f"  or: sagactl compensate {target}")
            self._observer.warn("\n".join(lines))
            raise

    def _show(self, run: Run, events: list[Event]) -> None:
        """A command's output comes with its outcome: as it is written, only the worker has it."""
        observer, shown_to = self._observer, 0
        for number, event in enumerate(events):
            has_output = event.type in EFFECTS and not event.data.get("sensitive")
            result = event.data.get("result", {}) if has_output else {}
            for stream in ("stdout", "stderr") if observer.wants_output else ():
                if result.get(stream):
                    observer.committed(run, events[shown_to:number])
                    shown_to = number
                    speaker = cast(Call, _Speaker(event.step or "", _key_of(run, event)))
                    lines = as_seen(shown(result[stream])).split("\n")
                    observer.printed(run, speaker, stream, lines)
        observer.committed(run, events[shown_to:])


def _key_of(run: Run, outcome: Event) -> str:
    for number in reversed(range(outcome.seq)):
        event = run.events[number]
        if event.type is EventType.ATTEMPT_STARTED and event.step == outcome.step:
            return str(event.data["key"])
    return ""


def id_for(place: str, *names: str) -> str:
    """Of a saga's key, or of a run's rerun.

    Idempotency keys follow from the id, so two places must not share one.
    """
    return spell_id(int.from_bytes(sha256(to_json([place, *names]).encode()).digest()))


def renamed(record: RunRecord, run_id: str) -> RunRecord:
    trace_id = record.trace_id.replace(id_in_hex(record.id), id_in_hex(run_id))
    return record._replace(id=run_id, trace_id=trace_id)


def one_found(reference: str, ids: Sequence[str], place: str) -> str:
    if not ids:
        raise UsageError(f"no run '{reference}' in {place}; see `sagactl history`")
    if len(ids) > 1:
        raise UsageError(f"'{reference}' starts several ids ({', '.join(ids)}); type more of it")
    return ids[0]
