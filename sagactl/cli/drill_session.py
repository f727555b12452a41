"""Takes a drill through its scenarios, and says how it went."""

import json
import sys

from sagactl.cli.drill_view import DrillReport
from sagactl.cli.job_summary import add_to_job_summary
from sagactl.cli.session import Session
from sagactl.cli.terminal import ERR, OUT, can_ask
from sagactl.core.transitions import RunStatus
from sagactl.errors import ExitCode, UsageError, did_you_mean
from sagactl.rehearsal.drill import Drill
from sagactl.rehearsal.faults import Scenario
from sagactl.reports.report import Report
from sagactl.reports.words import counted, duration
from sagactl.runtime.runner import Runner
from sagactl.runtime.tally import pattern_of


def chosen(scenarios: list[Scenario], only: list[str]) -> list[Scenario]:
    """Each of `only` is a step, or a step and a fault."""
    wanted = [pattern_of(name) for name in only]
    known = [name for scenario in scenarios for name in (str(scenario), scenario.step)]
    for name in wanted:
        if not name or name not in known:
            hint = did_you_mean(name, known) or "; write STEP, STEP:FAULT or none"
            raise UsageError(f"--only: this drill has no scenario '{name}'{hint}")
    return [s for s in scenarios if not wanted or str(s) in wanted or s.step in wanted]


def confirm(saga: str, count: int, past_pivot: bool, is_given: bool) -> None:
    pivots = ", and going past its pivots" if past_pivot else ""
    ERR.say(f"This drill makes up to {counted(count, 'run')} of {saga}, with real effects{pivots}.")
    if is_given:
        return
    if not can_ask():
        raise UsageError("there is no terminal to ask on; to go ahead, add --yes")
    ERR.write("Go ahead? [y/N] ")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UsageError("nothing was run")


async def run_drill(
    session: Session,
    runner: Runner,
    drill: Drill,
    scenarios: list[Scenario],
    report: DrillReport,
    reset: str | None,
) -> Report | None:
    """Returns the run that it stopped at, if it could not go on."""
    await drill.take_bearings()
    for number, scenario in enumerate(scenarios, 1):
        if scenario.step in report.unreached or runner.interrupt is not None:
            continue
        result = await drill.rehearse(scenario)
        if runner.interrupt is not None:
            return Report(result.run, session.location.option)
        report.results[scenario] = result
        if not result.was_reached and not result.findings:
            report.unreached.add(scenario.step)
        if not session.quiet:
            verdict = f"{report.verdict(scenario)} in {duration(result.seconds)}"
            ERR.say(f"{number}/{len(scenarios)} {result.run.record.id} {scenario}: {verdict}")
        if (result.left_something and reset is None) or (
            result.findings and not result.was_reached
        ):
            return Report(result.run, session.location.option)
        drill.give_up_on(result.run)
        if result.left_something and reset is not None:
            await drill.reset(reset)
    return None


def conclude(
    session: Session, report: DrillReport, stopped_at: Report | None, junit: str | None
) -> int:
    if session.as_json:
        OUT.write(json.dumps(report.as_json()) + "\n")
    elif report.failures or not session.quiet:
        OUT.show(report.lines())
    if junit is not None:
        report.write_junit(junit)
    add_to_job_summary("drill", report.lines())
    if stopped_at is not None:
        if stopped_at.status is not RunStatus.COMPENSATED:
            ERR.show(stopped_at.summary())
        if session.signal_code is None and report.failures[-1].left_something:
            ERR.say(
                "The drill stopped, as the world is not as it was. With --reset CMD it goes on."
            )
    return session.signal_code or (ExitCode.NEEDS_PERSON if report.failures else ExitCode.OK)
