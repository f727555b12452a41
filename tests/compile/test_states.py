"""The state machine as it is printed."""

import json
import subprocess

import pytest

from sagactl.engine.hosted.step_functions import wire
from sagactl.engine.hosted.step_functions.states import state_machine, to_text
from sagactl.errors import UsageError
from sagactl.spec.loader import load_saga
from tests.compile.playing import REFUSED, StepFunctions
from tests.compile.random_sagas import random_saga
from tests.core import documents as d
from tests.support.cli import ROOT
from tests.support.services import find_program

DO_NOT_COMPILE = ("fleet", "haproxy", "onboarding")
SAMPLES = [file for file in sorted(ROOT.glob("sagas/*.yaml")) if file.stem not in DO_NOT_COMPILE]
RESOURCES = wire.Resources(
    "arn:aws:states:us-east-1:123456789012:activity:sagactl", "http://127.0.0.1/123456789012/queue"
)


def loaded(folder, document):
    (folder / "saga.yaml").write_text(document if type(document) is str else json.dumps(document))
    return load_saga(str(folder / "saga.yaml"))[0]


def names_in(flow):
    for name, state in flow["States"].items():
        yield name
        for inner in state.get("Branches", filter(None, [state.get("ItemProcessor")])):
            yield from names_in(inner)


@pytest.mark.slow
def test_the_samples_and_random_sagas_pass_asl_validator(tmp_path):
    definitions = [load_saga(str(file))[0] for file in SAMPLES]
    definitions += [random_saga(seed, tmp_path, is_sequential=False) for seed in range(6)]
    for number, definition in enumerate(definitions):
        file = tmp_path / f"{number}.json"
        file.write_text(to_text(state_machine(definition, RESOURCES)))
        command = [find_program("asl-validator"), "--json-path", file]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, (number, done.stdout, done.stderr)


def test_the_trip_has_a_task_for_each_step_and_each_undo():
    states = state_machine(load_saga(str(ROOT / "sagas/trip.yaml"))[0])["States"]
    assert (states["hotel"]["Next"], states["undo hotel"]["Next"]) == ("car", "undo flight")
    caught = {error: c["Next"] for c in states["car"]["Catch"] for error in c["ErrorEquals"]}
    assert caught[wire.STEP_FAILED] == caught[wire.STEP_IN_DOUBT] == "undo car"
    assert states["car"]["Retry"][0]["MaxAttempts"] == 4
    assert states["undo car"]["Retry"][0]["MaxAttempts"] == 2


def test_long_names_are_shortened_and_stay_apart(tmp_path):
    ids = [f"{'x' * 45}{n}{'y' * 45}" for n in range(3)]
    loop = {"id": ids[2], "foreach": [1], "concurrency": 2, "parallel": [*map(d.step, ids[:2])]}
    definition = loaded(tmp_path, {"steps": [loop, d.bare("last")]})
    names = list(names_in(state_machine(definition)))
    assert len(set(names)) == len(names) and max(map(len, names)) == 80
    assert len(StepFunctions(definition, {"last": [REFUSED]}).play().calls) == 5


def test_all_that_it_cannot_express_is_refused_by_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "child.yaml").write_text(
        "on_failure: undo\nsteps:\n  - {id: ship, shell: ./ship, pivot: true}\n"
    )
    saga = """\
limits: {concurrency: 2}
steps:
  - id: hosts
    foreach: [1, 2]
    max_failures: 1
    shell: ./install
  - id: both
    parallel:
      - {id: charge, shell: ./charge, pivot: true}
      - {id: child, saga: child.yaml}
  - {id: late, shell: ./late, when: "step.started_at > '2030'"}
  - {id: quarter, sleep: 91d}
"""
    with pytest.raises(UsageError) as refusal:
        state_machine(loaded(tmp_path, saga))
    places = [line.split(": ")[0] for line in str(refusal.value).splitlines()]
    lines = ("1:1", "5:5", "9:39", "10:21", "11:37", "12:26")
    assert places == ["child.yaml:1:13", *(f"saga.yaml:{line}" for line in lines)]


@pytest.mark.slow
@pytest.mark.parametrize(("count", "why"), [(801, "has room for 800"), (500, "allows 1 MB")])
def test_a_saga_past_a_limit_is_refused(tmp_path, count, why):
    definition = loaded(tmp_path, {"steps": [d.step(f"s{n}") for n in range(count)]})
    with pytest.raises(UsageError, match=why):
        to_text(state_machine(definition))


@pytest.mark.slow
@pytest.mark.parametrize("count", [160, 192, 270, 280])
def test_the_request_that_creates_it_fits_once_escaped(tmp_path, count):
    steps = [d.step("Comment"), *(d.step(f"s{n}") for n in range(count - 1))]
    definition = loaded(tmp_path, {"steps": steps})
    for resources, is_for_people in ((RESOURCES, False), (wire.Resources(), True)):
        machine = state_machine(definition, resources)
        if count == 280:
            with pytest.raises(UsageError, match="allows 1 MB"):
                to_text(machine, is_for_people)
            continue
        text = to_text(machine, is_for_people)
        filled = text.replace(wire.Resources().activity_arn, RESOURCES.activity_arn)
        assert len(json.dumps({"definition": filled})) < 2**20 - 4096
        assert ("\n" in text) == (is_for_people and count == 160)
        assert ("Comment" in json.loads(text)["States"]["Comment"]) == (count < 270)


def comments_of(folder, saga):
    states = state_machine(loaded(folder, saga))["States"]
    return {name: state["Comment"] for name, state in states.items() if "Comment" in state}


def test_each_state_says_what_it_calls(tmp_path):
    saga = """
    inputs: {api: {type: string}}
    steps:
      - id: book
        description: Holds a seat.
        http: {url: "${{ inputs.api }}/seats", json: {}, query: {by: "${{ run.id }}"}}
        compensate:
          - http: {method: DELETE, url: "http://service/seats/${{ steps.book.json.id }}"}
          - exec: [./tell, a b]
      - {id: local, shell: "cd ${HOME}\\nmake"}
      - {id: remote, ssh: {host: web1, script: uptime}}
      - {id: tell, publish: {event: booked}}
      - {id: nap, sleep: 1}
    """
    assert comments_of(tmp_path, saga) == {
        "book": "POST <inputs.api>/seats?by=<run.id>\nHolds a seat.",
        "undo book": "DELETE http://service/seats/<steps.book.json.id>\n$ ./tell 'a b'",
        "local": "$ cd $ {HOME}\n  make",
        "remote": "ssh web1\n  $ uptime",
        "tell": "publish booked",
    }


def test_no_comment_shows_a_password(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2's-own")
    login = {"username": "ada", "password": "hunter2"}
    rest = {"auth": login, "headers": {"X": "hunter2"}, "json": ["hunter2"]}
    urls = ["ada:hunter2@host/", "hunter2@host/", "host/?api_key=hunter2&a=${{ secrets.TOKEN }}"]
    scripts = [
        "PGPASSWORD=hunter2 psql",
        "psql postgres://ada:hunter2@host/db",
        "curl -u ada:hunter2 host",
        "login --password 'a hunter2' now",
        "curl -H 'Authorization: Bearer hunter2hunter2' host",
        "cat <<END\n-----BEGIN PRIVATE KEY-----\nhunter2\nEND",
    ]
    actions = [
        *({"http": {"url": f"http://{url}", **rest}} for url in urls),
        *({"shell": text, "env": {"A": "hunter2"}, "stdin": "hunter2"} for text in scripts),
        {"exec": ["login", "hunter2's-own"]},
    ]
    steps = [{"id": f"s{n}", **action} for n, action in enumerate(actions)]
    assert list(comments_of(tmp_path, {"steps": steps}).values()) == [
        "POST http://ada:***@host/",
        "POST http://***@host/",
        "POST http://host/?api_key=***&a=<secrets.TOKEN>",
        "$ PGPASSWORD=*** psql",
        "$ psql postgres://ada:***@host/db",
        "$ curl -u ada:*** host",
        "$ login --password *** now",
        "$ curl -H 'Authorization: ***",
        "$ cat <<END\n  -----BEGIN ***",
        "$ login '***'",
    ]
