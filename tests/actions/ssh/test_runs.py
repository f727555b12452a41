"""Whole runs with `ssh` steps, through the command."""

import json
import shutil
import signal
import subprocess

import pytest

from tests.engine.hosted.temporal.fleet import Fleet
from tests.support.cli import wait_until

SLOW = pytest.mark.slow
HELD = """
    name: held
    secrets: [TOKEN]
    steps:
      - id: work
        ssh:
          host: web1
          config: CONFIG
          script: |
            echo "$$" >> ran; echo "$TOKEN"
            until [ -e go ]; do sleep 0.02; done
            echo finished | tee finished
        compensate:
          ssh: {host: web1, config: CONFIG, script: touch undone}
    outputs:
      said: ${{ steps.work.stdout[-8:] }}
"""


@pytest.fixture
def saga(cli, sshd):
    cli.env["TOKEN"] = "the-first-token"
    yield cli.write(HELD.replace("CONFIG", str(sshd.client_config)))
    (sshd.home / "go").touch()


def kill_during_script(cli, sshd, saga):
    runner = cli.start("run", saga)
    wait_until(lambda: sshd.lines("ran"))
    runner.kill()
    cli.finish(runner)
    # As on another machine.
    for file in cli.folder.glob("journal.db-work/attempts/*"):
        file.unlink()


def test_mistakes_are_named(cli):
    saga = cli.write("""
        name: wrong
        steps:
          - id: one
            ssh: {host: -oProxyCommand=x, port: 70000, script: "echo ${{ run.id }}"}
            compensate: none
    """)
    said = cli("validate", saga, code=2).output
    for words in ("host must be a name", "port must be a", "would run data as code"):
        assert words in said


def test_a_plan_shows_the_host_and_its_own_folder(cli):
    saga = cli.write("""
        name: planned
        secrets: [HOST]
        defaults: {cwd: local}
        steps:
          - {id: find, shell: echo web1, compensate: none}
          - id: one
            cwd: /srv
            ssh: {host: "${{ steps.find.stdout }}", user: deploy, script: touch a}
            compensate: {shell: echo undo}
          - {id: two, ssh: {host: "${{ secrets.HOST }}", script: touch b}, compensate: none}
    """)
    said = cli("plan", saga, code=0, env={"HOST": "db.internal"}).stdout
    assert "cannot be built" not in said and "db.internal" not in said
    assert "ssh ***" in said and "deploy" in said and "$ touch a" in said
    assert said.count("/srv") == 1 and said.count('/local"') == 2


@SLOW
def test_a_host_from_an_input_stays_text(cli, sshd):
    saga = f"""
        name: given
        inputs: {{host: {{type: string}}}}
        steps:
          - id: one
            ssh: {{host: "${{{{ inputs.host }}}}", config: {sshd.client_config}, script: touch ran}}
            compensate: none
    """
    for host in ("-oProxyCommand=touch hit", "a b", "$(touch hit)", "a\n"):
        assert "the ssh host must be" in cli.run(saga, f"--input=host={host}").stdout
    assert not (sshd.home / "ran").exists()


@SLOW
def test_steps_share_a_connection_and_leave_nothing(cli, sshd, cable):
    saga = f"""
        name: many
        secrets:
          NAMED: {{shell: echo fetched-one}}
          UNUSED: {{shell: exit 1}}
        steps:
          - id: each
            foreach: [1, 2, 3, 4, 5, 6]
            concurrency: 3
            env: {{ITEM: "${{{{ item }}}}"}}
            ssh: {{host: web1, config: {cable.config}, script: 'echo "$ITEM $NAMED" >> seen'}}
            compensate: none
    """
    cli.run(saga, code=0)
    assert sorted(sshd.lines("seen")) == [f"{n} fetched-one" for n in range(1, 7)]
    assert (cable.connections, sshd.records()) == (1, [])
    wait_until(lambda: cable.ended_streams, timeout=20)


@SLOW
def test_a_killed_runner_repeats_nothing(cli, sshd, saga):
    kill_during_script(cli, sshd, saga)
    resumed = cli.start("resume", "last", "--json")
    (sshd.home / "go").touch()
    assert cli.finish(resumed, code=0).json["outputs"] == {"said": "finished"}
    assert (len(sshd.lines("ran")), sshd.records()) == (1, [])


@SLOW
def test_output_is_withheld_once_a_secret_has_changed(cli, sshd, saga):
    kill_during_script(cli, sshd, saga)
    (sshd.home / "go").touch()
    said = cli("resume", "last", env={"TOKEN": "the-second-token"}).output
    said += cli("history", "last", "--json").output
    assert "withheld" in said and "the-first-token" not in said


@SLOW
def test_a_record_that_is_gone_proves_nothing(cli, sshd, saga):
    kill_during_script(cli, sshd, saga)
    (sshd.home / "go").touch()
    wait_until(lambda: "drained" in (sshd.records()[0] / "status").read_text())
    shutil.rmtree(sshd.records()[0])
    resumed = cli("resume", "last", "--json")
    assert resumed.json["status"] == "paused" and "has no record" in resumed.stdout
    assert len(sshd.lines("ran")) == 1 and not (sshd.home / "undone").exists()
    assert (sshd.records()[0] / "status").read_text() == "barred\n"


@SLOW
def test_a_script_whose_host_restarted_is_in_doubt(cli, sshd, saga):
    kill_during_script(cli, sshd, saga)
    (sshd.records()[0] / "waiting").write_text("made in-an-earlier-boot\n")
    resumed = cli("resume", "last", "--json")
    assert resumed.json["status"] == "paused" and "was restarted" in resumed.stdout
    assert len(sshd.lines("ran")) == 1


@SLOW
def test_a_script_that_had_not_started_is_barred_and_sent_anew(cli, sshd, saga):
    (sshd.home / "go").touch()
    # This ssh passes on everything up to the order to start, which it holds until told.
    late = cli.write(
        f"""\
        #!/bin/bash
        case "$*" in *-G*) exec {shutil.which("ssh")} "$@";; esac
        while IFS= read -r line; do
          case $line in "{{ _script"*)
            touch {cli.folder}/held; until [ -e {cli.folder}/free ]; do sleep 0.02; done;;
          esac
          printf '%s\\n' "$line"
        done | {shutil.which("ssh")} "$@" | tee -p {cli.folder}/answers
        touch {cli.folder}/over
        """,
        "bin/ssh",
    )
    late.chmod(0o755)
    runner = cli.start("run", saga, env={"PATH": f"{late.parent}:{cli.env['PATH']}"})
    wait_until((cli.folder / "held").exists)
    runner.kill()
    cli.finish(runner)
    late.unlink()
    resumed = cli("resume", "last")
    (cli.folder / "free").touch()
    wait_until((cli.folder / "over").exists)
    assert resumed.returncode == 0 and "unclaimed" in cli.lines("answers")
    assert len(sshd.lines("ran")) == 1


@SLOW
def test_an_interrupt_stops_the_script(cli, sshd, saga):
    runner = cli.start("run", saga)
    [pid] = wait_until(lambda: sshd.lines("ran"))
    runner.send_signal(signal.SIGINT)
    cli.finish(runner)
    state = subprocess.run(["ps", "-o", "state=", "-p", pid], capture_output=True, text=True)
    assert state.stdout.strip() in ("", "Z")
    cli("compensate", "last")
    assert (sshd.home / "undone").exists() and not (sshd.home / "finished").exists()
    assert sshd.records() == []


@SLOW
def test_a_drill_undoes_on_the_host(cli, sshd):
    saga = cli.write(f"""
        name: drilled
        steps:
          - id: make
            ssh: {{host: web1, config: {sshd.client_config}, script: 'touch "made-$SAGA_ID"'}}
            compensate:
              ssh: {{host: web1, config: {sshd.client_config}, script: 'rm -f "made-$SAGA_ID"'}}
    """)
    verify = f"ls {sshd.home} | grep made || true"
    cli("drill", saga, "--yes", "--verify", verify, code=0)
    assert list(sshd.home.glob("made-*")) == []


@SLOW
def test_another_temporal_worker_takes_the_result(cli, sshd, saga, temporal):
    fleet = Fleet(cli, temporal.address)
    try:
        first = fleet.worker()
        runner = cli.start("run", saga, "--json")
        wait_until(lambda: sshd.lines("ran"))
        first.kill()
        fleet.worker(machine="second")
        (sshd.home / "go").touch()
        assert json.loads(cli.finish(runner, code=0).stdout)["outputs"] == {"said": "finished"}
        assert len(sshd.lines("ran")) == 1
    finally:
        fleet.stop()


@SLOW
def test_an_item_is_not_undone_unasked_while_its_script_may_run(cli, sshd, cable):
    saga = cli.write(f"""
        name: dropped
        defaults: {{timeout: 4s}}
        steps:
          - id: hosts
            foreach: [{cable.config}, {sshd.client_config}]
            concurrency: 2
            on_failure: undo
            atomic: false
            env: {{N: "${{{{ index }}}}"}}
            ssh:
              host: web1
              config: ${{{{ item }}}}
              script: echo >> made$N; until [ $N = 1 -o -e go ]; do sleep 0.1; done
            compensate:
              ssh: {{host: web1, config: "${{{{ item }}}}", script: rm -f made0}}
    """)
    runner = cli.start("run", saga)
    try:
        wait_until(lambda: sshd.lines("made0") and sshd.lines("made1"))
        cable.pull()
        assert "may still be running" in cli.finish(runner, code=4).output
        cable.is_plugged = True
        cli("compensate", "last", code=2)
        assert sshd.lines("made0") and sshd.lines("made1")
    finally:
        (sshd.home / "go").touch()
    cli("resolve", "last", "hosts[0]", "--undo", "--note", "it has ended", code=0)
    assert [path.name for path in sshd.home.glob("made*")] == ["made1"]


@SLOW
def test_logs_follows_a_script_that_a_quiet_runner_runs(cli, sshd, saga):
    runner = cli.start("run", saga, "--quiet")
    wait_until(lambda: sshd.lines("ran"))
    follower = cli.start("logs", "last", "--follow")
    assert "running" in follower.stdout.readline()
    assert follower.stdout.readline() == "  | ***\n"
    (sshd.home / "go").touch()
    assert follower.stdout.readlines()[-1] == "  | finished\n"
    cli.finish(runner, code=0)
    assert list(cli.folder.rglob("*.live*")) == []
