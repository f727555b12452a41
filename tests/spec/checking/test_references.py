"""What an expression may name, which depends on where it stands."""

import pytest

CHILD = """
inputs: {n: {type: integer}, label: {type: string, default: x}}
steps: [{id: inner, shell: x}]
outputs: {said: "${{ steps.inner.stdout }}"}
"""
# Each capitalised word is a place for an expression.
SAGA = """
inputs: {who: {type: string}}
lock: "${{ LOCK }}"
steps:
  - id: first
    http: {url: "http://a.test/${{ FIRST }}"}
    expect: "EXPECT"
    compensate: {exec: [x, "${{ UNDO }}"]}
  - id: both
    parallel:
      - {id: left, shell: x}
      - {id: right, exec: [x, "${{ RIGHT }}"]}
  - id: each
    foreach: "ITEMS"
    steps:
      - {id: one, shell: x}
      - {id: two, exec: [x, "${{ TWO }}"]}
  - {id: child, saga: child.yaml, with: {n: 1}}
  - {id: last, exec: [x, "${{ LAST }}"]}
finally:
  - {id: tidy, exec: [x, "${{ FINALLY }}"]}
"""
PLACES = "LOCK FIRST EXPECT UNDO RIGHT ITEMS TWO LAST FINALLY".split()


@pytest.fixture
def saga_with(files):
    files.write(CHILD, "child.yaml")

    def saga_with(place, expression):
        text = SAGA
        for name in PLACES:
            text = text.replace(name, expression if name == place else "inputs.who")
        return text

    return saga_with


@pytest.mark.parametrize(
    ("place", "expression"),
    [
        ("FIRST", "step.key ~ run.id ~ run.trace_id ~ secrets.TOKEN"),
        ("EXPECT", "result.json.items | length > 0"),
        ("UNDO", "steps.last.state ~ steps.last.stdout | default('')"),
        ("RIGHT", "steps.first.headers['Location']"),
        ("ITEMS", "steps.left.json + steps.both.right.json + range(3) | list"),
        ("TWO", "item ~ index ~ steps.one.stdout ~ steps.each.item ~ steps.first.text"),
        ("LAST", "steps.each[0].one.stdout ~ steps.each[-1].item ~ steps.each.state"),
        ("LAST", "steps.each | map(attribute='one.stdout') | join"),
        ("LAST", "steps.child.said"),
        ("FINALLY", "run.status ~ run.error ~ steps.last.state"),
    ],
)
def test_an_expression_may_name_what_exists_by_then(files, saga_with, place, expression):
    assert files.warnings(saga_with(place, expression)) == []


REFUSED = [
    ("LOCK", "run.id", "'run' is undefined here"),
    ("FIRST", "inputs.hwo", "did you mean 'who'?"),
    ("FIRST", "who", "write inputs.who"),
    ("FIRST", "env.HOME", "declare an input"),
    ("FIRST", "item", "'item' is undefined here"),
    ("FIRST", "result.json", "'result' is undefined here"),
    ("FIRST", "run.status", "run has no 'status'"),
    ("FIRST", "secrets", "name one secret"),
    ("FIRST", "steps.last.stdout", "cannot have run yet"),
    ("FIRST", "inputs.who | uper", "did you mean 'upper'?"),
    ("FIRST", "1 && 2", "write and, or, not"),
    ("FIRST", "", "is empty"),
    ("FIRST", "+".join("1" * 2000), "too long"),
    ("FIRST", "9" * 5000, "too long"),
    ("EXPECT", "steps.first.json", "its own answer is `result`"),
    ("EXPECT", "result.stdout", "the result has no 'stdout'"),
    ("EXPECT", "${{ result.status }} == 200", "whole expression inside"),
    ("UNDO", "steps.frist.json.id", "did you mean 'first'?"),
    ("UNDO", "steps.first.jsno.id", "did you mean 'json'?"),
    ("UNDO", "steps.last.stdout", "may not have run"),
    ("RIGHT", "steps.left.stdout", "step left cannot have run yet"),
    ("ITEMS", "item", "'item' is undefined here"),
    ("LAST", "steps.one.stdout", "write steps.each[0].one"),
    ("LAST", "steps.each.one", "its results are a list"),
    ("LAST", "steps.both.middle", "has no step 'middle'"),
    ("LAST", "steps.child.sad", "did you mean 'said'?"),
    ("LAST", "steps.inner.stdout", "there is no step 'inner'"),
]


@pytest.mark.parametrize(("place", "expression", "advice"), REFUSED, ids=[r[2] for r in REFUSED])
def test_any_other_name_is_refused_at_its_line(files, saga_with, place, expression, advice):
    line = next(n for n, text in enumerate(SAGA.split("\n"), 1) if place in text)
    error = files.error(saga_with(place, expression))
    assert error.startswith(f"saga.yaml:{line}:")
    assert advice in error


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        ("saga: child.yaml", "input 'n' of the child saga: it is required"),
        ("saga: child.yaml, with: {n: one}", "not of type integer"),
        ("saga: child.yaml, with: {n: 1, lable: x}", "did you mean 'label'?"),
        ("saga: gone.yaml", "cannot read gone.yaml"),
        ('saga: "\\0"', "'saga' cannot be"),
        ("saga: locked.yaml, with: {n: 1}", "move it to this file"),
        ("saga: saga.yaml", "cycle: saga.yaml -> saga.yaml"),
        ("saga: sub/back.yaml", "cycle: saga.yaml -> back.yaml -> saga.yaml"),
        ("saga: deep0.yaml", "limit of 10"),
        ("saga: broken.yaml", "broken.yaml:1:17: error: unknown key 'shel'"),
    ],
)
def test_a_child_saga_is_checked_with_its_parent(files, call, advice):
    files.write(CHILD, "child.yaml")
    files.write(f"{CHILD}lock: a", "locked.yaml")
    files.write("steps: [{id: a, shel: x}]", "broken.yaml")
    files.write("steps: [{id: a, saga: ../saga.yaml}]", "sub/back.yaml")
    for depth in range(12):
        files.write(f"steps: [{{id: a, saga: deep{depth + 1}.yaml}}]", f"deep{depth}.yaml")
    assert advice in files.error(f"steps: [{{id: a, {call}}}]")


def test_a_child_saga_has_its_own_folder_and_typed_inputs(files, tmp_path):
    files.write(CHILD, "sub/child.yaml")
    [call] = files.steps("steps: [{id: a, saga: sub/child.yaml, with: {n: '2', label: 1.10}}]")
    assert call.start_values({}) == {"inputs": {"n": 2, "label": "1.10"}}
    assert call.children[0].action.render({"inputs": {}}).cwd == str(tmp_path.resolve() / "sub")


def test_the_secrets_of_a_saga_include_those_of_its_children(files):
    files.write("steps: [{id: a, exec: [x, '${{ secrets.B | trim }}']}]", "child.yaml")
    assert files.load("secrets: [A]\nsteps: [{id: a, saga: child.yaml}]").secrets == ["A", "B"]


def test_a_file_full_of_wrong_names_gets_every_error_but_only_some_suggestions(files):
    steps = (f"- {{id: s{n}, exec: [x, '${{{{ steps.ss{n}.stdout }}}}']}}" for n in range(80))
    errors = files.errors("steps:\n" + "\n".join(steps))
    assert (len(errors), sum("did you mean" in error for error in errors)) == (80, 50)
