import random

import pytest
from jsonschema import Draft202012Validator

from sagactl.core.plan import ExpressionError
from sagactl.spec.inputs import patterns
from sagactl.spec.inputs.constraints import checker_of
from sagactl.spec.language.expressions import expression


@pytest.mark.parametrize("call", ["match(item)", "regex_search(item)", "regex_replace(item, '')"])
@pytest.mark.parametrize(
    "pattern",
    [
        "a{2000000}",
        "(a{2000}){1000}",
        "a{00000000002000000}",
        "(a{2000})(?#note){1000}",
        "(?x)(a{2000}) # note\n {1 000}",
    ],
)
def test_an_expression_refuses_a_pattern_that_is_vast_when_written_out(call, pattern):
    with pytest.raises(ExpressionError, match="repeats are over the limit of 100,000"):
        expression(f"'a' | {call}")({"item": pattern})


def test_a_high_upper_bound_is_not_written_out():
    assert expression("'aaa' | regex_search('a{2,2000000}')")({}) == "aaa"


def test_unevaluated_properties_keep_to_the_limit_on_a_pattern(monkeypatch):
    monkeypatch.setattr(patterns, "TIMEOUT_S", 0.05)
    slow = {"patternProperties": {"^(a|aa)+$": {}}}
    schema = {"unevaluatedProperties": False, "$ref": "#/$defs/slow", "$defs": {"slow": slow}}
    [fault] = checker_of(schema)({"a" * 80 + "!": 1})
    assert patterns.TOO_SLOW in fault


def test_unevaluated_properties_get_the_verdicts_of_the_library():
    chance = random.Random(0)

    def rule():
        return chance.choice([True, False, {"type": "integer"}])

    def schema(depth):
        keywords = {
            "properties": lambda: {chance.choice("abc"): rule()},
            "patternProperties": lambda: {chance.choice(["^a", "[bc]"]): rule()},
            "required": lambda: [chance.choice("abc")],
            "unevaluatedProperties": rule,
        }
        if depth:
            for name in ("allOf", "anyOf", "oneOf"):
                keywords[name] = lambda: [schema(depth - 1), schema(depth - 1)]
            for name in ("if", "then", "else"):
                keywords[name] = lambda: schema(depth - 1)
            keywords["dependentSchemas"] = lambda: {"a": schema(depth - 1)}
            keywords["additionalProperties"] = rule
            keywords["$ref"] = lambda: "#/$defs/other"
        return {name: keywords[name]() for name in chance.sample(list(keywords), depth + 1)}

    for _ in range(500):
        whole = schema(2) | {"unevaluatedProperties": False, "$defs": {"other": schema(0)}}
        value = {key: chance.choice([1, "x"]) for key in chance.sample("abc", 2)}
        assert (not checker_of(whole)(value)) == Draft202012Validator(whole).is_valid(value), whole


DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize("draft", [DRAFT_7, "https://json-schema.org/draft/2020-12/schema"])
def test_a_subschema_that_names_its_draft_keeps_to_the_limit_on_a_pattern(monkeypatch, draft):
    monkeypatch.setattr(patterns, "TIMEOUT_S", 0.05)
    slow, text = "^(a|aa)+$", "a" * 80 + "!"
    for rule, value in [
        ({"pattern": slow}, text),
        ({"items": {"$ref": "#/$defs/slow"}}, [text]),
        ({"patternProperties": {slow: {}}, "additionalProperties": False}, {text: 1}),
    ]:
        schema = {"items": {"$schema": draft, **rule}, "$defs": {"slow": {"pattern": slow}}}
        [fault] = checker_of(schema)([value])
        assert patterns.TOO_SLOW in fault


def test_a_subschema_keeps_the_keywords_of_the_draft_that_it_names():
    faults = checker_of({"items": {"$schema": DRAFT_7, "dependencies": {"a": ["b"]}}})
    assert faults([{"a": 1, "b": 2}]) == []
    assert faults([{"a": 1}]) == ["at [0]: 'b' is a dependency of 'a'"]
