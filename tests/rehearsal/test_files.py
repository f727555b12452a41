"""`sagactl test` and `drill`, with files and `on_change`."""

import pytest

from tests.support.sshd import sshd as sshd

pytestmark = pytest.mark.slow

SAGA = """\
steps:
  - id: hosts
    foreach: [a, b]
    concurrency: 100%
    steps:
      - id: config
        file: {path: "out/${{ item }}", template: config.j2, mode: 0640}
        on_change: {shell: "true"}
    finally:
      - {id: enable, shell: "true"}
  - {id: old, file: {path: old, absent: true}}
  - {id: switch, file: {path: current, link: out}}
  - {id: check, shell: "true", compensate: none}
outputs:
  was: ${{ steps.switch.before.link | default('nothing') }}
  path: ${{ steps.switch.path }}
expect: steps.switch.changed
"""
CASES = """\
saga: saga.yaml
cases:
  - name: content is rendered
    given:
      snapshot switch: {link: older}
    expect:
      status: completed
      outputs: {was: older, path: "*/current"}
      sent:
        hosts[1].config: {path: "*/out/b", content: "I am b\\n", mode: 0640}
        old: {absent: true}
        config.on_change: 2
  - name: no change, no reload
    given:
      snapshot hosts[0].config: unchanged
      snapshot switch: unchanged
    expect:
      status: completed
      error: steps.switch.changed
      sent: {"hosts[0].config.on_change": 0, "hosts[1].config.on_change": 1}
  - name: each undo is followed by its reload
    given:
      snapshot switch: absent
      check: {exit_code: 1}
    expect:
      status: compensated
      undone:
        - switch
        - old
        - hosts[1].config
        - hosts[1].config.on_change
        - hosts[0].config
        - hosts[0].config.on_change
  - name: a refused file is not undone
    given: {old: refused, undo config.on_change: {exit_code: 1}}
    expect:
      status: stuck
      sent: {undo old: 0}
  - name: a later change is left alone
    given: {check: {exit_code: 1}, snapshot switch: changed later}
    expect: {status: paused, undone: []}
"""


def test_cases_touch_no_disk(cli):
    cli.write(SAGA)
    cli.write("I am {{ item }}\n", "config.j2")
    assert "5 passed" in cli("test", cli.write(CASES, "saga.test.yaml"), code=0).output
    assert not {"out", "current"} & {path.name for path in cli.folder.iterdir()}
    assert not (cli.folder / "state/sagactl/files").exists()


def test_a_drill_needs_no_verify_and_finds_nothing(cli):
    cli.write("I am {{ item }}\n", "config.j2")
    old = cli.write("keep me\n", "old")
    text = cli("drill", cli.write(SAGA), "--yes", code=0).output
    assert "old:undo-twice passed" in text
    assert "config:existing passed" in text
    assert "not reached" not in text
    assert old.read_text() == "keep me\n"
    assert not {"out", "current"} & {path.name for path in cli.folder.iterdir()}


def test_a_drill_and_a_plan_reach_files_on_a_host(cli, sshd):
    saga = cli.write(f"""\
defaults: {{ssh: {{config: "{sshd.client_config}"}}}}
steps:
  - id: motd
    host: web1
    file: {{path: motd, content: new}}
    on_change: {{shell: cat motd >> loaded}}
""")
    (sshd.home / "motd").write_text("old\n")
    assert "do    ssh web1\n" in cli("plan", saga, code=0).stdout
    cli("drill", saga, "--yes", code=0)
    assert (sshd.home / "motd").read_text() == "old\n"
    assert (sshd.home / "loaded").read_text().endswith("newold\n")
