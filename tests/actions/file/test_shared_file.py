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
