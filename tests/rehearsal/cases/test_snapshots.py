import pytest

from sagactl.spec.problems import InvalidFileError
from tests.rehearsal.cases.support import play

LAST = "  - {id: last, shell: ./last}\n"
SCRIPT = f"""
steps:
  - id: memory
    shell: ./set 2gb
    snapshot:
      shell: ./get
      absent: result.json.missing
      expect: result.json.ok
      value: result.json.size
    compensate:
      - {{when: steps.memory.before.exists, exec: [./set, "${{{{ steps.memory.before.value }}}}"]}}
      - {{when: not steps.memory.before.exists, exec: [./unset]}}
{LAST}"""
FAILS, ONE_GB = "last: refused", "{json: {missing: false, ok: true, size: 1gb}}"


def request(http="method: PUT, json: {max: 5}"):
    step = f"{{id: policy, compensate: restore, http: {{url: 'http://127.0.0.1/p', {http}}}}}"
    return f"steps:\n  - {step}\n{LAST}"


def case(given, status, expect="", then=""):
    return f"given: {{{given}}}\n{then}\nexpect: {{status: {status}, {expect}}}"


@pytest.mark.parametrize(
    ("given", "status", "expect"),
    [
        ("", "completed", "calls: [memory, last]"),
        (FAILS, "compensated", "calls: [memory, last, undo memory]"),
        ("memory: {exit_code: 1}", "compensated", "calls: [memory]"),
        ("memory: halfway", "compensated", "calls: [memory, undo memory]"),
        (
            f"{FAILS}, snapshot memory: {ONE_GB}",
            "compensated",
            "sent: {undo memory: {command: [./set, 1gb]}, snapshot memory: 4}",
        ),
        (
            f"{FAILS}, snapshot memory: absent",
            "compensated",
            "sent: {undo memory: {command: [./unset]}}",
        ),
        ("snapshot memory: unreadable", "compensated", "calls: [], error: cannot be read"),
        (f"{FAILS}, snapshot memory: unchanged", "compensated", "undone: []"),
        (f"{FAILS}, snapshot memory: changed later", "paused", "undone: [], error: a later change"),
        (f"{FAILS}, snapshot memory: [ok, ok, unreadable]", "stuck", "undone: []"),
        (f"{FAILS}, snapshot memory: [ok, ok, ok, {ONE_GB}]", "stuck", "error: did not put back"),
        (
            f"{FAILS}, undo memory: [lost reply, ok]",
            "compensated",
            "calls: [memory, last, undo memory], sent: {undo memory: 2}",
        ),
        ("", "completed", "calls: [snapshot memory, memory, snapshot memory, last]"),
    ],
)
def test_a_snapshot_of_a_script(tmp_path, given, status, expect):
    assert play(tmp_path, SCRIPT, case(given, status, expect)) == ""


@pytest.mark.parametrize(
    ("http", "reading", "undo"),
    [
        ("method: PUT, json: {max: 5}", "ok", "{method: PUT}"),
        ("method: PUT, json: {max: 5}", "absent", "{method: DELETE}"),
        ("method: PUT, body: new", "{text: old}", "{method: PUT, body: old}"),
        ("method: PUT, body_file: new.txt", "ok", "{method: PUT}"),
        ("method: DELETE", "ok", "{method: PUT}"),
        (
            "method: PATCH, json: {max: 5, new: 1}",
            "{json: {max: 1, other: 2}}",
            "{method: PATCH, json: {<exactly>: {max: 1, new: null}}}",
        ),
    ],
)
def test_restore_sends_what_puts_it_back(tmp_path, http, reading, undo):
    given = f"{FAILS}, snapshot policy: {reading}"
    expect = f"sent: {{undo policy: [{undo}]}}"
    assert play(tmp_path, request(http), case(given, "compensated", expect)) == ""


def test_a_later_change_stays_until_it_is_taken_back(tmp_path):
    given = f"{FAILS}, snapshot policy: [changed later%s]"
    stays = case(given % "", "paused", "error: later change to max", "then: resume")
    assert play(tmp_path, request(), stays) == ""
    back = case(given % ", {json: {max: 5}}", "compensated", "undone: [policy]", "then: resume")
    assert play(tmp_path, request(), back) == ""


def test_a_field_that_no_reading_has_is_asked_for(tmp_path):
    saga = SCRIPT.replace("before.value", "before.json.old")
    assert "`snapshot memory: {json: {old: …}}`" in play(tmp_path, saga, case(FAILS, "compensated"))


def test_a_reading_that_never_comes_fails_the_case(tmp_path):
    found = play(tmp_path, request(), case("snapshot policy: changed later", "completed"))
    assert "the answer for snapshot policy is never used" in found


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ("probe a: ok", "'a' has no probe; write `snapshot a`"),
        ("snapshot last: ok", "'last' has no snapshot"),
        ("a: unchanged", "'unchanged' is no answer for this kind of step"),
        ("snapshot a: absent", "the saga must give it `refused` or `absent`"),
    ],
)
def test_an_answer_that_does_not_fit_is_refused(tmp_path, given, error):
    saga = f"steps:\n  - {{id: a, shell: ./set, snapshot: {{shell: ./get}}}}\n{LAST}"
    with pytest.raises(InvalidFileError, match=error):
        play(tmp_path, saga, case(given, "completed"))
