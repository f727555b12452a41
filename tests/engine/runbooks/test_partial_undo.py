"""`on_failure: undo` and `max_failures` through the commands, on every engine."""

import shlex

import pytest

from tests.engine.test_contract import place  # noqa: F401

FLEET = """
inputs:
  bad: {type: string, default: ""}
  most: {type: string, default: 25%}
steps:
  - id: hosts
    foreach: [a, b, c, d]
    max_failures: ${{ inputs.most }}
    steps:
      - id: install
        exec: [touch, 'world/${{ item }}']
        compensate:
          shell: test ! -e jammed && rm -f "world/$HOST"
          env: {HOST: '${{ item }}'}
          retry: {attempts: 1}
      - {id: check, description: It is unwell, assert: item not in inputs.bad}
outputs: {bad: '${{ steps.hosts.failed }}'}
"""


def world_of(cli):
    (folder := cli.folder / "world").mkdir(exist_ok=True)
    return "".join(sorted(path.name for path in folder.iterdir()))


@pytest.mark.slow
def test_one_bad_host_is_undone_alone_and_two_undo_the_fleet(place):  # noqa: F811
    cli = place.cli
    assert world_of(cli) == ""
    assert cli.run(FLEET, "-i", "bad=bc", code=3).json["status"] == "compensated"
    assert world_of(cli) == ""

    (cli.folder / "jammed").touch()
    stuck = cli.run(FLEET, "-i", "bad=b", code=4).json
    assert (world_of(cli), stuck["rolled_back"]) == ("abcd", [])
    (cli.folder / "jammed").unlink()
    done = cli(*shlex.split(stuck["next"][0])[1:], "--json", code=0).json
    assert (world_of(cli), done["outputs"]) == ("acd", {"bad": ["b"]})
    (unit,) = done["rolled_back"]
    assert (unit["id"], unit["item"], unit["step"]) == ("hosts[1]", "b", "hosts[1].check")
    assert unit["error"].startswith("It is unwell")
    assert "rolled back: hosts[1] (b)" in " ".join(cli("history", done["id"]).stdout.split())


def test_the_summary_says_what_was_undone_and_why_even_when_quiet(cli):
    world_of(cli)
    said = " ".join(cli("run", cli.write(FLEET), "-i", "bad=b", "--quiet", code=0).output.split())
    assert "failed: hosts[1].check (b): It is unwell" in said
    assert "rolled back: hosts[1] (b)" in said


def test_plan_shows_one_failure_and_too_many(cli):
    plan = cli("plan", cli.write(FLEET), "--json", code=0).json
    rows = {(row["step"], row["fault"]): row for row in plan["what_if"]}
    one, many = rows["hosts[1].check", "false"], rows["hosts", "past max_failures"]
    assert (one["status"], one["undone"]) == ("completed", ["hosts[1].install"])
    assert (many["status"], many["undone_count"], many["in_place"]) == ("compensated", 4, [])
    assert "1 may fail" in plan["steps"][0]["remarks"]


@pytest.mark.slow
@pytest.mark.parametrize(("undo", "code"), [("rm -f", 0), ("rm", 4), ("echo", 4)])
def test_a_drill_goes_through_the_undo_of_one_item(cli, undo, code):
    world_of(cli)
    saga = cli.write(FLEET.replace("rm -f", undo))
    cli("drill", saga, "--verify", "ls world", "--yes", code=code)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("foreach: [1], max_failures: 101%", "max_failures cannot be '101%'"),
        ("foreach: [1], max_failures: '${{ item }}'", "'item' is undefined here"),
        ("foreach: [1], max_failures: 1, on_failure: compensate", "one failure unwinds the run"),
        ("max_failures: 1", "it goes with 'foreach'"),
    ],
)
def test_a_threshold_that_cannot_work_is_refused(cli, keys, problem):
    saga = cli.write(f"steps: [{{id: a, shell: x, {keys}}}]")
    assert problem in cli("validate", saga, code=2).output
