"""A drill's report: a matrix of steps by faults, as text, JSON or JUnit XML."""

from collections.abc import Callable
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from sagactl.errors import SagactlError
from sagactl.rehearsal.drill import Result
from sagactl.rehearsal.faults import MEANINGS, Fault, Scenario
from sagactl.reports.lines import Line, Span, columns, plain

_CELLS = {
    "passed": ("ok", "green"),
    "failed": ("FAIL", "bold red"),
    "not reached": ("skip", "dim"),
    "not run": ("?", "dim"),
}


class DrillReport:
    def __init__(
        self, saga: str, scenarios: list[Scenario], repeat: Callable[[Scenario], str]
    ) -> None:
        """`repeat` gives the command that runs one scenario again."""
        self._saga, self._scenarios, self._repeat = saga, scenarios, repeat
        self.results: dict[Scenario, Result] = {}
        # The steps that a run has shown to be skipped.
        self.unreached: set[str] = set()

    def verdict(self, scenario: Scenario) -> str:
        result = self.results.get(scenario)
        if result is not None and result.findings:
            return "failed"
        if result is not None and result.was_reached:
            return "passed"
        return "not reached" if result or scenario.step in self.unreached else "not run"

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results.values() if result.findings]

    def lines(self) -> list[Line]:
        rows: list[list[Span]] = [[(name, "dim") for name in ("step", *Fault)]]
        planned = set(self._scenarios)
        for step in dict.fromkeys(scenario.step for scenario in self._scenarios):
            cases = [Scenario(step, fault if step else None) for fault in Fault]
            cells: list[Span] = [
                _CELLS[self.verdict(c)] if c in planned else ("-", "dim") for c in cases
            ]
            rows.append(
                [step, *cells] if step else ["(no fault)", cells[0], *[""] * (len(Fault) - 1)]
            )
        lines = columns(rows)
        for result in self.failures:
            lines += [
                [],
                [(f"FAIL {result.scenario}", "bold red"), f"  ({_meaning(result.scenario)})"],
            ]
            lines += self._details(result)
        verdicts = [self.verdict(scenario) for scenario in self._scenarios]
        counts = ", ".join(f"{verdicts.count(name)} {name}" for name in _CELLS if name in verdicts)
        return [*lines, [], [(f"{self._saga}: {counts}", "bold")]]

    def _details(self, result: Result) -> list[Line]:
        lines: list[Line] = []
        for problem, difference in result.findings:
            lines.append([f"  {problem}"])
            lines += [
                ["    | ", (line, "green" if line[0] == "+" else "red")] for line in difference
            ]
        return [
            *lines,
            [f"  run: {result.run.record.id}"],
            [f"  repeat: {self._repeat(result.scenario)}"],
        ]

    def as_json(self) -> dict[str, Any]:
        scenarios = []
        for scenario in self._scenarios:
            result = self.results.get(scenario)
            fields = scenario._asdict() | {
                "verdict": self.verdict(scenario),
                "repeat": self._repeat(scenario),
            }
            findings = [finding._asdict() for finding in result.findings] if result else []
            scenarios.append(
                fields | {"run": result and result.run.record.id, "findings": findings}
            )
        return {"saga": self._saga, "passed": not self.failures, "scenarios": scenarios}

    def write_junit(self, file: str) -> None:
        verdicts = [self.verdict(scenario) for scenario in self._scenarios]
        name = plain([self._saga])
        counts = {
            "tests": len(verdicts),
            "failures": verdicts.count("failed"),
            "errors": 0,
            "skipped": verdicts.count("not run") + verdicts.count("not reached"),
        }
        suites = Element("testsuites")
        suite = SubElement(suites, "testsuite", {k: str(n) for k, n in counts.items()}, name=name)
        for scenario, verdict in zip(self._scenarios, verdicts, strict=True):
            result = self.results.get(scenario)
            took = f"{result.seconds if result else 0:.3f}"
            case = SubElement(suite, "testcase", classname=name, name=str(scenario), time=took)
            if result is not None and result.findings:
                failure = SubElement(case, "failure", message=plain([result.findings[0].problem]))
                failure.text = "\n".join(map(plain, self._details(result)))
            elif verdict != "passed":
                SubElement(case, "skipped", message=verdict)
        indent(suites)
        try:
            ElementTree(suites).write(file, encoding="utf-8", xml_declaration=True)
        except OSError as error:
            raise SagactlError(f"cannot write {file}: {error.strerror}") from None


def _meaning(scenario: Scenario) -> str:
    return MEANINGS[scenario.fault] if scenario.fault else "it runs, and is then undone"
