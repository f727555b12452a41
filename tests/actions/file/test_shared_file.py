"""Steps that change one file side by side, at a path that the saga does not show."""

import json
import random
import shlex

import pytest

pytestmark = pytest.mark.slow

BASE = "base\n"


def changing(conf, changes, concurrency=4):
    retry = {"attempts": 50, "backoff": "10ms", "factor": 1}
    bodies = {"line": {"text": "${{ item.text }}"}, "content": "${{ item.text }}"}
    items = [{"path": conf.name, "form": form, "text": text} for form, text in changes]
    steps = [
        {"id": form, "when": f"item.form == '{form}'", "retry": retry}
        | {"file": {"path": "${{ item.path }}", form: body}}
        for form, body in bodies.items()
    ]
    loop = {"id": "each", "foreach": items, "concurrency": concurrency, "steps": steps}
    return json.dumps({"steps": [loop]})


@pytest.fixture
def conf(cli):
    return cli.write(BASE, "conf")


def test_they_are_all_undone_with_no_question(cli, conf):
    cli.run(changing(conf, [("line", text) for text in "abcde"]), code=0)
    assert sorted(cli.lines("conf")) == ["a", "b", "base", "c", "d", "e"]
    cli("compensate", "last", "--yes", code=0)
    assert conf.read_text() == BASE


def test_someone_elses_change_still_stops_them(cli, conf):
    cli.run(changing(conf, [("line", text) for text in "abc"]), code=0)
    conf.write_text(theirs := conf.read_text() + "theirs\n")
    cli("compensate", "last", "--yes", code=4)
    assert conf.read_text() == theirs
    cli("compensate", "last", "--step", "line", "--yes", code=0)
    assert conf.read_text() == BASE


def test_a_change_and_its_reversal_are_both_undone_in_turn(cli, conf):
    steps = [
        {"id": "on", "file": {"path": "conf", "content": "maintenance\n"}},
        {"id": "work", "shell": "true", "compensate": {"shell": "cat conf >seen"}},
        {"id": "off", "file": {"path": "conf", "content": BASE}},
        {"id": "fails", "shell": "false"},
    ]
    cli.run(json.dumps({"steps": steps}), code=3)
    assert (cli.lines("seen"), conf.read_text()) == (["maintenance"], BASE)


# The later edit is in a branch whose last step cannot be undone until `mended` exists.
HELD_UP = """
inputs: {path: {type: string, default: conf}}
defaults: {compensation_retry: {attempts: 1}}
steps:
  - id: both
    parallel:
      - {id: older, file: {path: "${{ inputs.path }}", line: {text: a}}}
      - id: branch
        steps:
          - {id: wait, shell: "until grep -qx a conf; do sleep .01; done", compensate: none}
          - {id: newer, file: {path: conf, line: {text: b}}}
          - {id: last, shell: "true", compensate: {shell: test -e mended}}
"""


def test_an_older_one_stays_while_the_newer_is_held_up(cli, conf):
    cli.run(HELD_UP, code=0)
    assert "a later change by newer" in cli("compensate", "last", "--yes", code=4).output
    assert cli.lines("conf") == ["base", "a", "b"]
    cli.write("", "mended")
    assert cli("resume", "last", "--json").json["status"] == "compensated"
    assert conf.read_text() == BASE


def test_one_that_was_undone_by_hand_is_not_brought_back(cli, conf):
    cli.run(HELD_UP, code=0)
    cli("compensate", "last", "--yes", code=4)
    cli.write("", "mended")
    conf.write_text("base\nb\n")
    result = cli("resolve", "last", "older", "--undone", "--note", "by hand", code=4)
    assert "would bring back the change of older" in result.output
    assert cli.lines("conf") == ["base", "b"]


def test_an_older_one_that_is_undone_alone_takes_the_newer_along(cli, conf):
    saga = """
    steps:
      - id: both
        parallel:
          - id: unit
            on_failure: undo
            steps:
              - {id: older, file: {path: "${{ 'conf' }}", line: {text: a}}}
              - {id: check, shell: "until [ -e over ]; do sleep .01; done; false", compensate: none}
          - id: branch
            steps:
              - {id: wait, shell: "until grep -qx a conf; do sleep .01; done", compensate: none}
              - {id: newer, file: {path: conf, line: {text: b}}}
              - {id: over, file: {path: over, content: ""}}
    """
    cli.run(saga, code=4)
    cli("resolve", "last", "older", "--undo", "--note", "b may go", code=0)
    conf.write_text(theirs := conf.read_text() + "theirs\n")
    cli("compensate", "last", "--yes", code=0)
    assert (theirs, conf.read_text()) == ("base\ntheirs\n", theirs)


@pytest.mark.parametrize("seed", range(12))
def test_any_mixture_ends_as_it_began(cli, conf, seed):
    luck = random.Random(seed)
    choices = [("line", "a"), ("line", "b"), ("content", BASE), ("content", "other\n")]
    changes = [("line", "c"), *luck.choices(choices, k=luck.randint(1, 5))]
    cli.run(changing(conf, changes, luck.randint(2, 5)), code=0)
    if is_edited := luck.random() < 0.5:
        conf.write_text("theirs\n")
    result = cli("compensate", "last", "--yes", "--json")
    while is_edited and result.returncode == 4:
        result = cli(*shlex.split(result.json["next"][0])[1:], "--yes", "--json")
    assert (result.json["status"], conf.read_text()) == ("compensated", BASE)
