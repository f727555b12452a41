"""`existing` and `late` show what a saga is open to, and leave the world as it was."""

import signal
from xml.etree import ElementTree

import pytest

from tests.support.processes import HELD, held_pid

# Like a message broker's virtual hosts: a PUT answers 204 if the thing was there.
VHOST = """
steps:
  - id: vhost
    http: {method: PUT, url: "URL/shop"}
    compensate:
      http: {method: DELETE, url: "URL/shop"}
      ok: [404]
  - {id: later, shell: exit $STATUS, idempotent: true, env: {STATUS: "0"}, compensate: none}
"""


@pytest.fixture
def vhost(server, world):
    file = world / "shop"

    def put(handler):
        if file.exists():
            return 204
        file.write_text("queues")
        return 201

    def delete(handler):
        if not file.exists():
            return 404
        file.unlink()
        return 200

    server.on("PUT /shop", put)
    server.on("DELETE /shop", delete)
    server.on("GET /shop", lambda handler: 200 if file.exists() else 404)
    return VHOST.replace("URL", server.url)


def kept(saga):
    return saga.replace("    compensate:\n", "    if_exists: keep\n    compensate:\n")


def verdicts(result):
    return [scenario["verdict"] for scenario in result.json["scenarios"]]


def blind(saga):
    return saga.replace("    compensate:\n", "    if_exists: replace\n    compensate:\n")


@pytest.mark.slow
def test_a_put_that_may_exist_is_exposed_only_if_it_does_not_look(cli, drill, vhost, world):
    plan = cli("plan", cli.write(vhost), "--json", code=0).json
    assert (plan["traps"], plan["steps"][0]["look"]["method"]) == ([], "GET")
    assert verdicts(drill(vhost, "--strict", "--json", only=["vhost:existing"], code=0)) == [
        "passed"
    ]
    shown = drill(blind(vhost), only=["vhost:existing"], code=0).stdout
    assert (
        "EXPOSED vhost:existing (what it makes is there beforehand)\n"
        "  the undo of vhost removes what was there before the run\n"
        "    | -world/shop:queues\n"
        "  add `if_exists: keep`"
    ) in shown

    assert cli("plan", cli.write(kept(vhost)), "--json", code=0).json["traps"] == []
    mended = drill(kept(vhost), "--strict", "--json", only=["vhost:existing"], code=0)
    assert verdicts(mended) == ["passed"]
    assert list(world.iterdir()) == []

    (world / "shop").write_text("live queues")
    cli.run(kept(vhost).replace('"0"', '"1"'), code=3)
    assert (world / "shop").read_text() == "live queues"


@pytest.mark.parametrize(("options", "code", "failures"), [([], 0, 0), (["--strict"], 4, 2)])
def test_exposure_fails_only_a_strict_drill_and_never_stops_one(
    cli, drill, vhost, world, options, code, failures
):
    only = ["vhost:existing", "vhost:late"]
    result = drill(blind(vhost), *options, "--json", "--junit=drill.xml", only=only, code=code)
    assert verdicts(result) == ["exposed", "exposed"]
    assert result.json["passed"] is (code == 0)
    late = result.json["scenarios"][1]
    [finding] = late["findings"]
    assert finding["difference"] == ["+world/shop:queues"] and "`settle`" in finding["advice"]
    assert ("--strict" in late["repeat"]) is bool(options)
    assert list(world.iterdir()) == []

    [suite] = ElementTree.parse(cli.folder / "drill.xml").getroot()
    assert int(suite.get("failures")) == len(suite.findall("testcase/failure")) == failures
    assert len(suite.findall("testcase/system-out")) == 2 - failures


def test_drill_does_not_touch_a_thing_that_is_really_there(drill, vhost, world, server):
    (world / "shop").write_text("live queues")
    result = drill(kept(vhost), "--json", only=["vhost:existing", "vhost:late"], code=0)
    assert verdicts(result) == ["not reached"] * 2
    assert set(server.calls) == {"GET /shop"}


@pytest.mark.slow
def test_undo_with_a_when_spares_what_was_there_and_the_drill_clears_up(drill, vhost, world):
    saga = vhost.replace("ok: [404]", "when: steps.vhost.status == 201")
    assert verdicts(drill(saga, "--json", only=["vhost:existing"], code=0)) == ["passed"]
    assert list(world.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize(("remembers", "verdict"), [(True, "passed"), (False, "exposed")])
def test_undo_by_key_is_safe_from_a_late_call_if_the_service_remembers_it(
    drill, server, world, remembers, verdict
):
    cancelled = set()

    def book(handler):
        if remembers and handler.seen.headers["Idempotency-Key"] in cancelled:
            return 410
        (world / "booking").write_text("booked")
        return 201

    def cancel(handler):
        cancelled.add(handler.seen.path.partition("=")[2])
        (world / "booking").unlink(missing_ok=True)
        return 200

    server.on("POST /", book)
    server.on("DELETE /", cancel)
    saga = """
        steps:
          - id: book
            http: {url: "URL/", method: POST}
            compensate: {http: {url: "URL/?key=${{ step.key }}", method: DELETE}}
    """.replace("URL", server.url)
    assert verdicts(drill(saga, "--json", only=["book:late"], code=0)) == [verdict]
    assert list(world.iterdir()) == []


@pytest.mark.slow
def test_each_step_is_judged_alone_in_folders_loops_and_beside_others(drill, world):
    saga = """
        steps:
          - {id: folder, shell: mkdir world/d, compensate: {shell: rm -rf world/d}}
          - id: both
            parallel:
              - id: each
                foreach: [a, b]
                concurrency: 2
                env: {F: "world/d/${{ item }}"}
                shell: echo 1 > $F
                compensate: {shell: rm -f $F}
              - id: guarded
                shell: echo 1 > world/d/g
                if_exists: fail
                probe: {shell: find world/d -name g, absent: "result.stdout == ''"}
                compensate: {shell: rm -f world/d/g}
          - id: fresh
            shell: mktemp -p world/d
            compensate: {exec: [rm, "${{ steps.fresh.stdout }}"]}
          - id: asks
            shell: touch world/d/x; mkdir world/d/y
            compensate: {shell: rm -rf world/d/x world/d/y}
          - id: blind
            shell: touch world/d/z
            if_exists: keep
            probe: {shell: test -e world/typo, refused: [1]}
            compensate: {shell: rm -f world/d/z}
    """
    only = [f"{s}:existing" for s in ("folder", "each[*]", "guarded", "fresh", "asks", "blind")]
    result = drill(saga, "--json", only=only, verify="find world | sort", code=0)
    assert verdicts(result) == ["passed", "exposed", "passed", "passed", "passed", "exposed"]
    assert result.json["scenarios"][1]["findings"][0]["difference"] == ["-world/d/a"]
    assert "mend the probe" in result.json["scenarios"][-1]["findings"][0]["advice"]
    assert "warning" not in result.stderr and list(world.iterdir()) == []


@pytest.mark.slow
def test_drill_clears_up_after_a_run_that_pauses(drill, vhost, world):
    saga = "on_failure: pause" + vhost
    assert verdicts(drill(saga, "--json", only=["vhost:late"], code=0)) == ["exposed"]
    saga = "steps: [{id: a, shell: touch x; mkdir world/y, compensate: {shell: rm -r world/y}}]"
    result = drill(saga, "--json", only=["a:existing"], verify="ls world", code=0)
    assert verdicts(result) == ["passed"]
    assert list(world.iterdir()) == []


def test_step_whose_undo_restores_is_never_done_behind_the_runs_back(drill):
    saga = "steps: [{id: a, shell: cp f f.old, compensate: {shell: cp f.old f; rm f.old}}]"
    error = drill(saga, only=["a:existing"], code=2).stderr
    assert error.strip().endswith("a has refused, lost, doubt, undo-twice, crash")


@pytest.mark.slow
def test_drill_that_cannot_clear_up_says_so_and_goes_on(drill, world):
    saga = """
        steps:
          - id: a
            shell: echo 1 > world/a || true; [ -e first ] && touch world/again; touch first
            atomic: false
            compensate: {shell: rm -f world/a first}
          - {id: b, shell: mkdir world/b, compensate: {shell: rm -rf world/b}}
    """
    result = drill(saga, "--json", only=["a:existing", "b:existing"], verify="ls world", code=0)
    assert verdicts(result) == ["exposed", "passed"]
    assert result.json["scenarios"][0]["findings"][-1]["difference"] == ["+again"]
    assert "warning: the drill did a by itself and could not clear up" in result.stderr


@pytest.mark.slow
def test_signal_names_what_the_drill_did_by_itself(cli):
    saga = cli.write(f"steps: [{{id: a, shell: '{HELD}', compensate: {{shell: rm -f a}}}}]")
    process = cli.start("drill", saga, "--verify=true", "--yes", "--only=a:existing")
    held_pid(cli)
    process.send_signal(signal.SIGINT)
    assert "the drill did a by itself" in cli.finish(process, code=130).stderr


@pytest.mark.slow
def test_script_that_stops_halfway_by_itself_is_reported_and_undone(drill, world):
    saga = "steps: [{id: a, shell: echo 1 > world/a; false, compensate: {shell: rm -f world/a}}]"
    assert "the saga fails with no fault" in drill(saga, only=["none"], code=4).stdout
    assert list(world.iterdir()) == []


@pytest.mark.slow
def test_drill_does_not_undo_what_a_service_says_was_there(drill, server):
    server.on("POST /", 503, 409)
    saga = """
        steps:
          - id: zone
            http: {url: "URL/", method: POST}
            retry: {attempts: 2}
            compensate: {http: {url: "URL/zone", method: DELETE}}
    """.replace("URL", server.url)
    assert "HTTP 409" in drill(saga, only=["none"], code=4).stdout
    assert server.calls == ["POST /"] * 2
