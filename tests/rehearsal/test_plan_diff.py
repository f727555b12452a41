"""`plan` on steps with snapshots, and `plan --diff`, which reads them."""

import base64
import signal
import threading

import pytest

from sagactl.cli.views.plan import PlanView
from sagactl.reports.lines import unstyled
from sagactl.spec.loader import load_saga
from tests.rehearsal.things import Thing
from tests.support.processes import HELD, held_pid, is_alive
from tests.support.sshd import sshd as sshd
from tests.support.terminal import Terminal

LIMITS = """
steps:
  - id: policy
    http: {method: PATCH, url: "http://127.0.0.1/policy", json: {max: 5}}
    retry: {attempts: 3}
    compensate: restore
  - id: folder
    shell: mkdir -p site && touch site/a
    snapshot: {shell: ls site, refused: [2], value: result.stdout | trim}
    compensate: {shell: rm -rf site}
  - id: lasting
    shell: touch b
    snapshot: {shell: ls}
"""


def view(cli, saga):
    return PlanView(load_saga(str(cli.write(saga)))[0], {})


def test_plan_shows_the_snapshot_and_the_restore(cli):
    plan = view(cli, LIMITS)
    text = "\n".join(map(unstyled, plan.lines(False)))
    assert "    snapshot  GET http://127.0.0.1/policy\n    do        PATCH" in text
    assert "    undo      restore: put back" in text
    assert "value: result.stdout | trim" in text
    assert "probe" not in text
    found = plan.as_json(False)
    policy = found["steps"][0]
    assert (policy["snapshot"]["method"], policy["probe"]) == ("GET", None)
    assert policy["compensate"] == [{"kind": "restore"}]
    assert found["traps"] == found["notes"] == []


def test_a_snapshot_settles_each_failure_in_the_table(cli):
    rows = view(cli, LIMITS).as_json(False)["what_if"]
    assert {row["status"] for row in rows} == {"compensated"}
    assert [(row["step"], row["fault"], row["undone"], row["in_place"]) for row in rows] == [
        ("policy", "refused", [], []),
        ("policy", "in doubt", ["policy"], []),
        ("folder", "refused", ["policy"], []),
        ("folder", "in doubt", ["folder", "policy"], []),
        ("lasting", "refused", ["folder", "policy"], []),
        ("lasting", "in doubt", ["folder", "policy"], ["lasting"]),
    ]


def test_what_a_snapshot_does_not_settle_is_still_pointed_out(cli):
    saga = """
    steps:
      - {id: login, http: {method: GET, url: "http://127.0.0.1/login"}}
      - id: twice
        shell: echo a >> f && echo b >> g
        retry: {attempts: 2}
        snapshot: {shell: cat f g}
        compensate: {exec: [./undo, "${{ steps.twice.stdout }}"]}
      - id: late
        http:
          method: DELETE
          url: http://127.0.0.1/a
          headers: {Authorization: "${{ steps.login.text }}"}
        compensate: restore
      - id: update
        http: {method: PUT, url: "http://127.0.0.1/b", json: {}}
        compensate: {http: {method: DELETE, url: "http://127.0.0.1/b"}}
    """
    found = view(cli, saga).as_json(False)
    assert [(each["kind"], *each["steps"]) for each in found["traps"] + found["notes"]] == [
        ("may_double", "twice"),
        ("needs_result", "twice"),
        ("update_asks", "update"),
        ("undo_uses_login", "late"),
    ]
    assert "compensate: restore" in found["notes"][1]["advice"]
    assert ("twice", "in doubt", "stuck") in [tuple(row.values())[:3] for row in found["what_if"]]


@pytest.mark.parametrize(
    ("action", "is_trap"),
    [
        ("shell: echo new > a", True),
        ("http: {method: PUT, url: 'http://127.0.0.1/a'}", True),
        ("shell: mkdir -p a > /dev/null 2>&1", False),
        ("http: {method: POST, url: 'http://127.0.0.1/a'}", False),
    ],
)
def test_a_snapshot_does_not_save_what_is_written_over_and_then_removed(cli, action, is_trap):
    rest = "snapshot: {shell: cat a, refused: [1]}, compensate: {shell: rm -rf a}"
    traps = view(cli, f"steps: [{{id: a, {action}, {rest}}}]").as_json(False)["traps"]
    assert len(traps) == is_trap


def restored(server, **requests):
    return "steps:\n" + "".join(
        f"  - {{id: {name}, compensate: restore, http: {{url: {server.url}/{name}, {request}}}}}\n"
        for name, request in requests.items()
    )


@pytest.mark.slow
def test_diff_shows_what_each_request_would_change_and_sends_only_readings(cli, server):
    for name in ("put", "patch", "same", "delete"):
        Thing(server, f"/{name}", {"max": 1, "queue": {"kind": "lazy", "ttl": 5}})
    Thing(server, "/new"), Thing(server, "/gone")
    server.on("GET /text", (200, "a\nb\n"))
    saga = restored(
        server,
        put="method: PUT, json: {max: 2, queue: {ttl: 5}}",
        patch="method: PATCH, json: {queue: {ttl: null, size: 3}}",
        same="method: PATCH, json: {max: 1, other: null}",
        delete="method: DELETE",
        new="method: PUT, json: {max: 2}",
        gone="method: DELETE",
        text='method: PUT, body: "a\\nc\\n"',
    )
    cli.write(saga + "  - {id: other, shell: touch ran}\n")
    env = {"TMPDIR": str(cli.folder)}
    found = cli("plan", "saga.yaml", "--diff", "--json", env=env, code=0).json
    steps = {step["id"]: step for step in found["steps"]}
    prospects = "update update no_change delete create no_change update"
    assert [step["prospect"] for step in found["steps"]] == prospects.split()
    assert steps["put"]["changes"] == [{"field": "max", "before": 1, "after": 2}]
    assert [field["field"] for field in steps["put"]["left_out"]] == ["queue.kind", "version"]
    assert steps["patch"]["changes"] == [
        {"field": "queue.ttl", "before": 5},
        {"field": "queue.size", "after": 3},
    ]
    assert found["without_snapshot"] == ["other"]
    terminal = Terminal(cli, "plan", "saga.yaml", "--diff", lines=50)
    assert "? version: 1" in terminal.finish(0)
    assert b"\x1b[31m- max: 1" in terminal.raw and b"\x1b[32m+c" in terminal.raw
    assert {seen.method for seen in server.requests} == {"GET"}
    assert [path.name for path in cli.folder.iterdir()] == ["saga.yaml"]


@pytest.mark.slow
def test_diff_says_what_is_there_and_what_it_cannot_read(cli, server):
    Thing(server, "/a", {"max": 1, "owner": "x"})
    cli.write("1gb\n", "memory")
    cli.write(
        """
        inputs: {file: {type: string}}
        steps: [{id: set, shell: touch ran, snapshot: {shell: 'cat "$INPUT_FILE"'}}]
        """,
        "child.yaml",
    )
    cli.write(f"""
    steps:
      - {{id: first, shell: touch ran}}
      - {{id: child, saga: child.yaml, with: {{file: memory}}, when: steps.first.stdout}}
      - {{id: blind, saga: child.yaml, with: {{file: "${{{{ steps.first.stdout }}}}"}}}}
      - {{id: tag, shell: touch ran, snapshot: {{shell: exit 1, refused: [1]}}}}
      - {{id: kept, shell: touch ran, if_exists: keep, snapshot: {{shell: ls, refused: [2]}}}}
      - {{id: skipped, when: "false", shell: touch ran, snapshot: {{shell: touch ran}}}}
      - id: later
        shell: touch ran
        snapshot: {{exec: [touch, ran, "${{{{ steps.first.stdout }}}}"]}}
      - id: each
        foreach: ${{{{ steps.first.json }}}}
        shell: ls
        snapshot: {{shell: touch ran}}
      - id: grow
        http:
          method: PATCH
          url: {server.url}/a
          json:
            max: ${{{{ steps.grow.before.json.max + 1 }}}}
            owner: ${{{{ steps.first.stdout }}}}
        compensate: restore
      - {{id: broken, shell: touch ran, snapshot: {{shell: exit 7}}}}
    """)
    text = cli("plan", "saga.yaml", "--diff", code=4).stdout
    for part in (
        "child.set (only if steps.first.stdout)  new value unknown: it now reads\n    | 1gb\n",
        "blind.set  not read: its snapshot needs ",
        "tag  new value unknown: it is not there now",
        "kept  no change: it exists already",
        "later  not read: its snapshot needs steps.first.stdout, which only a run can give",
        "each[*]  not read: its snapshot needs the items of each",
        '    + max: 2\n    - owner: "x"\n    + owner: "‹steps.first.stdout›"',
        "broken  error: its snapshot cannot be read: exit 7",
    ):
        assert part in text, text
    assert not (cli.folder / "ran").exists()


@pytest.mark.slow
def test_diff_fetches_secrets_and_masks_them_and_what_is_made_of_them(cli, server):
    Thing(server, "/a", {"same": "hunter2-x", "echo": "is fetched-token", "note": "undeclared-1"})
    cli.write(f"""
    secrets: {{KEY: null, TOKEN: {{shell: echo fetched-token}}}}
    steps:
      - id: a
        http:
          method: PUT
          url: {server.url}/a
          headers: {{Authorization: "Bearer ${{{{ secrets.TOKEN | trim }}}}"}}
          json: {{same: "${{{{ secrets.KEY }}}}", made: "${{{{ secrets.KEY | upper }}}}"}}
        compensate: restore
      - {{id: b, shell: ls, snapshot: {{shell: 'echo "$KEY $TOKEN"; printf %s "$KEY" | base64'}}}}
    """)
    assert "secret KEY is missing" in cli("plan", "saga.yaml", "--diff", code=2).stderr
    text = cli("plan", "saga.yaml", "--diff", env={"KEY": "hunter2-x"}, code=0).output
    assert server.requests[0].headers["Authorization"] == "Bearer fetched-token"
    assert (
        "undeclared-1" in text and '+ made: "‹secrets.KEY | upper›"' in text and "same" not in text
    )
    for secret in ("hunter2", "HUNTER2", "fetched-token", base64.b64encode(b"hunter2-x").decode()):
        assert secret not in text


@pytest.mark.slow
def test_diff_reads_every_item_side_by_side_within_the_limit(cli, server):
    pair, room = threading.Barrier(2, timeout=20), threading.Semaphore(2)

    def answer(handler):
        if not room.acquire(blocking=False):
            return 400
        pair.wait()
        room.release()
        return 200, {"n": 3}

    server.default = answer
    cli.write(f"""
    limits: {{concurrency: 2}}
    steps:
      - id: each
        foreach: {list(range(12))}
        http: {{method: PUT, url: "{server.url}/${{{{ item }}}}", json: {{n: "${{{{ item }}}}"}}}}
        compensate: restore
    """)
    assert "11 to update, 1 with no change" in cli("plan", "saga.yaml", "--diff", code=0).stdout
    assert sorted(server.calls) == sorted(f"GET /{n}" for n in range(12))


@pytest.mark.slow
def test_diff_reads_on_another_host(cli, sshd):
    cli.write(f"""
    steps:
      - id: a
        shell: touch ran
        snapshot: {{ssh: {{host: web, config: "{sshd.client_config}", script: echo there}}}}
    """)
    assert "| there" in cli("plan", "saga.yaml", "--diff", code=0).stdout
    assert not sshd.records()


@pytest.mark.slow
def test_a_signal_stops_the_readings(cli):
    cli.write(f"steps: [{{id: a, shell: ls, snapshot: {{shell: '{HELD}'}}}}]")
    process = cli.start("plan", "saga.yaml", "--diff")
    pid = held_pid(cli)
    process.send_signal(signal.SIGTERM)
    assert cli.finish(process, code=143).output == ""
    assert not is_alive(pid)


@pytest.mark.slow
@pytest.mark.parametrize("more", ["saga.yaml", "--format=mermaid"])
def test_diff_is_refused_where_it_cannot_be_shown(cli, more):
    cli.write("steps: [{id: a, shell: ls, snapshot: {shell: touch ran}}]")
    assert "--diff" in cli("plan", "saga.yaml", more, "--diff", code=2).stderr
    assert not (cli.folder / "ran").exists()
