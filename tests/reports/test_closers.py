"""How files, `on_change` and a group's `finally` are shown, through the real command."""

import re

import pytest

from tests.support.dashboard import Dashboard
from tests.support.terminal import Terminal
from tests.web.test_run_picture import picture

pytestmark = pytest.mark.slow

SAGA = """\
steps:
  - id: hosts
    foreach: [a, b, c, d]
    concurrency: 50%
    on_failure: undo
    steps:
      - id: config
        file: {path: "out/${{ item }}", content: new}
        on_change: {shell: 'echo "$SAGA_STEP" >> calls'}
      - {id: check, assert: item == 'a'}
    finally:
      - {id: enable, shell: 'echo "$SAGA_STEP" >> calls'}
  - id: switch
    file: {path: current, link: out}
    on_failure: undo
    on_change: {shell: test ! -L current}
expect: not steps.hosts.failed
"""
WRAPPER = re.compile(r"(config|switch)\+")


def test_a_plan_has_only_what_the_file_says(cli):
    saga = cli.write(SAGA)
    text = cli("plan", saga, code=0).stdout
    assert "hosts  (4 items, 2 at a time)" in text
    assert "\n  switch  (on failure: undo)\n" in text
    assert "switch.on_change  (after a change, and again after that is undone)" in text
    assert "hosts[0].enable  (once, when its group has ended or has been undone)" in text
    assert "exits with 7 unless not steps.hosts.failed" in text
    assert not re.search(r"snapshot|link: true|undo +\$", text)
    for form in (["--json"], ["--format", "mermaid"]):
        text += cli("plan", saga, *form, code=0).stdout
    assert '"undo switch.on_change (again)"' in text
    assert not WRAPPER.search(text)


def test_a_plan_shows_an_unknown_width_as_written_and_skips_an_idle_on_change(cli):
    saga = """\
inputs: {hosts: {type: array}}
steps:
  - {id: each, foreach: inputs.hosts, concurrency: 25%, shell: work}
  - {id: never, when: 1 > 2, shell: work, on_change: {shell: reload}}
"""
    text = cli("plan", cli.write(saga), code=0).stdout
    assert "(items not known yet, 25% at a time)" in text
    assert "never.on_change  (skipped)" in text
    assert "reload" not in text


def test_no_view_of_a_run_has_a_wrapper(cli):
    text = cli.run(SAGA, code=7).output
    assert "switch: failed, and is to be undone" in text
    assert re.search(r"rolled back: .*hosts\[3\] \(d\), switch\n", text)
    for command in (["history", "last"], ["logs", "last"], ["stats"]):
        text += cli(*command, code=0).stdout
    report = cli("history", "last", "--json", code=0).json
    assert report["rolled_back"][-1]["id"] == "switch"
    assert not WRAPPER.search(text + str(report["steps"]))
    with Dashboard(cli) as dashboard:
        page = dashboard.get(f"/runs/{report['id']}").text
    assert "switch.on_change" in page
    assert not WRAPPER.search(page)
    hosts, *others = picture(cli).parts
    assert [part.name for part in others] == ["switch", "switch.on_change"]
    assert "2 at a time" in hosts.notes
    names = [part.name for part in hosts.parts[0].parts]
    assert names == ["config", "config.on_change", "check", "enable"]


def test_the_live_view_has_no_wrapper(cli):
    text = Terminal(cli, "run", cli.write(SAGA)).finish(7)
    assert re.search(r"\n  ↩ switch +compensated.*\n  ↩ switch.on_change +compensated", text)
    assert not WRAPPER.search(text)


def test_a_dry_run_lists_what_is_then_done(cli):
    cli.run(SAGA, code=7)
    listed = cli("compensate", "last", "--dry-run", "--json", code=0).json["undo"]
    assert [each["step"] for each in listed] == ["hosts[0].config", "hosts[0].config.on_change"]
    before = cli.lines("calls")
    cli("compensate", "last", code=0)
    assert cli.lines("calls") == [*before, "hosts[0].config.on_change"]


def test_a_dry_run_lists_a_finally_that_is_still_to_run(cli):
    saga = """\
steps:
  - id: group
    steps: [{id: config, file: {path: a, content: new}}, {id: gate, approval: {}}]
    finally: [{id: enable, shell: "true"}]
"""
    cli.run(saga, code=5)
    text = cli("compensate", "last", "--dry-run", code=0).stdout
    assert re.search(r"(?s)\n  config\n.*\n  enable \(its group's `finally`\)", text)


def test_advice_names_the_step_and_not_its_wrapper(cli):
    saga = """\
steps:
  - id: switch
    shell: touch a; false; touch b
    compensate: {shell: rm -f a b}
    on_change: {shell: "true"}
    on_failure: undo
"""
    text = cli.run(saga, code=4).output
    assert "undo only switch" in text
    assert not WRAPPER.search(text)
