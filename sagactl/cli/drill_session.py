"""Takes a drill through its scenarios, and says how it went."""

import sys
from collections.abc import Callable
from contextlib import suppress

from sagactl.cli.session import Session
from sagactl.cli.terminal import ERR, OUT, can_ask
from sagactl.cli.views.drill import DrillReport
from sagactl.cli.views.job_summary import add_to_job_summary
from sagactl.cli.views.progress_lines import Progress
from sagactl.core.transitions import RunStatus
from sagactl.engine.local.runner import Runner
from sagactl.engine.tally import pattern_of
from sagactl.errors import ExitCode, SagactlError, UsageError, did_you_mean
from sagactl.rehearsal.drill import Drill, Result
from sagactl.rehearsal.scenarios import Fault, Scenario
from sagactl.reports.report import Report
from sagactl.reports.summary import Summary
from sagactl.reports.words import counted, duration

# A run that parked would be left half done, so a drill sits out whatever waits are left.
_NEVER = "36500d"


def chosen(scenarios: list[Scenario], every: list[Scenario], only: list[str]) -> list[Scenario]:
    """The scenarios that `--only` names. `every` also has those that need `--past-pivot`."""
    wanted, known = [pattern_of(name) for name in only], _names_of(scenarios)
    for name in wanted:
        if name not in known:
            hint = did_you_mean(name, known) or "; write STEP, STEP:FAULT or none"
            if name in _names_of(every):
                hint = " short of its pivot; add --past-pivot"
            elif (step := name.partition(":")[0]) in known:
                faults = ", ".join(s.fault for s in scenarios if s.fault and s.step == step)
                hint = f"; {step} has {faults}"
            raise UsageError(f"--only: this drill has no scenario '{name}'{hint}")
    return [s for s in scenarios if not wanted or str(s) in wanted or s.step in wanted]


def _names_of(scenarios: list[Scenario]) -> set[str]:
    return {name for scenario in scenarios for name in (str(scenario), scenario.step) if name}


class DrillSession(Session):
    def __init__(self, journal: str | None, broker: str | None, as_json: bool, quiet: bool) -> None:
        super().__init__(
            max_wait=_NEVER, as_json=as_json, quiet=quiet, broker=broker, journal=journal
        )
        self.has_many_runs = True
        self.progress = Progress()
        self._drill: Drill | None = None
        self._why_stopped = ""
        self._not_cleared_up: list[str] = []

    def confirm(self, saga: str, count: int, past_pivot: bool, is_given: bool) -> None:
        runs = f"{'up to ' * (count > 1)}{counted(count, 'run')}"
        pivots = ", and goes past its pivots" if past_pivot else ""
        if not (is_given and self.quiet):
            ERR.say(f"This drill makes {runs} of {saga}, with real effects{pivots}.")
        if is_given:
            return
        if not can_ask():
            raise UsageError("there is no terminal to ask on; to go ahead, add --yes")
        ERR.write("Go ahead? [y/N] ")
        typed = ""
        with suppress(KeyboardInterrupt):
            typed = sys.stdin.readline()
        ERR.write("" if typed else "\n")
        if typed.strip().lower() not in ("y", "yes"):
            raise UsageError("nothing was run")

    def conduct(
        self,
        make: Callable[[Runner], Drill],
        report: DrillReport,
        reset: str | None,
        junit: str | None,
    ) -> int:
        """Returns the exit code."""
        if junit is not None:
            report.write_junit(junit)  # So that a bad path is found now, and no old result stays.
        engine = self.local_engine
        try:
            self.perform(lambda _: self._go_through(make(engine.runner), report, reset))
        except SagactlError:
            if report.results:
                self._conclude(report, junit)
            raise
        self._conclude(report, junit)
        return self.signal_code or (ExitCode.NEEDS_PERSON if report.failures else ExitCode.OK)

    async def _go_through(self, drill: Drill, report: DrillReport, reset: str | None) -> None:
        self._drill = drill
        async with drill.world.view.reader:
            await drill.world.take_baseline()
            await self._rehearse(drill, report, reset)

    async def _rehearse(self, drill: Drill, report: DrillReport, reset: str | None) -> None:
        for number, scenario in enumerate(report.scenarios, 1):
            if scenario.step in report.unreached:
                continue
            if drill.is_interrupted or (result := await drill.rehearse(scenario)) is None:
                return
            report.add(result)
            self._show_progress(number, report, result)
            if result.left_something and reset is None and not result.is_exposure:
                self._why_stopped = (
                    "The drill stopped, as the world is not as it was. Put it back before you "
                    "repeat the scenario.\nWith --reset CMD a drill does so itself, and goes on."
                )
                return
            drill.give_up_on(result.run)
            if result.left_something and reset is not None:
                await drill.world.reset(reset)
            elif result.left_something:
                self._not_cleared_up.append(scenario.step)
                await drill.world.take_baseline()
            if result.findings and not result.was_reached:
                self._why_stopped = f"The drill stopped, as no run gets as far as {scenario}."
                return

    def _show_progress(self, number: int, report: DrillReport, result: Result) -> None:
        if not self.quiet:
            total = str(len(report.scenarios))
            ERR.say(
                (f"{number:{len(total)}}/{total} {result.run.record.id}  ", "dim"),
                f"{result.scenario} {report.verdict(result.scenario)}",
                (f" in {duration(result.seconds)}", "dim"),
            )

    def _conclude(self, report: DrillReport, junit: str | None) -> None:
        if self.as_json:
            OUT.write_json(report.as_json())
        elif not (report.has_passed and self.quiet):
            ERR.write("\n" * (self.is_on_terminal and not self.quiet))
            OUT.show(report.lines())
        add_to_job_summary("drill", report.lines())
        assert self._drill is not None
        run, world = self._drill.run, self._drill.world
        if run is not None and run.state.status is not RunStatus.COMPENSATED:
            ERR.show([[], *Summary(Report(run, self.location.option)).lines()])
        self.progress.warn(self._why_stopped)
        steps = [*self._not_cleared_up, self._drill.not_cleared_up]
        for step in dict.fromkeys(filter(None, steps)):
            warning = f"the drill did {step} by itself and could not clear up; undo that by hand"
            ERR.say(("warning: ", "yellow"), warning)
        if report.has_passed and not world.was_seen_to_change and _had_effects(report):
            warning = "--verify printed the same even halfway through a run; can it see this saga?"
            if world.verify is None:
                warning = (
                    "no step changed what its snapshot reads, so no undo was tried; "
                    "are the new values in place already?"
                )
            ERR.say(("warning: ", "yellow"), warning)
        if junit is not None:
            report.write_junit(junit)


def _had_effects(report: DrillReport) -> bool:
    """Whether `--verify` ever ran just after a step that has something to undo."""
    return any(
        step.plan.compensations and pattern_of(step.path) == scenario.step
        for scenario, result in report.results.items()
        if scenario.fault is Fault.LOST and result.was_reached
        for step in result.run.state.steps.values()
    )
