"""The defaults that a plan settles, and the requests that it renders."""

import pytest

from sagactl.core.plan import ExpressionError, Retry
from sagactl.spec.reading.durations import parse_duration_s, parse_time

HTTP = "http: {url: 'http://a.test'}"
PATIENT = "retry: {attempts: 3, backoff: 1s}, timeout: 9"


@pytest.mark.parametrize(
    ("defaults", "step", "retry", "idempotent", "timeout_s"),
    [
        ("", HTTP, Retry(5, 0.5, 2, 30), True, 30),
        ("", f"{HTTP}, idempotent: false", Retry(5), False, 30),
        ("", "shell: x", Retry(1), False, 3600),
        ("", "shell: x, idempotent: true", Retry(1), True, 3600),
        ("", "shell: x, retry: {attempts: 2}", Retry(2), True, 3600),
        ("", "shell: x, retry: {attempts: 1}", Retry(1), False, 3600),
        ("", "shell: x, retry: {backoff: 1m}", Retry(5, 60, 2, 60), True, 3600),
        ("", "shell: x, retry: {backoff: -0.0}", Retry(5, 0), True, 3600),
        (PATIENT, "shell: x", Retry(3, 1), False, 9),
        (PATIENT, f"{HTTP}, retry: {{attempts: 7}}, timeout: 1", Retry(7, 1), True, 1),
    ],
)
def test_a_forward_action_gets_its_defaults(files, defaults, step, retry, idempotent, timeout_s):
    action = files.steps(f"defaults: {{{defaults}}}\nsteps: [{{id: a, {step}}}]")[0].action
    assert (action.retry, action.idempotent, action.timeout_s) == (retry, idempotent, timeout_s)


def test_a_compensation_is_idempotent_and_has_a_retry_budget_of_its_own(files):
    usual, own = files.steps(
        """
        defaults: {retry: {attempts: 2}, compensation_retry: {backoff: 1s}}
        steps:
          - {id: a, shell: x, idempotent: false, compensate: {shell: y}}
          - id: b
            shell: x
            compensation_retry: {attempts: 4}
            compensate: [{shell: y}, {shell: z, retry: {attempts: 6}}]
        """
    )
    undos = [*usual.compensations, *own.compensations]
    assert [undo.retry for undo in undos] == [Retry(10, 1), Retry(4, 1), Retry(6, 1)]
    assert all(undo.idempotent for undo in undos)


def test_a_compensation_inherits_the_steps_variables_and_folder(files, tmp_path):
    [step] = files.steps(
        """
        defaults: {env: {A: default, B: default, C: default}}
        steps:
          - id: a
            shell: x
            cwd: sub
            env: {B: step, C: step}
            compensate: {shell: y, env: {C: own}}
        """
    )
    command = step.compensations[0].render({"inputs": {"n": 1, "ok": True, "no": None, "l": []}})
    assert command.env == {"A": "default", "B": "step", "C": "own"}
    assert command.inputs == {"INPUT_N": "1", "INPUT_OK": "true", "INPUT_NO": ""}
    assert command.cwd == str(tmp_path.resolve() / "sub")


@pytest.mark.parametrize(
    ("more", "method"), [("", "GET"), ("json: {}", "POST"), ("body: x, method: pUt", "PUT")]
)
def test_the_method_follows_from_the_body_unless_it_is_given(files, more, method):
    saga = f"steps: [{{id: a, http: {{url: 'http://a.test', {more}}}}}]"
    assert files.request(saga).method == method


def test_the_name_defaults_to_the_files_stem(files):
    assert files.load("steps: [{id: a, shell: x}]").name == "saga"


def with_token(second):
    return f"""
        inputs: {{api: {{type: string}}}}
        defaults:
          headers: {{Authorization: "${{{{ secrets.T }}}}", Accept: x}}
        steps:
          - {{id: a, http: {{url: "https://a.test/a"}}}}
          - {{id: b, http: {{{second}}}}}
    """


def test_a_default_secret_header_may_not_go_to_a_second_origin(files):
    error = files.error(with_token("url: 'https://b.test'"))
    assert "would go to https://b.test:443" in error
    assert "`Authorization: null`" in error


def test_a_request_that_leaves_the_secret_out_may_go_anywhere(files):
    step = files.steps(with_token("url: 'https://b.test', headers: {authorization: null}"))[1]
    assert step.action.render({}).headers == {"Accept": "x"}


def test_an_origin_that_comes_from_data_is_checked_as_the_request_is_made(files):
    render = files.steps(with_token("url: '${{ inputs.api }}/b'"))[1].action.render
    names = {"secrets": {"T": "t"}, "inputs": {"api": "https://A.test:443"}}
    assert render(names).headers["Authorization"] == "t"
    with pytest.raises(ExpressionError, match="would go to http://a"):
        render(names | {"inputs": {"api": "http://a.test"}})


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("250ms", 0.25), ("30s", 30), ("1h30m", 5400), ("7d", 604800), ("1.5", 1.5), (2, 2)],
)
def test_a_duration_has_units_or_is_seconds(text, seconds):
    assert parse_duration_s(text) == seconds


@pytest.mark.parametrize("text", ["2030-01-01", "2030-01-01T01:00:00+01:00", 1893456000])
def test_a_time_is_utc_unless_it_says_otherwise(text):
    assert parse_time(text) == 1893456000
