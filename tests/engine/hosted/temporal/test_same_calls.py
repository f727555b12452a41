"""One saga file makes the same calls on SQLite, on PostgreSQL and on Temporal."""

import re
import shutil

import pytest

from tests.engine.hosted.temporal.fleet import Fleet, PatientCli
from tests.support.standins import SAGAS, Standins

pytestmark = pytest.mark.slow

# Each is a saga, its inputs, the troubles that it meets, and then commands and their exit codes.
# `mend` ends the troubles.
STORIES = {
    "trip, then cancelled": ("trip", [], [], [("run", 0), ("compensate", 0)]),
    "trip, stuck": (
        "trip",
        ["sold_out=car", "cancel_fails=hotel"],
        [],
        [("run", 4), ("resume", 3)],
    ),
    "deploy": ("deploy", ["soak=0s", "bake=0s"], ["chat-down"], [("run", 0)]),
    "migration": ("migration", [], [], [("run", 5), ("approve", 0)]),
    "tenant": ("tenant", ["plan=enterprise"], [], [("run", 0)]),
    "offboarding": (
        "offboarding",
        ["grace=0s"],
        ["code-down"],
        [("run", 4), ("mend", None), ("resume", 5), ("approve", 0)],
    ),
    "certificates": ("certificates", ["overlap=0s"], [], [("run", 0)]),
}
KEY_OR_ID = re.compile(r"\b[0-9a-f]{8}(-[-0-9a-f]{27})?\b")
# The calls of steps that run side by side, and what tells one branch from another.
PARALLEL = re.compile(r"ssh (web\d+) |POST /(databases|buckets|realms) ")


def calls_made(cli, story, begin=lambda: None):
    saga, inputs, troubles, commands = story
    standins = Standins(cli)
    try:
        for host in standins("hosts").split()[6:]:
            shutil.rmtree(standins.world / "hosts" / host)
        for trouble in troubles:
            standins("break", trouble)
        begin()
        run_id = None
        for command, code in commands:
            if command == "mend":
                standins("mend")
                continue
            target = [run_id] if run_id else [SAGAS / f"{saga}.yaml", *(f"-i{i}" for i in inputs)]
            run_id = cli(command, *target, "--json", code=code).json["id"]
        calls = standins.calls("")
    finally:
        cli.stop()
        standins.stop()
    return in_comparable_form(calls, run_id)


def in_comparable_form(calls, run_id):
    """Without what differs from run to run, and with each stretch of parallel calls by branch."""
    ordered, stretch = [], []
    for call in [*calls, "the end"]:
        call = KEY_OR_ID.sub("*", call.replace(run_id, "RUN"))
        if PARALLEL.match(call):
            stretch.append(call)
        elif not call.startswith("serve"):
            ordered += [*sorted(stretch, key=lambda c: PARALLEL.match(c)[0]), call]
            stretch = []
    return ordered


@pytest.mark.parametrize("name", STORIES)
def test_the_same_calls_are_made_in_the_same_order(name, tmp_path, postgres, temporal):
    for place in ("sqlite", "postgres", "temporal"):
        (tmp_path / place).mkdir()
    on_sqlite = calls_made(PatientCli(tmp_path / "sqlite"), STORIES[name])
    on_postgres = calls_made(
        PatientCli(tmp_path / "postgres", postgres.new_database()), STORIES[name]
    )
    cli = PatientCli(tmp_path / "temporal")
    cli.env["SAGACTL_HISTORY_KEY"] = "a-key-for-sensitive-results-that-is-long-enough"
    fleet = Fleet(cli, temporal.address)
    try:
        on_temporal = calls_made(cli, STORIES[name], begin=fleet.worker)
    finally:
        fleet.stop()

    assert len(on_sqlite) > 8
    assert on_postgres == on_sqlite
    assert on_temporal == on_sqlite
    assert not cli.journal.exists()
