"""How a file's bytes become values."""

from decimal import Decimal

import pytest

from sagactl.errors import UsageError
from sagactl.spec.definition import MAX_FILE_BYTES

AS_TYPED = ["on", "NO", "0755", "22:22", "1.10", "2027-01-01", "1e3", "True", "0x1F", "1_000"]
SAGA = "steps:\n  - id: a\n    shell: |\n      echo é\n      echo 2\n"


@pytest.mark.parametrize("text", AS_TYPED)
def test_unquoted_values_reach_commands_and_requests_as_typed(files, text):
    command, http = files.steps(
        f"""
        steps:
          - id: a
            exec: [echo, {text}]
            env: {{V: {text}}}
          - id: b
            http:
              url: http://a.test
              headers: {{V: {text}}}
              query: {{v: {text}}}
              form: {{v: [{text}]}}
        """
    )
    command, http = (step.action.render({"inputs": {}}) for step in (command, http))
    assert (command.program, command.env) == (["echo", text], {"V": text})
    assert (http.headers, http.query) == ({"V": text}, {"v": text})
    assert http.payload == {"form": {"v": [text]}}


def test_a_json_body_follows_yaml_1_2(files):
    request = files.request(
        """
        steps:
          - id: a
            http:
              url: http://a.test
              json:
                text: [on, NO, 0755, 22:22, 2027-01-01, "1", .inf, !!str 2]
                typed: [1.10, 1e3, -4, 0x1F, true, null]
                on: {name: 1, url: 2}
        """
    )
    assert request.payload["json"] == {
        "text": ["on", "NO", "0755", "22:22", "2027-01-01", "1", ".inf", "2"],
        "typed": [Decimal("1.10"), 1000, -4, 31, True, None],
        "on": {"name": 1, "url": 2},
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends_make_no_difference(files, encoding, newline):
    source = SAGA.replace("\n", newline).encode(encoding)
    assert files.request(source).program == "echo é\necho 2\n"


def test_anchors_and_merges_work_and_a_steps_own_key_wins(files):
    first, second = files.steps(
        """
        x-patient: &patient {timeout: 5m, shell: "true"}
        steps:
          - {<<: *patient, id: a}
          - {id: b, timeout: 1s, <<: [*patient]}
        """
    )
    assert (first.action.timeout_s, second.action.timeout_s) == (300, 1)


BOMB = "x-0: &a0 [x]\n" + "".join(
    f"x-{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(20)
)
CHAIN = "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))
STEP = "steps:\n  - id: a\n    "
REFUSALS = [
    ("", "1:1", "is empty"),
    ("# only a comment\n", "1:1", "is empty"),
    (f"{STEP}shell: x\n    id: b\n", "4:5", "duplicate key 'id', first at line 2; is a '-'"),
    (f"{STEP}shell: ! grep x f\n", "3:12", "write | and"),
    (f"{STEP}shell: [ -f x ] && y\n", "3:22", "write | and"),
    (f'{STEP}shell: "$X" y\n', "3:17", "write | and"),
    (f"{STEP}shell: echo a: b\n", "3:18", "quote a value that holds ': '"),
    (f"{STEP}shell: 'x\n  - id: b\n", "3:12", "never closed"),
    (f'{STEP}shell: "grep \\d"\n', "3:18", "backslash"),
    (STEP + "exec: [ls, ${{ run.id }}]\n", "3:17", "a placeholder needs quotes"),
    (f"{STEP}shell: x\n   when: y\n", "4:4", "check the indentation"),
    ("steps:\n\t- id: a\n", "2:1", "not tabs"),
    (f"name:\xa0a\n{SAGA}", "2:6", "no-break spaces"),
    (f"```yaml\n{SAGA}```\n", "1:1", "Markdown"),
    (f"{SAGA}---\n{SAGA}", "7:1", "one document"),
    (SAGA.encode("latin-1"), "4:13", "UTF-8"),
    ("steps: &a [*a]\n", "1:12", "cycle"),
    (BOMB, "8:", "limit of 32 MiB"),
    (CHAIN, "63:", "limit of 64 levels"),
    ("- " * 5000, "1:", "limit of 64 levels"),
]


@pytest.mark.parametrize(("source", "place", "advice"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_bad_yaml_is_refused_with_its_place_and_advice(files, source, place, advice):
    error = files.error(source)
    assert error.startswith(f"saga.yaml:{place}")
    assert advice in error


def test_an_oversized_file_is_refused_by_naming_the_limit(files):
    with pytest.raises(UsageError, match="limit of 8 MiB"):
        files.load(b"#" * (MAX_FILE_BYTES + 1))
