"""What a drill or a test case found wrong, as text or JSON."""

from collections.abc import Iterable

from sagactl.core.values.json_types import Fields
from sagactl.rehearsal.findings import Finding
from sagactl.reports.lines import Line

_COLOURS = {"+": "green", "-": "red"}


def finding_lines(findings: Iterable[Finding]) -> list[Line]:
    lines: list[Line] = []
    for problem, difference, advice in findings:
        lines.append([f"  {problem}"])
        lines += [["    | ", (line, _COLOURS.get(line[0], ""))] for line in difference]
        if advice:
            lines.append([f"  {advice}"])
    return lines


def finding_json(finding: Finding) -> Fields:
    fields: Fields = {"problem": finding.problem, "difference": finding.difference}
    return fields | ({"advice": finding.advice} if finding.advice else {})
