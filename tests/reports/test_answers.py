"""Each question of a run is paired with the commands that answer it."""

from sagactl.engine.local.source import JournalSource
from sagactl.journal.reader import Reader
from sagactl.reports.report import Report

ASKING = """
steps:
  - id: all
    parallel:
      - {id: never, approval: {prompt: A}}
      - {id: late, approval: {prompt: B, timeout: 3h}}
      - {id: missed, approval: {prompt: C, timeout: 1h}}
      - {id: soon, approval: {prompt: D, timeout: 2h}}
"""


def test_answers_go_with_their_own_question_whatever_the_deadlines(cli):
    cli.run(ASKING, code=5)
    with Reader.open(str(cli.journal)) as reader:
        report = Report(JournalSource(reader).inspect(reader.find("last")), "")
    report.present.now += 90 * 60
    answers = report.answers()
    assert [path.rpartition(".")[2] for path in answers] == ["soon", "late", "never"]
    for path, both in answers.items():
        expected = [f"sagactl {v} {report.run.record.id} '{path}'" for v in ("approve", "reject")]
        assert [command for command, _ in both] == expected
