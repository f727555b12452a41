"""What `validate` refuses and warns of, references aside."""

import jsonschema
import pytest
import yaml

from sagactl.spec.checking.schema import SCHEMA


def step(*lines):
    """A saga of one step. The first of these lines is line 3, at column 5."""
    return "steps:\n  - id: a\n" + "".join(f"    {line}\n" for line in lines)


SOUND = step("shell: x")
URL = "url: 'http://a.test'"
ERRORS = [
    ("- a", "1:1", "must be a mapping, not a list"),
    ("name: a", "1:1", "needs 'steps'"),
    ("steps: []", "1:1", "each step starts with '- id"),
    ("steps:\n  - shell: x", "2:5", "needs 'id'"),
    ("steps:\n  - {id: a-b, shell: x}", "2:10", "use letters, digits and _"),
    (f"{SOUND}  - {{id: a, shell: x}}", "4:10", "duplicate step id 'a'"),
    (f"{SOUND}finally: [{{id: a, shell: x}}]", "4:16", "duplicate step id 'a'"),
    (f"{SOUND}output: {{}}", "4:1", "did you mean 'outputs'?"),
    (f"{SOUND}deadline: 0s", "4:11", "more than zero"),
    (f"{SOUND}defaults: {{timeout: 0}}", "4:21", "more than zero"),
    (step(), "2:5", "add one of http, shell, exec"),
    (step("shel: x"), "3:5", "did you mean 'shell'?"),
    (step("run: x"), "3:5", "did you mean 'shell'?"),
    (step("shell: [ -f x ]"), "3:5", "write | and"),
    (step("exec: ls -l"), "3:11", "write [program, argument"),
    (step("shell: x", "exec: [x]"), "4:5", "exclude each other"),
    (step("shell: x", "undo: {shell: y}"), "4:5", "did you mean 'compensate'?"),
    (step("shell: x", "compensate:"), "4:5", "'compensate' is empty"),
    (step("shell: x", "compensate: {}"), "4:5", "nothing to do"),
    (
        step("shell: x", "compensate: rm x"),
        "4:17",
        "give it an http, shell, exec, ssh, file or publish",
    ),
    (step("shell: x", "compensate: restor"), "4:17", "did you mean 'restore'?"),
    (step("shell: x", "retry: 3"), "4:12", "{attempts: 3}"),
    (step("shell: x", "retry: {attempts: '3'}"), "4:23", "remove the quotes"),
    (step("shell: x", "timeout: 5 minutes"), "4:14", "1h30m"),
    (step("shell: x", "poll: {until: true, every: 0ms}"), "4:32", "more than zero"),
    (
        step("shell: x", "poll: {until: true}", "idempotent: false"),
        "4:5",
        "not idempotent cannot poll",
    ),
    (step("shell: x", "idempotent: yes"), "4:17", "true or false"),
    (step("shell: x", "ok: [1]", "refused: [1]"), "5:5", "both ok and refused"),
    (step("shell: x", "on_failure: puase"), "4:17", "did you mean 'pause'?"),
    (step("shell: x", "env: [A=b]"), "4:5", "NAME: VALUE"),
    (step("shell: x", "concurrency: 2"), "4:5", "goes with 'foreach'"),
    (step("shell: x", "with: {}"), "4:5", "goes with 'saga'"),
    (step("sleep: 1s", "retry: {}"), "4:5", "goes with an action"),
    (step("sleep: soon"), "3:12", "not a duration"),
    (step("sleep: {until: tomorrow}"), "3:5", "not a time"),
    (step("approval: Go?"), "3:15", "{prompt:"),
    (step("http: {url: a.test}"), "3:17", "starts with http://"),
    (step(f"http: {{{URL}, method: PSOT}}"), "3:42", "did you mean 'POST'?"),
    (step(f"http: {{{URL}, timeout: 1}}"), "3:34", "beside 'http'"),
    (step(f"http: {{{URL}, json: 1, body: x}}"), "3:43", "exclude each other"),
    (step(f"http: {{{URL}, body: {{a: 1}}}}"), "3:34", "use json or form"),
    (step(f"http: {{{URL}}}", "method: PUT"), "4:5", "inside 'http'"),
    (step(f"http: {{{URL}}}", "stdin: x"), "4:5", "for commands"),
    (f"{SOUND}finally: [{{id: b, shell: x, pivot: true}}]", "4:29", "never undone"),
    (f"{SOUND}inputs: {{n: string}}", "4:13", "{type: string}"),
    (f"{SOUND}inputs: {{n: {{type: int}}}}", "4:20", "did you mean 'integer'?"),
    (f"{SOUND}inputs: {{n: {{type: list}}}}", "4:20", "array"),
    (f"{SOUND}inputs: {{n: {{defualt: 1}}}}", "4:14", "did you mean 'default'?"),
    (f"{SOUND}inputs: {{n: {{required: true}}}}", "4:24", "remove 'required'"),
    (f"{SOUND}inputs: {{n: {{type: boolean, default: yes}}}}", "4:38", "write true"),
    (f"{SOUND}inputs: {{n: {{$ref: '#/default', default: 1}}}}", "4:42", "leads nowhere"),
    (f"{SOUND}inputs: {{n: {{}}, N: {{}}}}", "4:17", "share one $INPUT_"),
    (step("shell: echo ${{ inputs.n }}") + "inputs: {n: {}}", "3:12", 'write "$INPUT_N"'),
    (step("shell: echo ${{ run.id }}"), "3:12", "add `ID: ${{ run.id }}` under env"),
    (step("shell: echo $INPUT_WHOM") + "inputs: {who: {}}", "3:12", "mean '$INPUT_WHO'?"),
]


@pytest.mark.parametrize(("saga", "place", "advice"), ERRORS, ids=[e[2] for e in ERRORS])
def test_a_mistake_gives_one_error_with_its_place_and_advice(files, saga, place, advice):
    error = files.error(saga)
    assert error.startswith(f"saga.yaml:{place}: error: ")
    assert advice in error


def test_all_mistakes_come_at_once_in_the_order_of_the_file(files):
    errors = files.errors(
        """\
        inputs: {n: {type: int}}
        steps:
          - id: a
            shell: x
            shell: y
            timeout: soon
          - id: b
            exec: [x, "${{ steps.c.stdout }}"]
            retyr: {}
        """
    )
    assert [error.split(":")[1] for error in errors] == ["1", "5", "6", "8", "9"]


UNDO = "compensate: {shell: y}"
OWN_RESULT = "compensate: {exec: [rm, '${{ steps.a.stdout }}']}"


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        (["shell: x", OWN_RESULT], "step.key"),
        (["http: {url: 'http://a.test/{{ run.id }}'}"], "written ${{ run.id }}"),
        (["exec: [x, '${run.id}']"], "written ${{ run.id }}"),
    ],
)
def test_a_likely_trap_is_a_warning(files, lines, advice):
    [warning] = files.warnings(step(*lines))
    assert advice in warning


@pytest.mark.parametrize(
    "lines",
    [
        ["shell: mkdir a && cp b a", "atomic: true", UNDO],
        ["shell: echo 'a; b' | tee c", UNDO],
        ["shell: |", "  # why", "  cp a \\", "    b", UNDO],
        ["shell: |", "  cat > a <<EOF", "  one", "  two", "  EOF", UNDO],
        ["shell: x", "probe: {shell: z}", OWN_RESULT],
        ["shell: docker inspect --format '{{.Id}}' ${X} ${INPUT_Y:-}"],
    ],
)
def test_sound_steps_get_no_warning(files, lines):
    assert files.warnings(step(*lines)) == []


def test_the_schema_for_editors_is_valid_and_takes_what_editors_read():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    document = yaml.safe_load(step("exec: [sleep, 1]", "env: {A: true}", "timeout: 1.5"))
    assert jsonschema.Draft202012Validator(SCHEMA).is_valid(document)
