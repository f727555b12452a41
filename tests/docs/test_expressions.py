"""docs/reference/expressions.md names the whole language, and its examples are true."""

import re

import jinja2
import pytest

from sagactl.core.plan import ExpressionError
from sagactl.core.values.model import to_readable_json
from sagactl.spec.language import library
from sagactl.spec.language.expressions import Expression
from tests.docs.pages import read

PAGE = read("docs/reference/expressions.md")
SECTIONS = dict(re.findall(r"(?ms)^## (.*?)$(.*?)(?=^## |\Z)", PAGE))
EXAMPLES = [
    row.split(" | ")[:2]
    for table in re.findall(r"\| Expression \| Gives .*\n.*\n((?:\|.*\n)+)", PAGE)
    for row in table.splitlines()
]
KNOWN = {kind: set(names) for kind, names in library._KNOWN.items()}


def names_in(text):
    return set(re.findall(r"`(\w+|[<>=!]+)(?:\([^`]*\))?`", text))


def column(section, heading, index):
    [table] = re.findall(rf"\| {heading} \|\n.*\n((?:\|.*\n)+)", SECTIONS[section])
    return names_in(" ".join(row.split(" | ")[index] for row in table.splitlines()))


def test_the_filters_are_listed_as_jinjas_or_as_our_own():
    theirs = column("Filters", r"Of \| Filters", 1)
    ours = column("Filters", r"Filter \| Gives", 0)
    assert theirs == KNOWN["filter"] & jinja2.Environment().filters.keys()
    assert ours == KNOWN["filter"] - theirs
    assert ours - {"fromjson"} | {"range"} == KNOWN["function"]


def test_the_tests_are_listed():
    assert column("Tests", r"Of \| Tests", 1) - {"select"} == KNOWN["test"]


def test_the_methods_are_listed():
    assert names_in(SECTIONS["Functions and methods"]) == KNOWN["method"] | {"range"}


def test_there_are_examples():
    assert len(EXAMPLES) > 10


@pytest.mark.parametrize(("source", "claim"), EXAMPLES)
def test_an_example_gives_what_the_page_says(source, claim):
    expression = Expression(source.strip("|` ").replace(r"\|", "|"))
    assert expression.references() == []  # So no error is one of syntax or of a name.
    if claim == "An error":
        with pytest.raises(ExpressionError):
            expression({})
    else:
        assert f"`{to_readable_json(expression({}))}`" == claim
