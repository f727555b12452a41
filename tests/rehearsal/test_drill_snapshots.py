"""A drill that sees the world through the saga's snapshots."""

import signal

import pytest

from tests.rehearsal.things import Thing
from tests.support.processes import HELD, held_pid, is_alive

pytestmark = pytest.mark.slow

FILE = """
  - id: file
    shell: echo new > world/a
    idempotent: true
    snapshot: {shell: cat world/a, refused: [1]}
    compensate:
      - when: steps.file.before.exists
        shell: echo "$OLD" > world/a
        env: {OLD: "${{ steps.file.before.stdout }}"}
      - {when: not steps.file.before.exists, shell: rm -f world/a}
"""
OLD = {"max": 1, "kind": "lazy"}


def drill(cli, steps, *arguments, **options):
    cli.write(f"defaults: {{settle: 10ms}}\nsteps:{steps}")
    return cli("drill", "saga.yaml", "--yes", *arguments, **options)


def verdicts(result):
    return {scenario["fault"]: scenario["verdict"] for scenario in result.json["scenarios"]}


@pytest.mark.parametrize(
    ("request_", "fields"),
    [
        ("method: PUT, json: {max: 5}", OLD),
        ("method: PUT, json: {max: 5}", None),
        ("method: PATCH, json: {max: '${{ steps.a.before.json.max + 1 }}', new: 1}", OLD),
        ("method: DELETE", OLD),
    ],
)
def test_every_fault_on_a_restore_leaves_the_thing_as_it_was(cli, server, request_, fields):
    thing = Thing(server, "/a", fields)
    step = f"\n  - {{id: a, compensate: restore, http: {{url: '{server.url}/a', {request_}}}}}"
    result = drill(cli, step, "--json", code=0)
    found = verdicts(result)
    assert found.pop("late") == "exposed"
    assert set(found.values()) == {"passed"} and found.keys() >= {"existing", "undo-twice"}
    assert thing.fields == fields
    assert "warning" not in result.stderr


@pytest.mark.parametrize("lines", [["old"], []])
def test_every_fault_on_a_script_leaves_the_file_as_it_was(cli, world, lines):
    for line in lines:
        (world / "a").write_text(f"{line}\n")
    result = drill(cli, FILE, "--json", "--strict", code=0)
    assert set(verdicts(result).values()) == {"passed"} and len(verdicts(result)) == 8
    assert cli.lines("world/a") == lines


def test_what_is_left_is_named_but_never_shown(cli, server):
    Thing(server, "/a", {"password": "old-password"})
    step = f"""
  - id: each
    foreach: [a]
    http: {{method: PATCH, url: "{server.url}/${{{{ item }}}}", json: {{password: new}}}}
    snapshot: {{http: {{url: "{server.url}/${{{{ item }}}}"}}}}
    """
    result = drill(cli, step, code=4)
    assert "+each[0]: differs in password, version" in result.stdout
    assert "old-password" not in result.output


def test_a_later_change_is_reported_and_left_while_the_rest_is_undone(cli, world):
    first = FILE.replace("file", "first").replace("world/a", "world/first")
    other = "  - {id: other, shell: echo theirs > world/a, compensate: none}"
    result = drill(cli, first + FILE + other, "--only=file:crash", code=4)
    assert "the undo of file needs a person: it would overwrite a later" in result.stdout
    assert {path.name: path.read_text() for path in world.iterdir()} == {"a": "theirs\n"}


def test_verify_sees_what_the_snapshot_misses(cli, world):
    step = """
  - {id: a, shell: touch world/a, snapshot: {shell: ls -d world}, compensate: {shell: rm world/a}}
    """
    assert "no undo was tried" in drill(cli, step, "--only=a:lost", code=0).stderr
    (world / "a").unlink()
    result = drill(cli, step, "--only=a:lost", "--verify=ls world", code=4)
    assert "the snapshot of a says that it never happened, but it did" in result.stdout


@pytest.mark.parametrize(
    ("more", "error"),
    [
        ("", "left by b (no snapshot); give --verify CMD"),
        ("snapshot: {exec: [cat, '${{ steps.file.stdout }}']}", "b (a snapshot that needs what"),
        ("snapshot: {shell: exit 3}", "b: its snapshot cannot be read: exit 3"),
        ("snapshot: {shell: echo $$}", "the snapshot of b reads something else each time"),
    ],
)
def test_it_refuses_a_saga_that_it_cannot_see(cli, world, more, error):
    assert error in drill(cli, f"{FILE}  - {{id: b, shell: touch world/b, {more}}}", code=2).stderr
    assert not any(world.iterdir())


def test_a_step_past_the_pivot_needs_no_snapshot(cli, world):
    steps = FILE + "  - {id: charge, shell: touch world/b, pivot: true}"
    assert "1 passed" in drill(cli, steps, "--only=none", code=0).stdout
    assert "charge (no snapshot)" in drill(cli, steps, "--past-pivot", code=2).stderr


def test_a_signal_stops_its_own_readings(cli):
    cli.write(f"steps: [{{id: a, shell: touch ran, snapshot: {{shell: '{HELD}'}}}}]")
    process = cli.start("drill", "saga.yaml", "--yes")
    pid = held_pid(cli)
    process.send_signal(signal.SIGTERM)
    cli.finish(process, code=143)
    assert not is_alive(pid) and not (cli.folder / "ran").exists()
