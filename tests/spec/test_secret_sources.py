"""What `validate` says of fetched secrets, and of credentials in default headers."""

import pytest

from sagactl.core.plan import ExpressionError
from sagactl.spec.compiler import compile_plan

HEAD = "secrets: {T: {exec: [get]}}\n"
STEPS = "\nsteps: [{id: a, exec: [x]}]"


def test_only_secrets_from_the_environment_are_listed_in_the_definition(files):
    text = "secrets:\n  A:\n  B: null\n  T: {exec: [get, 010, '${{ secrets.C }}'], ttl: 4m}"
    definition = files.load(text + STEPS)
    assert definition.secrets == ["A", "B", "C"]
    source = definition.plan.root.children[0].action.sources["T"]
    assert source.ttl_s(None) == 240
    names = {"inputs": {}, "secrets": {"C": "c"}}
    assert source.action.render(names).program == ["get", "010", "c"]


@pytest.mark.parametrize(
    ("secrets", "message"),
    [
        ("{T: hunter2}", "write null to read it from the environment"),
        ("{T: {ttl: 1m}}", "add one of http, shell, exec"),
        ("{T: {exec: [a], shell: b}}", "exclude each other"),
        ("{T: {exec: [a], ttl: soon}}", "'ttl' cannot be 'soon'"),
        ("{T: {exec: [a], retry: {}}}", "unknown key 'retry'"),
        ("{a-b: {exec: [a]}}", "cannot be a name here"),
        ("T", "must be a list or a mapping"),
        ("{T: {exec: ['${{ steps.a.stdout }}']}}", "'steps' is undefined here"),
        ("{T: {exec: [a], value: result.status}}", "the result has no 'status'"),
        ("{T: {exec: [a], value: '('}}", "unexpected"),
        ("{T: {shell: 'get ${{ secrets.A }}'}}", "would run data as code"),
        ("{T: {http: {url: nowhere}}}", "a URL starts with"),
        ("{T: {exec: ['${{ secrets.T }}']}}", "need each other: T -> T"),
        ("{A: {shell: get $B}, B: {exec: [a], value: secrets.A}}", "need each other: A -> B -> A"),
    ],
)
def test_a_bad_source_is_refused(files, secrets, message):
    assert message in files.error(f"secrets: {secrets}{STEPS}")


@pytest.mark.parametrize(
    "step",
    [
        "exec: [x], when: secrets.T == 'a'",
        "exec: [x], foreach: secrets.T.split()",
        "exec: [x], expect: \"result.stdout == secrets['T']\"",
        "exec: [x], poll: {until: secrets.T}",
        "sleep: '${{ secrets.T }}'",
        "approval: {prompt: '${{ secrets.T }}'}",
        "http: {url: '${{ secrets.T }}'}",
        "exec: [x], compensate: {http: {url: 'https://u:${{ secrets.T }}@h/'}}",
    ],
)
def test_a_fetched_secret_is_refused_where_the_machine_would_need_it(files, step):
    steps = f"steps: [{{id: a, {step}}}]"
    assert "secret T is fetched only for a call" in files.error(HEAD + steps)
    files.write(steps, "child.yaml")
    assert "child.yaml" in files.error(HEAD + "steps: [{id: c, saga: child.yaml}]")
    assert files.load(steps).secrets == ["T"]


def test_a_child_saga_has_no_sources(files):
    files.write(HEAD + STEPS, "child.yaml")
    assert "cannot fetch secret T" in files.error("steps: [{id: c, saga: child.yaml}]")


def with_header(header):
    return f"""
        inputs: {{secrets_dir: {{type: string}}}}
        secrets: {{T: {{exec: [get]}}}}
        defaults: {{headers: {{{header}}}}}
        steps:
          - {{id: plain, exec: [x]}}
          - {{id: group, steps: [{{id: login, exec: [x], sensitive: true}}]}}
          - {{id: work, http: {{url: "https://api/"}}}}
          - {{id: tell, http: {{url: "https://chat/"}}}}
    """


@pytest.mark.parametrize(
    "header",
    [
        "X-A: '${{ secrets.T }}'",
        'X-A: "${{ 1 and\\n secrets.T }}"',
        "X-A: '${{ steps.login.stdout | trim }}'",
        "X-A: '${{ steps.group.login.stdout }}'",
        "X-A: '${{ steps[inputs.secrets_dir].stdout }}'",
        *(
            f"{name}: '${{{{ steps.plain.stdout }}}}'"
            for name in ("Authorization", "cookie", "X-Api-Key", "PRIVATE-TOKEN", "X-Auth-Key")
        ),
    ],
)
def test_a_default_header_with_a_credential_goes_to_one_origin(files, header):
    assert "would go to https://chat:443" in files.error(with_header(header))


@pytest.mark.parametrize(
    "header",
    [
        "X-A: '${{ inputs.secrets_dir }}'",
        "X-A: '${{ steps.plain.stdout }}'",
        "X-Author: '${{ run.id }}'",
        "Idempotency-Key: '${{ step.key }}'",
        "Authorization: public",
    ],
)
def test_any_other_default_header_goes_anywhere(files, header):
    assert files.warnings(with_header(header)) == []


def test_a_stored_run_that_meets_the_guard_is_told_how_to_go_on():
    document = {
        "name": "stored",
        "defaults": {"headers": {"Authorization": "${{ inputs.token }}"}},
        "steps": [{"id": id, "http": {"url": f"https://{id}/"}} for id in ("api", "chat")],
    }
    api, chat = compile_plan({"/s.yaml": document}, "/s.yaml").root.children
    names = {"inputs": {"token": "t"}}
    assert api.action.render(names).headers == {"Authorization": "t"}
    with pytest.raises(ExpressionError, match=r"`Authorization: null`.*`sagactl resume ID --amend"):
        chat.action.render(names)
