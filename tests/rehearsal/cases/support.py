import asyncio
import textwrap

from sagactl.cli.views.findings import finding_lines
from sagactl.rehearsal.cases.loader import load_suites
from sagactl.rehearsal.cases.verdict import try_suite
from sagactl.reports.lines import unstyled


def complaints(*arguments):
    """All that the cases find wrong, as it is printed."""
    suites = load_suites(map(str, arguments))
    verdicts = [verdict for suite in suites for verdict in asyncio.run(try_suite(suite))]
    assert verdicts
    return "\n".join(unstyled(line) for v in verdicts for line in finding_lines(v.findings))


def play(folder, saga, case, top=""):
    """Plays one case, whose lines start at line 4 of its file."""
    (folder / "saga.yaml").write_text(textwrap.dedent(saga), encoding="utf-8")
    body = textwrap.indent(textwrap.dedent(case).strip(), "    ")
    text = f"saga: saga.yaml\ncases:\n  - name: one\n{body}\n{top}\n"
    (folder / "saga.test.yaml").write_text(text, encoding="utf-8")
    return complaints(folder / "saga.test.yaml")
