import json

import pytest

from sagactl.core.values import Number
from sagactl.spec.inputs import Inputs
from sagactl.spec.loader import load_inputs
from sagactl.spec.problems import InvalidFileError

SAGA = """
inputs:
  version: {type: string, default: 1.10}
  mode: {type: string, enum: [0755, 644], default: 644}
  nights: {type: integer, default: 2}
  anything: {default: null}
steps: [{id: a, shell: x}]
"""


def resolve(schema, text):
    return Inputs({"x": schema}).resolve({}, {"x": text}, {})


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, " 1.10 ", " 1.10 "),
        ({"type": "string"}, "", ""),
        ({"type": "integer"}, " 3 ", 3),
        ({"type": "integer"}, "3.0", 3),
        ({"type": "number"}, "-1.5", Number("-1.5")),
        ({"type": "boolean"}, "Yes", True),
        ({"type": "boolean"}, "0", False),
        ({"type": "array"}, '["a", 1]', ["a", 1]),
        ({"type": "object"}, '{"a": null}', {"a": None}),
        ({"type": ["integer", "null"]}, "null", None),
        ({"enum": [1, 2]}, "2", 2),
        ({"enum": ["1", "2"]}, "2", "2"),
        ({"default": "a"}, "5", "5"),
        ({"type": "string", "format": "duration"}, "0s", "0s"),
        ({}, "007", "007"),
    ],
)
def test_text_is_read_as_the_declared_type(schema, text, value):
    values, faults = resolve(schema, text)
    assert (values, type(values["x"]), faults) == ({"x": value}, type(value), [])


@pytest.mark.parametrize(
    ("schema", "text", "fault"),
    [
        ({"type": "integer"}, "1.5", "1.5 is not of type integer"),
        ({"type": "integer"}, "true", "true is not of type integer"),
        ({"type": "number"}, "1,5", "not of type number"),
        ({"type": "number"}, "nan", "not of type number"),
        ({"type": "array"}, "a,b", "written as JSON"),
        ({"type": "integer", "minimum": 1}, "0", "minimum of 1"),
        ({"enum": ["a", "b"]}, "c", "is not one of"),
        ({"type": "string", "format": "date"}, "01/02/2027", "is not a 'date'"),
        ({"type": "array", "items": {"type": "string"}}, '["a", 1]', "at [1]"),
        ({"type": "string", "format": "duration"}, "soon", "is not a 'duration'"),
        ({"$ref": "elsewhere.json"}, "1", "leads nowhere"),
    ],
)
def test_a_value_that_does_not_fit_is_a_fault(schema, text, fault):
    [(_, message)] = resolve(schema, text)[1]
    assert fault in message


@pytest.mark.parametrize(
    ("values", "texts", "environ", "winner"),
    [
        ({"x": "file"}, {"x": "option"}, {"X": "variable"}, "option"),
        ({"x": "file"}, {}, {"X": "variable"}, "file"),
        ({}, {}, {"X": "variable"}, "variable"),
        ({}, {}, {"X": ""}, "default"),
    ],
)
def test_the_option_wins_then_the_file_then_the_variable(values, texts, environ, winner):
    inputs = Inputs({"x": {"type": "string", "env": "X", "default": "default"}})
    assert inputs.resolve(values, texts, environ) == ({"x": winner}, [])


def test_every_fault_is_reported_at_once():
    inputs = Inputs({"who": {}, "n": {"type": "integer", "env": "N"}, "m": {"type": "integer"}})
    assert dict(inputs.resolve({"m": "3"}, {"hwo": "a"}, {"N": "x"})[1]) == {
        "hwo": "the saga has no such input; did you mean 'who'?",
        "who": "it is required",
        "n": '"x" is not of type integer (from $N)',
        "m": '"3" is not of type integer; write 3, with no quotes',
    }


def test_defaults_of_text_inputs_stay_as_typed(files):
    defaults = {"version": "1.10", "mode": "644", "nights": 2, "anything": None}
    assert files.load(SAGA).inputs.resolve({}, {}, {}) == (defaults, [])


def test_an_inputs_file_follows_the_declared_types_and_else_yaml_1_2(files):
    file = files.write("{version: 2.50, nights: 3, anything: [NO, 007, 2027-01-01, 1.10]}", "in")
    assert load_inputs(file, files.load(SAGA)) == {
        "version": "2.50",
        "nights": 3,
        "anything": ["NO", "007", "2027-01-01", Number("1.10")],
    }


def test_a_json_inputs_file_may_use_tabs_and_any_escape(files):
    given = {"version": "Zoë 😀 \\ud83d\\ude00 \\😀", "anything": {"a": [1e20]}}
    file = files.write(json.dumps(given, indent="\t").encode(), "in.json")
    assert load_inputs(file, files.load(SAGA)) == given


@pytest.mark.parametrize(
    ("text", "error"),
    [("nights=3", "in:1:1: error: write a mapping"), ("a: 1\na: 2", "in:2:1: error: duplicate")],
)
def test_a_bad_inputs_file_is_refused_with_its_place(files, text, error):
    with pytest.raises(InvalidFileError, match=error):
        load_inputs(files.write(text, "in"), files.load(SAGA))
