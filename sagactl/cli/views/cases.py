"""The report of `sagactl test`, as text, JSON or JUnit XML."""

from collections.abc import Sequence

from sagactl.cli.views.findings import finding_json, finding_lines
from sagactl.cli.views.junit import JunitCase
from sagactl.core.values.json_types import Fields
from sagactl.rehearsal.cases.verdict import Verdict
from sagactl.reports.lines import Line


def case_lines(verdicts: Sequence[Verdict], is_quiet: bool) -> list[Line]:
    lines: list[Line] = []
    failures, file = [verdict for verdict in verdicts if verdict.findings], None
    for verdict in () if is_quiet else verdicts:
        if verdict.file != file:
            lines.append([(file := verdict.file, "bold")])
        word = ("FAIL", "bold red") if verdict.findings else ("ok  ", "green")
        lines.append(["  ", word, f"  {verdict.name}"])
    for verdict in failures:
        heading: Line = [("FAIL ", "bold red"), f"{verdict.file}:{verdict.line}: {verdict.name}"]
        lines += [[], heading, *finding_lines(verdict.findings)]
    summary = f"{len(verdicts) - len(failures)} passed"
    if failures:
        summary += f", {len(failures)} failed"
    if any(finding.difference for verdict in failures for finding in verdict.findings):
        summary += " (- is what a case expects, + is what happened)"
    lines += [[], [(summary, "bold")]]
    return lines if not is_quiet else lines[1:] if failures else []


def cases_json(verdicts: Sequence[Verdict]) -> Fields:
    cases: list[Fields] = [
        {
            "file": verdict.file,
            "line": verdict.line,
            "name": verdict.name,
            "passed": not verdict.findings,
            "findings": list(map(finding_json, verdict.findings)),
        }
        for verdict in verdicts
    ]
    return {"passed": all(case["passed"] for case in cases), "cases": cases}


def cases_junit(verdicts: Sequence[Verdict]) -> dict[str, list[JunitCase]]:
    suites: dict[str, list[JunitCase]] = {}
    for file, _, name, findings, seconds in verdicts:
        case = JunitCase(name, seconds)
        if findings:
            case = JunitCase(name, seconds, "failure", findings[0].problem, finding_lines(findings))
        suites.setdefault(file, []).append(case)
    return suites
