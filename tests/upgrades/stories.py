"""Plays the stories of `stories.yaml` on whichever release and engine a `Cli` has."""

import fcntl
import json
import shlex
import time
from pathlib import Path

import yaml

from tests.support.cli import wait_until
from tests.support.processes import kill

STORIES = yaml.safe_load(Path(__file__).with_name("stories.yaml").read_text())["stories"]
SECRETS = {
    "KEY": '-----BEGIN KEY-----\nfirst+line/of "the" key\n\tsecond line\'s é\\\n-----END KEY-----',
    "TOKEN": "a-token-for-the-record",
    "CREDS": '{"token": "a-derived-token"}',
    "SAGACTL_HISTORY_KEY": "a-key-for-sensitive-results-that-is-long-enough",
}
ANSWER = (200, {"id": "r7"})
_NOT_OF_THE_SAGA = ("answers", "options", "then", "amended", "ends", "engines")


def cases_on(engine):
    return [case for case, story in STORIES.items() if engine in story.get("engines", [engine])]


def calls(server, case):
    return [call.replace(f"/{case}/", "") for call in server.calls if f" /{case}/" in call]


def assert_says_all(new, old):
    """A later release may say more and give better advice, but must say all that was said."""
    old = {name: value for name, value in old.items() if name != "next"}
    # Format 2's release gave these no effect, which let them be repeated.
    halfway = old.get("effects", {}).get("halfway", [])
    if old["inputs"].get("case", "").startswith("halfway_no_undo"):
        halfway = ["thing"]
    old["steps"] = [s | {"effect": "in_doubt"} if s["id"] in halfway else s for s in old["steps"]]
    if "effects" in old:
        # It also listed undos by their places in the file, whatever their real order.
        ended = [event["step"] for event in old["events"] if event["type"] == "step_compensated"]
        undone = sorted(old["effects"]["undone"], key=ended[::-1].index, reverse=True)
        old["effects"] = old["effects"] | {"undone": undone}
    assert _known_part(new, old) == old, old["inputs"]


def _known_part(new, old):
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: _known_part(new[name], old[name]) for name in old if name in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(_known_part, new, old))
    return new


def play(cli, server, case):
    """Gives the run's id. The service then recovers."""
    story = STORIES[case]
    routes = {r.replace(" ", f" /{case}/"): each for r, each in story.get("answers", {}).items()}
    for route, answers in routes.items():
        server.on(route, *map(_answer, answers))
    if "amended" in story:
        _write(cli, case, story | {"steps": story["amended"]}, f"{case}.new.yaml")
    file = _write(cli, case, story, f"{case}.yaml")
    arguments = ["run", file, "--json", *story.get("options", "").split()]
    if story["ends"] == "interrupted":
        kill_during_command(cli, arguments, f"{case}.log", f"{case}.log.hold")
        return cli("history", "last", "--json", code=0).json["id"]
    runner = cli.start(*arguments)
    result = _outlive(cli, runner) if case == "still_running" else cli.finish(runner, timeout=300)
    assert result.stdout, (case, result.stderr)
    for command, *options in map(shlex.split, story.get("then", [])):
        cli(command, result.json["id"], *options, timeout=300)
    for route in routes:
        server.on(route, ANSWER)
    return result.json["id"]


def kill_during_command(cli, arguments, log, hold):
    """The command then ends by itself, and only its files can say how."""
    earlier = set(cli.folder.rglob("*.status"))
    hold = cli.write("", hold)
    runner = cli.start(*arguments)
    wait_until(lambda: cli.lines(log))
    kill(runner)
    hold.unlink()
    [status] = set(cli.folder.rglob("*.status")) - earlier
    wait_until(lambda: "ended" in status.read_text())


def _outlive(cli, runner):
    """Takes over the command's lock, as a process that cannot be killed would keep it."""
    [run_id] = wait_until(lambda: cli.lines("still_running.log.id"), timeout=300)
    [output] = cli.folder.rglob(f"{run_id}-*.out")
    with output.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        return cli.finish(runner, timeout=300)


def _answer(answer):
    if isinstance(answer, float):
        return lambda _: time.sleep(answer) or ANSWER
    return ANSWER if answer == 200 else answer


def _write(cli, case, story, name):
    saga = {"name": case.replace("_", "-"), "inputs": {"case": {"type": "string", "default": case}}}
    saga |= {key: value for key, value in story.items() if key not in _NOT_OF_THE_SAGA}
    text = json.dumps(saga).replace("API", f"${{{{ secrets.API }}}}/{case}")
    return cli.write(text.replace("LOG", f"{case}.log"), name)
