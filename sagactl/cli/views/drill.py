"""A drill's report: a matrix of steps by faults, as text, JSON or JUnit XML."""

from collections.abc import Callable
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from sagactl.core.json_types import Fields
from sagactl.errors import UsageError, some_of
from sagactl.rehearsal.drill import Result
from sagactl.rehearsal.findings import Finding
from sagactl.rehearsal.scenarios import EXPOSURES, MEANINGS, Fault, Scenario
from sagactl.reports.lines import Line, Span, columns, unstyled

_CELLS = {
    "passed": ("ok", "green"),
    "failed": ("FAIL", "bold red"),
    "exposed": ("exposed", "yellow"),
    "not reached": ("skip", "dim"),
    "not run": ("?", "dim"),
}
_COLOURS = {"+": "green", "-": "red"}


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
        # These can miss a step that does run: its undo has a `when`, or its thing is there.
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
        rows: list[list[Span]] = [[(name, "dim") for name in ("step", *Fault)]]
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
        lines: list[Line] = []
        for problem, difference, advice in result.findings:
            lines.append([f"  {problem}"])
            lines += [["    | ", (line, _COLOURS.get(line[0], ""))] for line in difference]
            if advice:
                lines.append([f"  {advice}"])
        return [
            *lines,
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
            findings = list(map(_finding_json, result.findings)) if result else []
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
        verdicts = [self.verdict(scenario) for scenario in self.scenarios]
        name = unstyled([self._saga])
        counts = {
            "tests": len(verdicts),
            "failures": len(self.failures),
            "errors": 0,
            "skipped": verdicts.count("not run") + verdicts.count("not reached"),
        }
        suites = Element("testsuites")
        suite = SubElement(suites, "testsuite", {k: str(n) for k, n in counts.items()}, name=name)
        for scenario, verdict in zip(self.scenarios, verdicts, strict=True):
            result = self.results.get(scenario)
            took = f"{result.seconds if result else 0:.3f}"
            case = SubElement(suite, "testcase", classname=name, name=str(scenario), time=took)
            if result is not None and self._has_failed(result):
                failure = SubElement(
                    case, "failure", message=unstyled([result.findings[0].problem])
                )
                failure.text = "\n".join(map(unstyled, self._details(result)))
            elif result is not None and result.is_exposure:
                details = map(unstyled, self._details(result))
                SubElement(case, "system-out").text = "\n".join(["exposed", *details])
            elif verdict != "passed":
                SubElement(case, "skipped", message=verdict)
        indent(suites)
        try:
            ElementTree(suites).write(file, encoding="utf-8", xml_declaration=True)
        except OSError as error:
            raise UsageError(f"cannot write {file}: {error.strerror}") from None


def _finding_json(finding: Finding) -> Fields:
    fields = {"problem": finding.problem, "difference": finding.difference}
    return fields | ({"advice": finding.advice} if finding.advice else {})
