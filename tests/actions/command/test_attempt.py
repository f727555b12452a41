"""What a command is given, and what each of its ends means."""

import os
import signal

import pytest

from sagactl.actions.command import stopping
from sagactl.core.outcomes import Effect
from tests.support.attempts import execute
from tests.support.processes import is_alive


@pytest.mark.parametrize(
    ("script", "options", "effect", "retryable"),
    [
        ("true", {}, Effect.APPLIED, False),
        ("exit 130", {"ok": {130}}, Effect.APPLIED, False),
        ("exit 1", {}, Effect.NONE, True),
        ("false | cat; true", {}, Effect.NONE, True),
        ("echo $NEVER_SET", {}, Effect.NONE, True),
        ("exit 1", {"atomic": False}, Effect.IN_DOUBT, True),
        ("exit 9", {"refused": {9}, "atomic": False}, Effect.NONE, False),
        ("exit 124", {}, Effect.NONE, True),
        ("exit 128", {}, Effect.NONE, True),
        ("exit 255", {}, Effect.NONE, True),
        ("exit 143", {}, Effect.IN_DOUBT, True),
        ("kill -9 $$", {}, Effect.IN_DOUBT, True),
        ("kill -9 0", {}, Effect.IN_DOUBT, True),
        ("sleep 60", {"timeout_s": 0.1}, Effect.IN_DOUBT, True),
        (["no-such-program"], {}, Effect.NONE, False),
        (["/dev/null"], {}, Effect.NONE, False),
    ],
    ids=str,
)
def test_an_exit_says_whether_it_happened_and_whether_to_retry(
    tmp_path, script, options, effect, retryable
):
    outcome = execute(tmp_path, script, **options)
    assert (outcome.effect, outcome.retryable) == (effect, retryable)


def test_the_result_holds_both_streams_less_their_last_newline(tmp_path):
    outcome = execute(tmp_path, r"printf 'a\n\n'; echo why >&2; exit 3")
    assert outcome.result == {"exit_code": 3, "stdout": "a\n", "stderr": "why"}
    assert outcome.error == "exit 3: why"


@pytest.mark.parametrize(
    "launcher",
    ["", "set -m; "],
    ids=["in its process group", "in a group of their own, as under `timeout`"],
)
@pytest.mark.slow
def test_the_grandchildren_of_a_timed_out_script_get_term_and_then_kill(
    tmp_path, monkeypatch, launcher
):
    monkeypatch.setattr(stopping, "GRACE_S", 1.0)
    script = f"""{launcher}
        sh -c 'trap "touch warned; exit" TERM; echo $$ >> pids; sleep 60 & wait' &
        sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 60' &
        wait"""
    outcome = execute(tmp_path, script, timeout_s=1.5)
    pids = (tmp_path / "pids").read_text().split()
    assert "timed out" in outcome.error
    assert [is_alive(pid) for pid in pids] == [False, False]
    assert (tmp_path / "warned").exists()


def test_a_daemon_does_not_hold_up_its_step_and_outlives_the_run(cli):
    saga = """
        steps:
          - id: start
            shell: sleep 120 & echo $! > pid
    """
    cli.run(saga, code=0)
    pid = int(cli.lines("pid")[0])
    assert is_alive(pid)
    os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("value", ["x" * 2**17, "é" * 2**16, "a\0b"], ids=["long", "wide", "nul"])
def test_a_value_that_no_variable_can_hold_goes_through_stdin_only(tmp_path, value):
    refusals = [
        execute(tmp_path, "true", env={"VALUE": value}),
        execute(tmp_path, ["echo", value]),
        execute(tmp_path, "echo $INPUT_VALUE", inputs={"INPUT_VALUE": value}),
    ]
    for outcome in refusals:
        assert (outcome.effect, outcome.retryable) == (Effect.NONE, False)
        assert "`stdin`" in outcome.error
    assert execute(tmp_path, ["cat"], stdin=value).result["stdout"] == value


def test_an_unfit_input_does_not_stop_a_command_that_reads_another(tmp_path):
    inputs = {"INPUT_FILE": "a\0b", "INPUT_FILE_NAME": "notes"}
    assert execute(tmp_path, "echo $INPUT_FILE_NAME", inputs=inputs).result["stdout"] == "notes"


def test_an_unfit_secret_does_not_stop_a_command_that_does_not_read_it(tmp_path):
    secrets = {"KEYSTORE": "a\0b"}
    assert execute(tmp_path, "true", secrets=secrets).effect is Effect.APPLIED
    assert "`stdin`" in execute(tmp_path, "echo $KEYSTORE", secrets=secrets).error


def test_variables_arrive_unchanged_whatever_their_names(tmp_path):
    env = {"input": "a", "errors": "b"}
    assert execute(tmp_path, "echo $input $errors", env=env).result["stdout"] == "a b"


def test_values_that_look_like_code_stay_text(cli, server):
    value = "$(touch ran) `touch ran` ${{ run.id }} {{ 1 + 1 }} '; touch ran; ' *"
    server.default = (200, {"value": value})
    saga = """
        inputs: {api: {type: string}, value: {type: string}}
        steps:
          - id: fetch
            http: {url: "${{ inputs.api }}"}
          - id: script
            env: {X: "${{ steps.fetch.json.value }}"}
            shell: printf '%s\\n' "$INPUT_VALUE" "${X}" '{{.Id}}' > seen
          - id: program
            exec: [sh, -c, 'printf "%s\\n" "$0" >> seen', "${{ inputs.value }}"]
    """
    cli.run(saga, "-i", f"api={server.url}", "-i", f"value={value}", code=0)
    assert cli.lines("seen") == [value, value, "{{.Id}}", value]
    assert not (cli.folder / "ran").exists()


def test_a_run_works_in_crons_bare_environment_and_keeps_its_stdin_to_itself(cli):
    cli.env = {"PATH": "/nonexistent", "LC_ALL": "C", "SAGACTL_JOURNAL": str(cli.journal)}
    saga = """
        inputs: {name: {type: string}}
        steps:
          - id: greet
            shell: read -r line || true; echo "[$line] ¡$INPUT_NAME!"
        outputs:
          said: ${{ steps.greet.stdout }}
    """
    with cli.write("not for the step\n", "typed").open() as typed:
        result = cli.run(saga, "-i", "name=Zoë", code=0, stdin=typed, start_new_session=True)
    assert result.json["outputs"] == {"said": "[] ¡Zoë!"}
