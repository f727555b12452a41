"""A drill's report: a matrix of steps by faults, as text, JSON or JUnit XML."""

from collections.abc import Callable

from sagactl.cli.views.findings import finding_json, finding_lines
from sagactl.cli.views.junit import JunitCase, write_junit
from sagactl.core.values.json_types import Fields
from sagactl.errors import some_of
from sagactl.rehearsal.drill import Result
from sagactl.rehearsal.scenarios import EXPOSURES, MEANINGS, Fault, Scenario
from sagactl.reports.lines import Line, Row, Span, columns

_CELLS = {
    "passed": ("ok", "green"),
    "failed": ("FAIL", "bold red"),
    "exposed": ("exposed", "yellow"),
    "not reached": ("skip", "dim"),
    "not run": ("?", "dim"),
}


class DrillReport:
    def __init__(
        self,
        saga: str,
        scenarios: list[Scenario],
        left_out: dict[str, list[str]],
        repeat: Callable[[Scenario], str],
        is_strict: bool,
    ) -> None:
        """`repeat` gives the command that runs one scenario again."""
        self._saga, self.scenarios, self._repeat = saga, scenarios, repeat
        self._left_out, self._is_strict = left_out, is_strict
        self.results: dict[Scenario, Result] = {}
        # The steps that a run has shown to be skipped.
        self.unreached: set[str] = set()

    def add(self, result: Result) -> None:
        self.results[result.scenario] = result
        # These faults may not strike even though the step runs: its undo has a `when`, or what
        # it makes exists already.
        can_miss = result.scenario.fault in (Fault.UNDO_TWICE, *EXPOSURES)
        if not (result.was_reached or result.findings or can_miss):
            self.unreached.add(result.scenario.step)

    def verdict(self, scenario: Scenario) -> str:
        result = self.results.get(scenario)
        if result is not None and result.findings:
            return "exposed" if result.is_exposure else "failed"
        if result is not None and result.was_reached:
            return "passed"
        return "not reached" if result or scenario.step in self.unreached else "not run"

    @property
    def failures(self) -> list[Result]:
        return list(filter(self._has_failed, self.results.values()))

    def _has_failed(self, result: Result) -> bool:
        return bool(result.findings) and (self._is_strict or not result.is_exposure)

    @property
    def has_passed(self) -> bool:
        return not self.failures and "not run" not in map(self.verdict, self.scenarios)

    def _matrix(self) -> list[Line]:
        rows: list[Row] = [[(name, "dim") for name in ("step", *Fault)]]
        cells: dict[Scenario, Span] = {s: _CELLS[self.verdict(s)] for s in self.scenarios}
        for step in dict.fromkeys(s.step for s in self.scenarios if s.fault):
            rows.append([step, *(cells.get(Scenario(step, f), ("-", "dim")) for f in Fault)])
        lines = columns(rows) if len(rows) > 1 else []
        return lines + ([["with no fault: ", cells[Scenario()]]] if Scenario() in cells else [])

    def lines(self) -> list[Line]:
        lines = self._matrix()
        for why, steps in self._left_out.items():
            lines.append([(f"not drilled: {some_of(steps)} ({why})", "dim")])
        for scenario, result in self.results.items():
            if result.findings:
                word, style = _CELLS[self.verdict(scenario)]
                heading = (f"{word.upper()} {scenario}", style)
                lines += [[], [heading, f" ({MEANINGS[scenario.fault]})"], *self._details(result)]
        verdicts = [self.verdict(scenario) for scenario in self.scenarios]
        counts = ", ".join(f"{verdicts.count(name)} {name}" for name in _CELLS if name in verdicts)
        if "exposed" in verdicts and not self._is_strict:
            counts += "; an exposure fails the drill only with --strict"
        return [*lines, [], [(f"{self._saga}: {counts}", "bold")]]

    def _details(self, result: Result) -> list[Line]:
        return [
            *finding_lines(result.findings),
            [f"  run:    {result.run.record.id}"],
            [f"  repeat: {self._repeat(result.scenario)}"],
        ]

    def as_json(self) -> Fields:
        scenarios = []
        for scenario in self.scenarios:
            result = self.results.get(scenario)
            fields = scenario._asdict() | {
                "verdict": self.verdict(scenario),
                "repeat": self._repeat(scenario),
            }
            findings = list(map(finding_json, result.findings)) if result else []
            scenarios.append(
                fields | {"run": result and result.run.record.id, "findings": findings}
            )
        return {
            "saga": self._saga,
            "passed": self.has_passed,
            "scenarios": scenarios,
            "not_drilled": [step for steps in self._left_out.values() for step in steps],
        }

    def write_junit(self, file: str) -> None:
        write_junit(file, {self._saga: list(map(self._junit_case, self.scenarios))})

    def _junit_case(self, scenario: Scenario) -> JunitCase:
        result, verdict = self.results.get(scenario), self.verdict(scenario)
        case = JunitCase(str(scenario), result.seconds if result else 0)
        if result is not None and self._has_failed(result):
            problem = result.findings[0].problem
            return case._replace(tag="failure", message=problem, details=self._details(result))
        if result is not None and result.is_exposure:
            return case._replace(tag="system-out", details=[["exposed"], *self._details(result)])
        return case if verdict == "passed" else case._replace(tag="skipped", message=verdict)
