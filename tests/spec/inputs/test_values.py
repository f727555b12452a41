import json
import subprocess
import sys

import pytest

from sagactl.cli.given_inputs import GivenInputs
from sagactl.core.values.model import Number, to_json
from sagactl.errors import UsageError
from sagactl.spec.inputs import patterns
from sagactl.spec.inputs.values import Inputs
from sagactl.spec.loader import load_inputs
from sagactl.spec.problems import InvalidFileError
from sagactl.upgrades.first_rules import first_inputs

SAGA = """
inputs:
  version: {type: string, default: 1.10}
  mode: {type: string, enum: [0755, 644], default: 644}
  nights: {type: integer, default: 2}
  anything: {default: null}
steps: [{id: a, shell: x}]
"""
OUTPUTS = "outputs: {seen: '${{ inputs.version }} ${{ inputs.nights }}'}"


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
    assert load_inputs(file, files.load(SAGA).inputs) == {
        "version": "2.50",
        "nights": 3,
        "anything": ["NO", "007", "2027-01-01", Number("1.10")],
    }


def test_a_json_inputs_file_may_use_tabs_and_any_escape(files):
    given = {"version": "Zoë 😀 \\ud83d\\ude00 \\😀", "anything": {"a": [1e20]}}
    file = files.write(json.dumps(given, indent="\t").encode(), "in.json")
    assert load_inputs(file, files.load(SAGA).inputs) == given


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('// mine\n{\n"a": 1}', "not with //"),
        ("nights=3", "in:1:1: error: write a mapping"),
        ("a: 1\na: 2", "in:2:1: error: duplicate"),
    ],
)
def test_a_bad_inputs_file_is_refused_with_its_place(files, text, error):
    with pytest.raises(InvalidFileError, match=error):
        load_inputs(files.write(text, "in"), files.load(SAGA).inputs)


def number(**keywords):
    return {"type": "number"} | {key: Number(text) for key, text in keywords.items()}


def string(**keywords):
    return {"type": "string"} | keywords


KEYED = {"type": "object", "patternProperties": {"^a$": {}}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (number(multipleOf="0.01"), "19.99", "19.999"),
        (number(multipleOf="0.01"), "1e999999999", "1e-999999999"),
        (number(multipleOf="3e-999999999"), "0.3", "1e999999999"),
        (number(multipleOf="1e999999999"), "0.0", "5"),
        (number(minimum="0.1"), "0.10", "0.09999999999999999999999999999999"),
        (number(exclusiveMaximum="1e30"), "9" * 30, "1e999999999"),
        ({"type": "array", "items": {"type": "integer"}}, "[2.0, 1e999999]", "[2.5]"),
        (string(pattern="^[a-z]+$"), "abc", "abc\n"),
        (string(pattern=r"^\d[\d$]\D\$$"), "1$\u0663$", "\u0663$a$"),
        (string(pattern=r"^[^\d]\\d$"), "\u0663\\d", "3\\d"),
        (KEYED, '{"a": 1}', '{"a\\n": 1}'),
        (string(format="date-time"), "2027-01-15T10:00:00+01:00", "2027-01-15T10:00:00"),
        (string(format="date-time"), "2027-01-15t10:00:00z", "2027-01-15T10:00:00Z\n"),
        (string(format="time"), "10:00:00Z", "10:00:00"),
        (string(format="uri"), "https://example.com/a?b#c", "example.com/a b"),
        (string(format="uri-reference"), "/a", "a b"),
        (string(format="uri-template"), "/{a}", "/{a"),
        (string(format="hostname"), "db-1", "db_1; reboot"),
        (string(format="hostname"), "example.com", "example.com\n"),
        (string(format="email"), "o'brien@example.com", "ada@"),
        (string(format="email"), "ada@example.com", "a@example.com, b@example.com"),
        (string(format="json-pointer"), "/a/0", "a"),
        (string(format="regex"), r"\p{L}", "("),
    ],
)
def test_verdicts_are_those_of_json_schema(schema, good, bad):
    assert resolve(schema, good)[1] == []
    [(_, fault)] = resolve(schema, bad)[1]
    assert "$ref" not in fault


@pytest.mark.parametrize(
    ("schema", "given"),
    [
        (string(format="date-time"), "2027-01-15 10:00"),
        (string(pattern="^[a-z]+$"), "abc\n"),
        (number(multipleOf="0.01"), "19.99"),
    ],
)
def test_a_history_of_the_first_release_gets_the_verdict_that_it_got(schema, given):
    was_refused = bool(first_inputs({"x": schema}).resolve({}, {"x": given}, {})[1])
    assert was_refused != bool(resolve(schema, given)[1])


def test_a_child_saga_given_a_bad_format_fails_by_name_and_the_run_is_undone(cli):
    child = "inputs: {at: {type: string, format: date-time}}\nsteps: [{id: a, shell: 'true'}]"
    (cli.folder / "child.yaml").write_text(child)
    (cli.folder / "saga.yaml").write_text(
        "inputs: {at: {type: string}}\nsteps:\n"
        "- {id: first, shell: 'true', compensate: {shell: 'true'}}\n"
        "- {id: child, saga: child.yaml, with: {at: '${{ inputs.at }}'}}"
    )
    run = cli("run", "saga.yaml", "-i", "at=2027-01-15 10:00", "--json")
    assert run.statuses["first"] == "compensated"
    assert "with.at: '2027-01-15 10:00' is not a 'date-time'; write it like" in run.output


def test_a_pattern_cannot_hang(monkeypatch, files):
    monkeypatch.setattr(patterns, "TIMEOUT_S", 0.05)
    [(_, fault)] = resolve(string(**{"not": {"pattern": "^(a|a)+$"}}), "a" * 60 + "!")[1]
    assert "takes over the limit" in fault
    with pytest.raises(InvalidFileError, match="repeats are over the limit"):
        files.load("inputs: {x: {pattern: '(a{9999}){9999}'}}\nsteps: [{id: a, shell: x}]")


@pytest.mark.parametrize(
    ("kind", "given", "fault"),
    [
        ("array", "[[NaN]]", "NaN is not JSON"),
        ("number", "-Infinity", "-Infinity is not a number"),
        ("array", "[" * 101 + "]" * 101, "limit of 100 levels"),
        ("array", "[" * 100_000, "limit of 100 levels"),
        ("integer", "9" * 1001, "limit of 1,000 digits"),
        ("integer", "1e5000", "limit of 1,000 digits"),
        ("array", f"[0.{'9' * 1001}]", "limit of 1,000 digits"),
        ("object", '{"a": 1, "a": 2}', "'a' is given twice"),
    ],
    ids=lambda value: value[:20],
)
def test_what_no_value_can_hold_is_refused_by_name(kind, given, fault):
    [(_, message)] = resolve({"type": kind}, given)[1]
    assert fault in message


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ("[1, NaN]", "1:18: error: NaN is not a number"),
        ("[-.inf]", "-.inf is not a number.*put it in quotes"),
        ("9" * 1001, "limit of 1,000 digits"),
        ("[" * 101 + "]" * 101, "limit of 100 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_an_inputs_file_is_held_to_the_same_limits(files, value, fault):
    with pytest.raises(InvalidFileError, match=fault):
        load_inputs(files.write(f'{{"anything": {value}}}', "in.json"), files.load(SAGA).inputs)


def test_a_default_cannot_hold_nan(files):
    with pytest.raises(InvalidFileError, match="nan is not a number"):
        files.load("inputs: {x: {default: [.nan]}}\nsteps: [{id: a, shell: x}]")


@pytest.mark.parametrize("form", ['{"anything": %s}', "anything: %s"])
@pytest.mark.parametrize(
    "value", ["[1.10,1e400,0.10000000000000000001,9007199254740993]", "[" * 100 + "]" * 100]
)
def test_an_inputs_file_passes_values_on_as_written(files, form, value):
    values = GivenInputs(files.load(SAGA).inputs, [], [files.write(form % value, "in")]).resolve()
    assert to_json(values["anything"]) == value


def test_a_json_inputs_file_keeps_the_characters_that_yaml_would_fold(files):
    given = {"anything": {"k" * 2000: "a\x85b \u2028 c\x7f\uffff", "<<": [None, True, "1"]}}
    file = files.write(json.dumps(given, ensure_ascii=False).encode(), "in.json")
    assert load_inputs(file, files.load(SAGA).inputs) == given


def test_inputs_files_are_merged_and_the_later_wins(files):
    first = files.write("{version: prod, nights: x, anything: {a: 1}}", "first")
    second = files.write("{nights: 5, anything: {b: 2}}", "second")
    values = GivenInputs(files.load(SAGA).inputs, [], [first, second]).resolve()
    assert values == {"version": "prod", "mode": "644", "nights": 5, "anything": {"b": 2}}
    with pytest.raises(UsageError, match="first: input nights"):
        GivenInputs(files.load(SAGA).inputs, [], [second, first]).resolve()


def test_the_option_may_be_repeated(cli):
    (cli.folder / "saga.yaml").write_text(SAGA.replace("shell: x", "shell: 'true'") + OUTPUTS)
    (cli.folder / "a.yaml").write_text("{version: prod, nights: 1}")
    (cli.folder / "b.yaml").write_text("nights: 5")
    run = cli("run", "saga.yaml", "--inputs", "a.yaml", "--inputs", "b.yaml", "--json")
    assert run.json["outputs"] == {"seen": "prod 5"}


def test_loading_a_saga_imports_no_package_for_patterns_or_dates():
    code = "import sys, sagactl.spec.loader, sagactl.spec.inputs.rows; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "jsonschema" in loaded
    assert not {"dateutil", "regex"} & {*loaded}
