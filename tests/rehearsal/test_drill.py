"""How a drill is asked for, and what it reports."""

from xml.etree import ElementTree

import pytest

from tests.support.terminal import Terminal

SOUND = """
steps:
  - id: a
    shell: echo a >> calls; echo 1 > world/a
    idempotent: true
    if_exists: keep
    probe: {shell: test -e world/a, refused: [1]}
    compensate: {shell: echo undo >> calls; rm -f world/a}
"""
LEAKY = """
lock: leaky
steps:
  - {id: leak, shell: echo 1 > world/leak}
  - {id: other, shell: "true", compensate: none}
"""


def verdicts(result):
    return {f"{s['step']}:{s['fault']}": s["verdict"] for s in result.json["scenarios"]}


def test_report_is_a_matrix_and_each_fault_makes_the_calls_that_it_says(cli, drill):
    result = drill(SOUND, code=0)
    assert result.stdout.splitlines() == [
        "step  refused  lost  doubt  twice  undo-twice  crash  existing  late",
        "a     ok       ok    ok     ok     ok          ok     ok        -",
        "with no fault: ok",
        "",
        "saga: 8 passed",
    ]
    assert "up to 8 runs of saga, with real effects" in result.stderr
    assert "warning" not in result.stderr
    # The crash repeats nothing, since the command's own result is adopted.
    lost, doubt, twice, undo_twice, whole = "a undo", "", "a a undo", "a undo undo", "a undo"
    # The probe spares the undo of a step in doubt. The last two calls are the drill's own.
    calls = f"{lost} {doubt} {twice} {undo_twice} {whole} {whole} a undo"
    assert cli.lines("calls") == calls.split()


def test_drill_stops_at_the_first_leftover_and_junit_says_so(cli, drill):
    result = drill(LEAKY, "--junit", "drill.xml", code=4)
    assert "leak has no undo, and leaves something behind\n    | +world/leak:1\n" in result.stdout
    assert "1 passed, 1 failed, 7 not run" in result.stdout
    assert "--reset" in result.stderr

    [suite] = ElementTree.parse(cli.folder / "drill.xml").getroot()
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["9", "1", "7"]
    [case] = suite.findall("testcase[failure]")
    assert case.get("name") == "leak:lost"
    assert "+world/leak:1" in case[0].text and "--only leak:lost" in case[0].text


def test_with_reset_the_drill_goes_on_and_leaves_the_world_clean(drill, world):
    result = drill(LEAKY, "--reset", "rm world/*", "--json", only=["leak"], code=4)
    assert verdicts(result) == {
        "leak:refused": "passed",
        "leak:lost": "failed",
        "leak:doubt": "passed",
        "leak:crash": "failed",
    }
    assert "--reset 'rm world/*'" in result.json["scenarios"][1]["repeat"]
    assert not result.json["passed"]
    assert list(world.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reset", "error"),
    [("echo no way >&2; exit 7", "--reset exits 7: no way"), ("true", "--reset changed nothing")],
)
def test_reset_that_does_not_work_ends_the_drill_with_the_report_so_far(drill, reset, error):
    result = drill(LEAKY, "--reset", reset, code=2)
    assert "FAIL leak:lost" in result.stdout
    assert error in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--verify", "echo down >&2; false"], "--verify exits 1: down"),
        (["--verify", "echo $$"], "--verify prints something else each time"),
        (["--only", "a:lots"], "a has refused, lost, doubt, twice, undo-twice, crash"),
        (["--junit", "no/such/drill.xml"], "cannot write no/such/drill.xml"),
    ],
)
def test_bad_option_is_refused_before_any_step_runs(cli, drill, arguments, error):
    assert error in drill(SOUND, *arguments, code=2).stderr
    assert cli.lines("calls") == []


def test_verify_that_never_sees_a_change_earns_a_warning(drill):
    result = drill(SOUND, "--quiet", only=["a:lost"], verify="echo fine", code=0)
    assert result.stdout == ""
    assert result.stderr.startswith("warning: --verify printed the same")


def test_saga_that_fails_by_itself_stops_the_drill(drill):
    result = drill("steps: [{id: a, shell: exit 9}, {id: b, shell: 'true'}]", code=4)
    assert "the saga fails with no fault injected: a: exit 9" in result.stdout
    assert "1 passed, 1 failed" in result.stdout


def test_with_no_terminal_and_no_yes_nothing_runs(cli):
    result = cli("drill", cli.write(SOUND), "--verify", "touch looked", code=2)
    assert "add --yes" in result.stderr
    assert [path.name for path in cli.folder.iterdir()] == ["saga.yaml"]


@pytest.mark.parametrize(("answer", "code", "calls"), [("", 2, []), ("y", 0, ["a", "undo"])])
def test_on_a_terminal_it_asks_first(cli, world, answer, code, calls):
    terminal = Terminal(cli, "drill", cli.write(SOUND), "--verify", "ls world", "--only", "none")
    terminal.wait_for(r"makes 1 run of saga, with real effects\.\nGo ahead\?")
    assert cli.lines("calls") == []
    terminal.type(f"{answer}\n")
    terminal.finish(code)
    assert cli.lines("calls") == calls


def test_secrets_and_sensitive_results_are_masked_in_every_report(cli, drill):
    saga = """
        secrets: [TOKEN]
        steps:
          - id: leak
            shell: echo "$TOKEN" > world/token; echo "pw-$SAGA_ID" | tee world/password
            sensitive: true
    """
    token = "it's-s3cr3t"
    verify = f'grep -r "" world | sort; echo "$TOKEN" >&2 # {token}'
    env = {"TOKEN": token, "GITHUB_STEP_SUMMARY": str(cli.folder / "summary")}
    result = drill(saga, "--junit", "drill.xml", verify=verify, env=env, code=4)
    for text in (result.output, *("\n".join(cli.lines(f)) for f in ("drill.xml", "summary"))):
        assert "+world/token:***" in text and "+world/password:***" in text
        assert "s3cr3t" not in text and "pw-" not in text
