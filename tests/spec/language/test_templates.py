"""What placeholders give."""

import re

import pytest

from sagactl.core.plan import ExpressionError
from sagactl.spec.language.templates import Truth, data_template, text_template, url_template

INPUTS = {
    "n": 2,
    "yes": True,
    "nothing": None,
    "word": "false",
    "json": {"items": [1, 2], "a-b": "c"},
    "code": "${{ inputs.n }} $(id)",
}
NAMES = {"inputs": INPUTS}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${{ inputs.n }}", 2),
        ("${{inputs.n + 1}}\n", 3),
        ("${{ inputs.nothing }}", None),
        ("${{ inputs.json.items }}", [1, 2]),
        ("${{ inputs.json.items | length }}", 2),
        ("${{ inputs.json['a-b'] }}${{ inputs.json.items[-1] }}", "c2"),
        ("${{ inputs.json.items | map('string') }}", ["1", "2"]),
        ("${{ inputs.json.gone | default(7) }}", 7),
        ("${{ inputs.word.upper() }}", "FALSE"),
        ("${{ {'a': {'b': '}}'}} }}", {"a": {"b": "}}"}}),
        ("${{ '[1]' | fromjson }}", [1]),
        ("is ${{ inputs.yes }}: ${{ inputs.json.items }}", "is true: [1, 2]"),
        ("${{ '${{' }} a }}", "${{ a }}"),
        ("say ${{ inputs.code }}", "say ${{ inputs.n }} $(id)"),
        ("${X} {{.Id}} {% if %}", "${X} {{.Id}} {% if %}"),
    ],
)
def test_a_whole_placeholder_keeps_its_type_and_text_is_expanded_once(text, value):
    assert data_template({"key": [text]})(NAMES) == {"key": [value]}


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("inputs.json.id", "there is no 'id' (there is: items, a-b)"),
        ("inputs.json.id | upper", "there is no 'id'"),
        ("[inputs.json.id]", "there is no 'id'"),
        ("inputs.json.keys", "there is no 'keys'"),
        ("inputs.json.items[2]", "in a list of 2"),
        ("inputs.nothing", "is null"),
        ("inputs.word.upper | default('')", "call it with ()"),
        ("(inputs.word).__class__", "there is no '__class__'"),
        ("inputs.n / 0", "division by zero"),
    ],
)
def test_an_expression_with_no_value_is_an_error_and_never_empty_text(expression, message):
    with pytest.raises(ExpressionError, match=re.escape(message)):
        text_template(f"a ${{{{ {expression} }}}}")(NAMES)


def test_a_condition_is_the_same_with_or_without_braces():
    assert Truth("inputs.n > 1")(NAMES) is Truth("${{ inputs.n > 1 }}")(NAMES) is True


def test_a_condition_refuses_text_that_only_looks_false():
    with pytest.raises(ExpressionError, match="compare it"):
        Truth("inputs.word")(NAMES)


@pytest.mark.parametrize(
    ("template", "item", "url"),
    [
        ("http://a.test/${{ item }}", "a/b c?d#é%", "http://a.test/a%2Fb%20c%3Fd%23%C3%A9%25"),
        ("http://a.test/?q=${{ item }}", "a&b=c", "http://a.test/?q=a%26b%3Dc"),
        ("http://a.test/a?q=${{ item }}", "", "http://a.test/a?q="),
        ("http://a.test/a${{ item }}/b", "", "http://a.test/a/b"),
        ("http://a.test:${{ item }}/a", 81, "http://a.test:81/a"),
        ("${{ item }}/b", "http://a.test/v1", "http://a.test/v1/b"),
        ("${{ item }}/b", "http://a.test/v1/", "http://a.test/v1/b"),
    ],
)
def test_a_placeholder_in_a_url_is_encoded_unless_it_opens_it(template, item, url):
    assert url_template(template)({"item": item}) == url


@pytest.mark.parametrize("item", ["", ".", ".."])
@pytest.mark.parametrize("rest", ["", "/b", "?q=1"])
def test_a_value_cannot_aim_a_url_at_another_path(item, rest):
    with pytest.raises(ExpressionError, match="another path"):
        url_template("http://a.test/users/${{ item }}" + rest)({"item": item})
