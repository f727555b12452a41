"""Progress on a terminal: the steps of one run, redrawn in place."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from rich.console import Group
from rich.text import Text

from sagactl.cli.terminal import ERR, styled
from sagactl.cli.views.progress_lines import Progress
from sagactl.core.calls import Call, Role
from sagactl.core.events import Event
from sagactl.core.plan import Kind
from sagactl.core.steps import StepState
from sagactl.core.transitions import BUSY, Status
from sagactl.engine.run import Run
from sagactl.reports.lines import Line, Span, columns
from sagactl.reports.report import label_of
from sagactl.reports.words import STYLES, duration, status_span
from sagactl.reports.wrappers import is_wrapper, unwrapped
from sagactl.spec.compiler import FAILED_STEP, PUBLISH_ATTEMPTS

_REDRAW_EVERY_S = 0.1
_OUTPUT_LINES = 5
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MARKS = {
    Status.PENDING: "·",
    Status.COMPLETED: "✓",
    Status.SKIPPED: "-",
    Status.FAILED: "✗",
    Status.CANCELLED: "✗",
    Status.COMPENSATED: "↩",
    Status.STUCK: "!",
}
_TROUBLED = (Status.FAILED, Status.STUCK)


class LiveView(Progress):
    wants_output = True

    def began(self, run: Run) -> None:
        self._run = run
        self._output: dict[str, deque[str]] = {}
        self._took_s: dict[str, float] = {}
        # The children of each block by status, kept up as events come so that none is rescanned.
        self._seen: dict[StepState, Status] = {}
        self._members: dict[StepState | None, dict[Status, dict[StepState, None]]] = {}
        for step in run.state.steps.values():
            self._track(step)
        self._live = ERR.live(transient=False)
        self._live.start()
        self._redrawing = asyncio.get_running_loop().create_task(self._redraw())

    def committed(self, run: Run, events: Sequence[Event]) -> None:
        for event in events:
            if step := run.state.steps.get(event.step or ""):
                self._track(step)
                if step.status in (Status.COMPLETED, Status.FAILED) and step.started_at:
                    self._took_s[step.path] = event.at - step.started_at
                elif step.status is Status.COMPENSATING:
                    self._took_s.pop(step.path, None)
                if "attempt" in event.data or step.status in (Status.COMPLETED, Status.COMPENSATED):
                    self._output.pop(step.path, None)

    def printed(self, run: Run, call: Call, stream: str, lines: list[str]) -> None:
        latest = [line.expandtabs() for line in lines[-_OUTPUT_LINES:]]
        self._output.setdefault(call.step, deque(maxlen=_OUTPUT_LINES)).extend(latest)

    def rested(self, run: Run) -> None:
        self._redrawing.cancel()
        self._live.update(self._picture(is_last=True))
        self._live.stop()
        ERR.say()

    def note(self, text: str) -> None:
        ERR.say((text, "yellow"))

    async def _redraw(self) -> None:
        while True:
            self._live.update(self._picture(is_last=False), refresh=True)
            await asyncio.sleep(_REDRAW_EVERY_S)

    def _track(self, step: StepState) -> None:
        members = self._members.setdefault(step.parent, {})
        if before := self._seen.get(step):
            del members[before][step]
        if step.status is not Status.PENDING:
            self._seen[step] = step.status
            members.setdefault(step.status, {})[step] = None

    def _picture(self, is_last: bool) -> Group:
        state, record = self._run.state, self._run.record
        room = max(ERR.console.height - 3, 5)
        tops = [state.root, *state.epilogues[-1:]]
        entries = []
        for most in (room, 8, 3, 1):
            entries = [entry for top in tops for entry in self._entries(top, 0, most, room)]
            if len(entries) <= room:
                break
        entries = entries[:room]
        steps = [(step, depth) for step, depth in entries if isinstance(step, StepState)]
        rows = iter(columns([self._row(step, depth, is_last) for step, depth in steps]))
        with_output = sum(step.path in self._output for step, _ in steps)
        output_lines = min((room - len(entries)) // max(with_output, 1), _OUTPUT_LINES)

        lines: list[Line] = [[f"{record.saga} ", (record.id, "bold")]]
        for step, depth in entries:
            if isinstance(step, str):
                lines.append([("  " * (depth + 1) + step, "dim")])
                continue
            lines.append(next(rows))
            output = list(self._output.get(step.path, ()))[-output_lines:] if output_lines else []
            lines += [[("  " * (depth + 2) + f"│ {line}", "dim")] for line in output]
        return Group(*(_one_line(line) for line in lines))

    def _entries(
        self, block: StepState, depth: int, most: int, room: int
    ) -> Iterator[tuple[StepState | str, int]]:
        """The block's children if they are few; otherwise those that need watching, and a count."""
        children: Sequence[StepState] = block.children
        if len(children) > (min(most, 8) if block.plan.kind is Kind.LOOP else max(most, room // 2)):
            members = self._members.get(block, {})
            watched = (step for status in (*BUSY, *_TROUBLED) for step in members.get(status, ()))
            children = [step for step, _ in zip(watched, range(min(most, 8)), strict=False)]
            if block.plan.kind is not Kind.LOOP:
                yield f"… {self._tally(block)}", depth
        for child in children:
            if child.plan.id == FAILED_STEP and child.status is Status.SKIPPED:
                continue  # The compiler added this step, and it had nothing to do.
            if is_wrapper(child.path) and child.children:
                yield from self._entries(child, depth, most, room)
                continue
            yield child, depth
            if child.status in BUSY or child.status in _TROUBLED:
                yield from self._entries(child, depth + 1, most, room)

    def _tally(self, block: StepState) -> str:
        counts = Counter({s: len(steps) for s, steps in self._members.get(block, {}).items()})
        counts[Status.PENDING] = len(block.children) - counts.total()
        return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)

    def _row(self, step: StepState, depth: int, is_last: bool) -> list[Span]:
        now, status = time.time(), str(step.status)
        spinner = "…" if is_last else _SPINNER[int(now * 10) % len(_SPINNER)]
        if step in self._run.state.waiting and step.current is None:
            status = "waiting"
        elif step.possible_effect.is_unsure and (is_last or step.status is Status.FAILED):
            status = status if step.status is Status.STUCK else "in doubt"
        took_s = self._took_s.get(step.path)
        if step.status is Status.RUNNING and step.started_at:
            took_s = now - step.started_at
        is_item = step.parent is not None and step.parent.plan.kind is Kind.LOOP
        name = unwrapped(step.plan.id) + (step.path[step.path.rfind("[") :] if is_item else "")
        if is_item:
            name += label_of(self._run, step).removeprefix(step.path)
        return [
            (f"{'  ' * (depth + 1)}{_MARKS.get(step.status, spinner)} {name}", STYLES[status]),
            status_span(status),
            ("" if took_s is None else duration(took_s), "dim"),
            self._run.mask(self._detail(step, now)),
        ]

    def _detail(self, step: StepState, now: float) -> str:
        attempts = step.current
        left = "" if step.wake_at is None else duration(step.wake_at - now)
        if step.status not in BUSY and (error := step.compensation_error or step.error):
            return error
        if step.plan.kind is Kind.LOOP:
            return self._tally(step)
        if origin := self._run.state.held.get(step):
            return f"waiting for its turn at {origin}"
        if step.prompt is not None:
            return step.prompt
        if attempts is None:
            return left and f"{left} left"
        if attempts.action.poll:
            return f"round {attempts.count}" + (left and f", again in {left}")
        if left:
            if not (error := attempts.outcome.error if attempts.outcome else None):
                return f"looking again in {left}"
            most = attempts.action.retry.attempts
            of = "" if most == PUBLISH_ATTEMPTS else f" of {most}"
            return f"attempt {attempts.failures + 1}{of} in {left}; {error}"
        if attempts.role is Role.PROBE:
            return "reading its snapshot" if attempts.action.moment else "probing"
        return f"attempt {attempts.count}" if attempts.count > 1 else ""


def _one_line(line: Line) -> Text:
    text = styled(line)
    text.no_wrap, text.overflow = True, "ellipsis"
    return text
