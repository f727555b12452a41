"""Which steps a choice leaves out, and which choices are refused."""

import random
import textwrap

import pytest

from sagactl.errors import UsageError
from sagactl.spec.choice import Choice
from sagactl.spec.leaving_out import leave_out
from sagactl.spec.loader import load_saga

NESTED = """
steps:
  - {id: build, shell: 'true'}
  - id: both
    parallel:
      - {id: left, shell: 'true'}
      - {id: right, shell: 'true'}
  - id: hosts
    foreach: [a, b]
    steps:
      - {id: drain, shell: 'true'}
      - {id: ship, shell: 'true'}
  - {id: tell, shell: 'true'}
finally:
  - {id: tidy, shell: 'true'}
"""


@pytest.fixture
def cut(tmp_path):
    def cut(text, options):
        (tmp_path / "saga.yaml").write_text(textwrap.dedent(text))
        return leave_out(load_saga(str(tmp_path / "saga.yaml"))[0], Choice.from_text(options))

    return cut


@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ("--from build", ""),
        ("--from right", "build"),
        ("--from ship", "build both left right drain"),
        ("--only left,hosts --skip drain", "build right drain tell"),
        ("--skip both,tidy", "both left right tidy"),
    ],
)
def test_what_is_left_out(cut, options, left_out):
    assert cut(NESTED, options).left_out == left_out.split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--from biuld", "did you mean 'build'"),
        ("--only hosts[1].ship", "write the step's own id"),
        ("--only tidy", "only --skip changes"),
        ("--only ship --skip hosts", "both chosen and skipped"),
        ("--only both --skip left,right", "leaves no step"),
    ],
)
def test_a_choice_that_makes_no_sense_is_refused(cut, options, message):
    with pytest.raises(UsageError, match=message):
        cut(NESTED, options)


def test_an_empty_name_does_not_mean_every_step():
    assert Choice.of(None, [""], []) == Choice(only=("",))


def test_a_choice_survives_being_stored():
    chance, names = random.Random(1), list("abcdef")
    for _ in range(100):
        first = chance.choice([None, "a"])
        only = [] if first else chance.sample(names, chance.randint(1, 3))
        choice = Choice.of(first, only, chance.sample(names, chance.randint(0, 3)))
        assert Choice.from_text(choice.to_text()) == choice


def reading(expression, when="true"):
    return NESTED.replace(
        "{id: tell, shell: 'true'}",
        f'{{id: tell, when: "{when}", exec: [echo, "${{{{ {expression} }}}}"]}}',
    )


@pytest.mark.parametrize(
    ("expression", "skip", "missing"),
    [
        ("steps.build.stdout", "build", "build"),
        ("steps.build.stdout if run.id == 'x' else ''", "build", "build"),
        ("steps.build.stdout ~ (steps.left.stdout | default(''))", "build", "build"),
        ("steps.left.stdout", "both", "left"),
        ("steps.both.left.stdout", "left", "left"),
        ("steps.hosts[0].ship.stdout", "ship", "ship"),
        ("steps.hosts[0].ship.state", "hosts", "ship"),
        ("steps.hosts | length", "hosts", "hosts"),
        ("steps.hosts | map(attribute='ship.stdout') | join", "ship", "ship"),
    ],
)
def test_a_missing_result_is_refused_with_its_line(cut, expression, skip, missing):
    with pytest.raises(UsageError, match=rf"yaml:13:\d+: .*step tell needs .* of {missing},"):
        cut(reading(expression), f"--skip {skip}")


@pytest.mark.parametrize(
    ("expression", "when"),
    [
        ("steps.build.stdout | default('')", "true"),
        ("steps.build.state", "true"),
        ("steps.build.stdout if steps.build.stdout is defined else ''", "true"),
        ("steps.build.stdout", "steps.build.state == 'completed'"),
        ("steps.hosts | map(attribute='drain.stdout') | join", "true"),
    ],
)
def test_a_guarded_read_is_allowed(cut, expression, when):
    assert cut(reading(expression, when), "--skip build,ship").left_out == ["build", "ship"]


@pytest.mark.parametrize(
    ("more", "reader"),
    [
        ("  - {id: c, shell: x, compensate: {exec: [READ]}}", "the undo of step c"),
        ("finally: [{id: c, exec: [READ]}]", "step c"),
        ("outputs: {o: READ}", "`outputs`"),
        ("defaults: {env: {A: READ}}", "`defaults`"),
    ],
)
def test_every_place_that_reads_counts(cut, more, reader):
    more = more.replace("READ", "'${{ steps.a.stdout }}'")
    with pytest.raises(UsageError, match=f"yaml:4:.*{reader} needs the result of a"):
        cut(f"steps:\n  - {{id: a, shell: x}}\n  - {{id: b, shell: x}}\n{more}", "--from b")


@pytest.mark.parametrize("gate", ["approval: {}", "shell: x, pivot: true", "saga: child.yaml"])
def test_a_gate_before_a_chosen_step_must_be_named(cut, tmp_path, gate):
    (tmp_path / "child.yaml").write_text("steps: [{id: sure, approval: {}}]")
    saga = f"steps: [{{id: a, shell: x}}, {{id: gate, {gate}}}, {{id: b, shell: x}}]"
    for options in ("--from b", "--only b"):
        with pytest.raises(UsageError, match=r"b would run without gate.*add --skip gate"):
            cut(saga, options)
    for options in ("--from b --skip gate", "--only a"):
        assert "gate is left out, and " in cut(saga, options).notes[1]


@pytest.mark.parametrize(
    "step",
    [
        "ssh: {host: '${{ steps.first.stdout }}', script: 'true'}",
        "http: {url: 'http://a.test', method: PUT, body_file: '${{ steps.first.stdout }}'}",
        "http: {url: 'http://a.test', save_to: '${{ steps.first.stdout }}'}",
        "http: {url: 'http://a.test', paginate: {items: result.json, next: steps.first.stdout}}",
        "foreach: [a], max_failures: '${{ steps.first.json }}', on_failure: undo, shell: 'true'",
    ],
)
def test_targets_files_pages_and_thresholds_count_as_reads(cut, step):
    saga = f"steps: [{{id: first, shell: 'true'}}, {{id: second, {step}}}]"
    with pytest.raises(UsageError, match="step second needs the result of first"):
        cut(saga, "--from second")
