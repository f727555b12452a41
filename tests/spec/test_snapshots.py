"""What `validate` makes of `snapshot` and `compensate: restore`."""

import pytest

from sagactl.core.plan import Moment

URL = 'url: "http://a.test/x"'
READ = "snapshot: {shell: get}"
UNDO = "compensate: {shell: undo}"


def one_step(keys):
    return f"steps:\n  - {{id: a, {keys}}}\n"


def restored(http):
    return f"http: {{{URL}, {http}}}, compensate: restore"


@pytest.mark.parametrize(
    "keys",
    [
        restored("method: PUT, json: {n: 1}"),
        restored("method: put, body: text"),
        restored("method: PATCH, json: {n: 1}"),
        restored("method: DELETE"),
        restored("method: PUT, json: {n: 1}")
        + f", snapshot: {{http: {{{URL}}}, value: result.json.x}}",
        f"shell: set, {READ}, {UNDO}",
        f"shell: set, snapshot: {{shell: get, refused: [1]}}, {UNDO}, if_exists: keep",
    ],
)
def test_an_update_that_can_be_taken_back_is_valid(files, keys):
    assert files.warnings(one_step(keys)) == []


JSON_PATCH = "headers: {Content-Type: application/json-patch+json}"
REFUSED = [
    ("shell: set, compensate: restore", "`restore` is for a request"),
    (restored("method: POST, json: {}"), "and not POST"),
    (restored("method: GET"), "and not GET"),
    (restored("method: PUT, form: {n: 1}"), "a request with 'form'"),
    (restored("method: PUT, multipart: {n: x}"), "a request with 'multipart'"),
    (restored("method: PUT, json: {}, save_to: x"), "a request with 'save_to'"),
    (restored("method: DELETE, json: {n: 1}"), "a DELETE with a body"),
    (restored("method: PATCH, json: [{op: add}]"), "a mapping of fields"),
    (restored("method: PATCH, body: x"), "a mapping of fields"),
    (restored(f"method: PATCH, json: {{n: 1}}, {JSON_PATCH}"), "a mapping of fields"),
    (restored("method: DELETE") + ", probe: {shell: x, refused: [1]}", "needs no probe"),
    (f"shell: set, {READ}, {UNDO}, probe: {{shell: x, refused: [1]}}", "needs no probe"),
    (f"shell: set, {READ}, {UNDO}, atomic: true", "'atomic' does nothing here"),
    (f"sleep: 1s, {READ}", "snapshot"),
    (f"steps: [{{id: b, shell: x}}], {READ}", "snapshot"),
    ("steps: [{id: b, shell: x}], compensate: restore", "compensate"),
    (f"shell: set, snapshot: {{value: result.stdout}}, {UNDO}", "shell"),
    (f"shell: set, snapshot: {{shell: get, valeu: x}}, {UNDO}", "did you mean 'value'?"),
    (f"shell: set, snapshot: {{shell: get, value: 'result.('}}, {UNDO}", "saga.yaml:2:"),
    (f"shell: set, snapshot: {{shell: get, value: result.status}}, {UNDO}", "status"),
    ("shell: set, probe: {shell: get, refused: [1], value: result.stdout}", "value"),
]


@pytest.mark.parametrize(("keys", "words"), REFUSED)
def test_what_cannot_be_read_or_inverted_is_refused(files, keys, words):
    assert words in files.error(one_step(keys))


@pytest.mark.parametrize(
    "keys",
    [
        "http: 5, compensate: restore",
        "http: {method: PUT}, compensate: restore",
        "http: {method: PUT, url: 5}, compensate: restore",
        restored("method: [PUT]"),
        restored("method: PATCH, json: {}, headers: 5"),
        restored("method: PUT, json: {}") + ", snapshot: 5",
        restored("method: PUT, json: {}") + ", timeout: soon",
        "compensate: restore",
        f"shell: set, snapshot: restore, {UNDO}",
        f"shell: set, snapshot: {{http: {{}}}}, {UNDO}",
        f"shell: set, snapshot: {{http: {{{URL}}}, ok: 404}}, {UNDO}",
        f"shell: [set], {READ}, {UNDO}",
    ],
)
def test_a_step_that_has_lost_keys_to_a_fault_crashes_no_later_check(files, keys):
    later = "  - {id: b, exec: [x, '${{ steps.a.before.json.n }}', '${{ steps.a.changed }}']}\n"
    errors = files.errors(one_step(keys) + later)
    assert errors[0].startswith("saga.yaml:2:")


# Each capitalised word is a place for an expression.
SAGA = """
inputs: {who: {type: string}}
steps:
  - {id: plain, exec: [x, "${{ EARLIER }}"]}
  - id: a
    when: "WHEN"
    exec: [set, "${{ OWN }}"]
    snapshot: {exec: [get, "${{ READING }}"], refused: [1]}
    compensate: {exec: [set, "${{ UNDO }}"]}
  - {id: b, http: {method: PUT, url: "http://a.test/x", json: {n: 1}}, compensate: restore}
  - {id: last, exec: [x, "${{ LATER }}"]}
"""


def saga_with(place, expression):
    text = SAGA
    for name in ("EARLIER", "WHEN", "OWN", "READING", "UNDO", "LATER"):
        text = text.replace(name, expression if name == place else "inputs.who != ''")
    return text


@pytest.mark.parametrize(
    ("place", "expression"),
    [
        ("OWN", "steps.a.before.stdout"),
        ("UNDO", "steps.a.before.stdout ~ steps.a.before.exists ~ steps.a.before.value"),
        ("UNDO", "steps.a.changed"),
        ("LATER", "steps.a.changed ~ steps.a.before.json.n"),
        ("LATER", "steps.b.changed ~ steps.b.before.json.n ~ steps.b.before.status"),
    ],
)
def test_a_reading_may_be_named_once_it_is_taken(files, place, expression):
    assert files.warnings(saga_with(place, expression)) == []


@pytest.mark.parametrize(
    ("place", "expression", "words"),
    [
        ("EARLIER", "steps.a.before.stdout", "a"),
        ("WHEN", "steps.a.before.exists", "a"),
        ("READING", "steps.a.before.stdout", "a"),
        ("OWN", "steps.a.changed", "a"),
        ("LATER", "steps.plain.before", "'before'"),
        ("LATER", "steps.plain.changed", "'changed'"),
        ("LATER", "steps.a.before.status", "the snapshot of a has no"),
        ("LATER", "steps.b.before.stdout", "the snapshot of b has no"),
        ("LATER", "steps.a.before.exist", "did you mean 'exists'?"),
    ],
)
def test_a_reading_that_is_not_there_is_refused(files, place, expression, words):
    line = 1 + next(n for n, text in enumerate(SAGA.split("\n")) if place in text)
    error = files.error(saga_with(place, expression))
    assert error.startswith(f"saga.yaml:{line}:")
    assert words in error


def test_an_undo_that_needs_the_steps_result_is_pointed_to_the_reading(files):
    (warning,) = files.warnings(saga_with("UNDO", "steps.a.stdout"))
    assert "steps.a.before" in warning


def test_a_snapshot_takes_vars_and_keeps_its_scalars_as_written(files):
    (step,) = files.steps("""
        vars: {name: limit, shown: "${{ 1 + 1 }}"}
        steps:
          - id: a
            shell: set
            snapshot:
              exec: [get, "${{ vars.name }}", 1.10, 007, no]
              env: {A: 1.10}
              refused: [1]
              sensitive: false
              timeout: 5
              value: result.json.n + vars.shown
            compensate: {shell: undo}
        """)
    for reading in step.snapshot.readings.values():
        command = reading.render({"inputs": {}})
        assert (command.program, command.env) == (
            ["get", "limit", "1.10", "007", "no"],
            {"A": "1.10"},
        )
        assert (reading.sensitive, reading.timeout_s, set(reading.refused)) == (False, 5, {1})
    assert step.snapshot.value({"result": {"json": {"n": 1}}}) == 3


def test_restore_reads_the_same_url_with_the_same_credentials(files):
    http = "method: PUT, json: {n: 1}, query: {v: a}, headers: {Authorization: Bearer x}"
    reading = files.steps(one_step(restored(http)))[0].snapshot.readings[Moment.BEFORE]
    request = reading.render({"inputs": {}})
    assert (request.method, request.url, request.query) == ("GET", "http://a.test/x", {"v": "a"})
    assert (list(request.headers.values()), request.payload) == (["Bearer x"], {})
    assert (reading.sensitive, set(reading.refused)) == (True, {404, 410})
