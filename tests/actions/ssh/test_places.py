"""Where each action of a group or a loop really runs."""

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def run(cli, sshd):
    """`note WORDS` records them with the name by which its host was reached."""
    sshd.restart_with("AcceptEnv AT")
    config = sshd.config_with(*(f"Host {h}\nSetEnv AT={h}" for h in ("a", "b")), "Host *")
    note = cli.write(f'#!/bin/sh\necho "$* at ${{AT-local}}" >> {cli.folder}/seen\n', "note")
    note.chmod(0o755)

    def run(text, code):
        text = text.replace("note", str(note)).replace("CONFIG", str(config))
        cli.run(text, code=code)
        return cli.lines("seen")

    return run


def test_a_loops_host_and_env_reach_all_inside_it(run):
    saga = """
        name: nested
        defaults: {ssh: {config: CONFIG}}
        steps:
          - id: outer
            foreach: [{name: a}, {name: b}]
            host: ${{ item.name }}
            env: {OUTER: "${{ item.name ~ index ~ ' item' }}"}
            steps:
              - id: inner
                foreach: [x]
                exec: [sh, -c, 'note "$OUTER" "$0"', "${{ item }}"]
                compensate: {shell: note undo $OUTER}
              - {id: out, host: local, shell: note out $OUTER, compensate: none}
              - {id: ssh, ssh: {script: note ssh}, compensate: {host: local, shell: note undo ssh}}
            on_change: {shell: note changed $OUTER}
            finally:
              - {id: last, shell: note last}
          - id: fails
            shell: note fails; kill $$
            probe: {host: b, shell: note probe; false}
            compensate: {shell: note never}
    """
    seen = run(saga, 3)
    for n, host in enumerate("ab"):
        there = [f"{host}{n} item x", f"undo {host}{n} item", "ssh", "last"]
        assert [seen.count(f"{words} at {host}") for words in there] == [1] * 4, seen
        assert seen.count(f"changed {host}{n} item at {host}") == 2, seen
        assert f"out {host}{n} item at local" in seen
    assert {"fails at local", "probe at b", "undo ssh at local"} < set(seen)


def test_an_action_that_an_anchor_repeats_goes_by_each_place(run):
    saga = """
        name: anchored
        defaults: {ssh: {config: CONFIG}}
        steps:
          - {id: one, host: a, shell: "true", compensate: &undo {shell: note $SAGA_STEP}}
          - {id: two, shell: "true", compensate: *undo}
          - {id: three, host: b, shell: "true", compensate: *undo}
          - {id: fails, assert: "false"}
    """
    assert run(saga, 3) == ["three at b", "two at local", "one at a"]


def test_a_group_can_use_fetched_secrets(run):
    saga = """
        name: fetched
        secrets: {WHERE: {shell: echo b}, WHAT: {shell: echo fetched-text}}
        defaults: {ssh: {config: CONFIG}}
        steps:
          - id: all
            host: ${{ secrets.WHERE }}
            env: {SAID: "${{ secrets.WHAT }}"}
            steps: [{id: one, shell: note $SAID}]
    """
    assert run(saga, 0) == ["fetched-text at b"]


def test_the_undo_of_a_request_has_its_steps_folder(run, sshd, server):
    (sshd.home / "below").mkdir()
    saga = f"""
        name: request
        defaults: {{ssh: {{config: CONFIG}}}}
        steps:
          - id: one
            host: a
            cwd: below
            http: {{method: POST, url: "{server.url}"}}
            compensate: {{shell: note $PWD}}
          - {{id: fails, assert: "false"}}
    """
    assert run(saga, 3) == [f"{sshd.home}/below at a"]
