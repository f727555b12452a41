"""What `validate` can know of an expression, and what `vars` and URLs come to."""

import re

import pytest

from sagactl.core.plan import ExpressionError
from sagactl.core.values.model import Number
from sagactl.spec.language.templates import Truth, url_template

EARLIER = """
inputs:
  go: {type: boolean, default: true}
  n: {type: integer, default: 1}
steps:
  - {id: q, shell: echo 0}
  - {id: get, http: {url: "http://a.test"}}
  - {id: each, foreach: [1], steps: [{id: inner, shell: echo 0}]}
  - {id: group, steps: [{id: member, shell: echo 0}]}
  - id: last
    shell: "true"
"""


@pytest.mark.parametrize(
    ("condition", "edit"),
    [
        ("steps.q.stdout != 0", "write `steps.q.stdout | int`"),
        ("3 == steps.q.stdout", "write `steps.q.stdout | int`"),
        ("steps.q.stdout > -0.5", "write `steps.q.stdout | float`"),
        ("steps.q.stdout in [1, 2]", "| int`"),
        ("steps.q.stdout | trim == 3", "| int`"),
        ("steps.q.stdout == true", "write 'true' in quotes"),
        ("steps.each[0].inner.stdout == 0", "write `steps.each[0].inner.stdout | int`"),
        ("steps.group.member.stdout == 0", "write `steps.group.member.stdout | int`"),
        ("steps.get.headers['x-left'] > 0", "write `steps.get.headers['x-left'] | int`"),
        ("steps.get.status == '200'", "write 200 with no quotes"),
        ("inputs.go == 'true'", "write true with no quotes"),
        ("inputs.go == 'yes'", "compare it with true or false"),
    ],
)
def test_comparing_two_kinds_is_refused_before_the_run(files, condition, edit):
    assert edit in files.error(f"{EARLIER}    when: {condition}")


@pytest.mark.parametrize(
    "condition",
    ["steps.get.json.stdout == 0", "steps.q.stdout | int == 0", "steps.q.stdout != none"],
)
def test_a_comparison_that_may_hold_is_let_through(files, condition):
    assert files.warnings(f"{EARLIER}    when: {condition}") == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("[1] | select('search', 'a')", "unknown test 'search'"),
        ("[1] | rejectattr('a', 'equals', 1)", "unknown test 'equals'"),
        ("[1] | map('to_json')", "unknown filter 'to_json'; did you mean 'tojson'"),
        ("[1] | select('match')", "missing a required argument"),
        ("[1] | select('match', '(')", "the pattern is not valid"),
        ("steps.q.stdout | regex_search('[')", "the pattern is not valid"),
        ("steps.q.stdout | hash('sha')", "its algorithm is one of"),
        ("run.started_at | in_zone('Europe/Lisboa')", "did you mean 'Europe/Lisbon'"),
        ("strftime(run.started_at, '%Q')", "'%Q' is not a part of a time"),
        ("run.started_at | add_time('1 week')", "is not a duration"),
        ("steps.q.json.items()", "write `| items`"),
        ("now()", "unknown function 'now'"),
    ],
)
def test_an_undo_that_could_never_be_worked_out_is_refused(files, source, message):
    undo = f"""    compensate: {{exec: [echo, "${{{{ {source} }}}}"]}}"""
    assert message in files.error(EARLIER + undo)


@pytest.mark.parametrize("output", ["false", "null", "f", "0", "no"])
@pytest.mark.parametrize(
    "condition", ["item", "item and true", "true and item", "not item", "item or true"]
)
def test_text_that_looks_false_is_never_taken_for_true(condition, output):
    with pytest.raises(ExpressionError, match="any text counts as true"):
        Truth(condition)({"item": output})


@pytest.mark.parametrize("body", ['|\n        {"size": 1}', "${{ inputs | tojson }}"])
def test_json_that_is_text_already_is_refused(files, body):
    saga = f"steps:\n  - id: a\n    http:\n      url: http://a.test\n      json: {body}"
    assert re.search(r"`json: \{size: 1\}`.*`body`", files.error(saga))


@pytest.mark.parametrize(
    ("script", "is_pointed_at"),
    [
        ("if big-list | grep -q x; then echo; fi", True),
        ("set -euo pipefail; big-list | grep -Fxq x", True),
        ("big-list | grep -E --quiet x", True),
        ("set +o pipefail; big-list | grep -q x", False),
        ("if big-list | grep x > /dev/null; then echo; fi", False),
        ("false || grep -q x file", False),
    ],
)
def test_a_pipe_that_pipefail_would_invert_is_pointed_at(files, script, is_pointed_at):
    warnings = files.warnings(f"steps:\n  - id: a\n    shell: {script}")
    assert any("`| grep PATTERN > /dev/null`" in text for text in warnings) is is_pointed_at


URL_NAMES = {"inputs": {"api": "http://a.test/v1", "to": "/jobs/7?v=2", "name": "p/j 7"}}


@pytest.mark.parametrize(
    "url",
    ["${{ inputs.api }}${{ inputs.to }}", "${{ inputs.api }}/x${{ inputs.to or '/' }}"],
)
def test_a_location_after_a_base_is_refused_with_an_edit_that_works(url):
    with pytest.raises(ExpressionError) as caught:
        url_template(url)(URL_NAMES)
    edit = re.search(r"`(\$\{\{ urljoin.*?)`", str(caught.value))[1]
    assert url_template(edit)(URL_NAMES) == "http://a.test/jobs/7?v=2"


@pytest.mark.parametrize(
    ("end", "sent"),
    [
        ("/${{ inputs.name | path }}", "/p/j%207"),
        ("/${{ inputs.name | urlencode }}", "/p%2Fj%207"),
        ("/${{ '/a/b' | path }}", "/a/b"),
        ("${{ '/a/b' | path }}", "/a/b"),
        ("?${{ {'q': 'a&b'} | urlencode }}", "?q=a%26b"),
    ],
)
def test_what_is_encoded_by_hand_is_not_encoded_again(end, sent):
    assert url_template("${{ inputs.api }}" + end)(URL_NAMES) == "http://a.test/v1" + sent


def test_a_var_stands_for_its_value_or_its_expression(files):
    request = files.request(
        """
        inputs: {shop: {type: string}}
        vars:
          base: http://a.test/shops/${{ inputs.shop }}
          search: a&b=#c
          sum: ${{ 1 + vars.sizes.large }}
          sizes: {large: 2.5, "it's": [null, true, "é😀\\n}}"]}
          label: ${{ inputs.shop }}-${{ vars.sum }}
        steps:
          - id: a
            http:
              url: ${{ vars.base }}/find?q=${{ vars.search }}
              json:
                twice: ${{ vars.sum * 2 }}
                sizes: ${{ vars.sizes }}
                label: ${{ vars.label | upper }}
                vars: ${{ 'vars.sum' ~ {'vars':1}.vars }}
                when: vars.sum
        """,
        inputs={"shop": "a b"},
    )
    assert request.url == "http://a.test/shops/a%20b/find?q=a%26b%3D%23c"
    assert request.payload["json"] == {
        "twice": 7,
        "sizes": {"large": Number("2.5"), "it's": [None, True, "é😀\n}}"]},
        "label": "A B-3.5",
        "vars": "vars.sum1",
        "when": "vars.sum",
    }


def test_a_var_can_be_part_of_the_time_to_sleep_until(files):
    [step] = files.steps("""
        vars: {day: "1970-01-02"}
        steps:
          - {id: a, sleep: {until: "${{ vars.day }}T01:00:00Z"}}
    """)
    assert step.sleep({}) == {"until": 90000}


DOUBLING = ", ".join(f'v{n + 1}: "${{{{ vars.v{n} ~ vars.v{n} }}}}"' for n in range(40))


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ("{b: 1}", "there is no var 'a'"),
        ('{a: "${{ vars.b }}", b: "x${{ vars.a }}"}', "need each other: a -> b -> a"),
        ('{a: "${{ vars }}"}', "name one of the vars"),
        ('{a: "${{ 1 | nothing }}"}', "unknown filter"),
        ('{a: "${{ steps.one.stdout }}"}', "cannot have run yet"),
        pytest.param(f"{{a: 1, v0: x, {DOUBLING}}}", "the limit of", id="doubling"),
    ],
)
def test_a_var_that_has_no_value_is_refused(files, declared, message):
    saga = f"vars: {declared}\nsteps: [{{id: one, shell: 'true', when: vars.a}}]"
    assert message in files.errors(saga)[0]
