"""What a pipe gets: progress lines, summaries, history and logs."""

import json
import re

import pytest

from sagactl.reports.lines import safe
from sagactl.reports.words import duration
from tests.support.cli import Cli

NOISE = "[/etc/hosts] :warning: \x1b[31mred"
SAGA = f"""
steps:
  - id: noisy
    exec: [printf, '%s\\n', {json.dumps(NOISE)}, "::error::forged", "##[error]forged"]
    compensate: {{shell: echo undoing >&2}}
  - {{id: notify, shell: "true"}}
  - {{id: broken, shell: echo no room >&2; exit 7, compensate: {{shell: "true"}}}}
  - {{id: never, shell: "true"}}
"""
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"
NARROW = {"COLUMNS": "10", "FORCE_COLOR": "1"}


def assert_noise_is_text(output):
    assert "[/etc/hosts] :warning: red" in output
    assert "::error::forged" in output
    assert not re.search(r"\x1b|^\s*::|##\[", output, re.MULTILINE)


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """One compensated run, for the tests that only look."""
    cli = Cli(tmp_path_factory.mktemp("failed"))
    return cli, cli.run(SAGA, code=3, env=NARROW)


def test_each_progress_line_has_the_time_and_the_whole_run_id(failed):
    _, run = failed
    lines = run.stderr.partition(f"saga {run.json['id']} compensated")[0].splitlines()
    assert all(re.match(f"{TIME} {run.json['id']} ", line) for line in lines)
    assert any(line.endswith(" noisy| undoing") for line in lines)
    assert sum("exit 7" in line for line in lines) == 1
    assert_noise_is_text(run.stderr)


def test_the_summary_says_what_failed_what_is_undone_and_what_to_type(failed):
    _, run = failed
    assert run.stderr.splitlines()[-7:] == [
        f"saga {run.json['id']} compensated",
        "  failed:      broken: exit 7: no room",
        "  undone:      noisy",
        "  no undo:     notify (done, and has no compensation)",
        "  not undone:  broken (it failed by itself, so its undo was not run)",
        f"  next:        sagactl compensate {run.json['id']} --step broken  "
        "# run its undo, if it left something that is this run's",
        f"               sagactl logs {run.json['id']}{' ' * 20}  # see what the steps said",
    ]


def test_run_and_history_print_the_same_json(failed):
    cli, run = failed
    assert run.json.keys() >= {"id", "saga", "status", "trace_id", "outputs", "error", "steps"}
    assert list(run.statuses.values()) == ["compensated", "completed", "failed", "pending"]
    assert cli("history", "--json", code=0).json == [run.json]

    one = cli("history", run.json["id"][:3], "--json", code=0).json
    events = one.pop("events")
    assert one == run.json
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert all(event.keys() >= {"at", "type", "step"} for event in events)


def test_history_lists_the_runs_that_match(failed):
    cli, run = failed
    _, row = cli("history", "--status", "compensated", code=0, env=NARROW).stdout.splitlines()
    assert re.fullmatch(rf"{run.json['id']}  saga  compensated .* broken: exit 7: no room", row)
    assert cli("history", "--saga", "other", "--json", code=0).json == []


def test_history_tells_one_runs_story(failed):
    story = failed[0]("history", "last", code=0).stdout
    assert re.search(r"broken +failed +1 attempt", story)
    assert re.search(rf"{TIME}  noisy +compensation attempt 1 started \(key [-\w]{{36}}\)", story)


def test_logs_show_both_directions_of_one_step_as_text(failed):
    logs = failed[0]("logs", "last", "noisy", code=0, env=NARROW).stdout
    assert_noise_is_text(logs)
    assert re.search(r"noisy compensation attempt 1: exit 0 .*\n  ! undoing\n$", logs)


def test_logs_as_json_are_exact(failed):
    first = failed[0]("logs", "last", "--json", code=0).json[0]
    assert (first["step"], first["stdout"].split("\n")[0]) == ("noisy", NOISE)


def test_a_summary_names_the_few_items_in_trouble_and_counts_the_many(cli):
    run = cli.run(
        """
        steps:
          - id: hosts
            foreach: [web1, web2, web3, web4, web5]
            exec: ["true"]
            compensate: {exec: [test, "${{ item }}", "!=", web2], retry: {attempts: 1}}
          - {id: check, shell: exit 1}
        """,
        code=4,
    )
    assert (
        "  stuck:     hosts[1] (web2): exit 1\n"
        "  undone:    hosts[*] (4 items)\n"
        "  in place:  hosts[1] (web2)\n"
    ) in run.stderr
    assert {step["id"]: step.get("item") for step in run.json["steps"]}["hosts[1]"] == "web2"


def test_quiet_prints_only_for_a_run_that_does_not_complete(cli):
    saga = cli.write("inputs: {n: {}}\nsteps: [{id: a, shell: echo hi; exit $INPUT_N}]")
    assert cli("run", saga, "-q", "-i", "n=0", code=0).output == ""
    assert re.match(r"saga \w+ compensated\n", cli("run", saga, "-q", "-i", "n=1", code=3).stderr)


def test_json_log_lines_carry_the_runs_identity(cli):
    saga = "steps: [{id: a, shell: echo $SAGA_IDEMPOTENCY_KEY; exit 1}]"
    run = cli.run(saga, "--log-format", "json", code=3)
    lines = [json.loads(line) for line in run.stderr.splitlines()]
    assert {(line["saga_id"], line["trace_id"]) for line in lines} == {
        (run.json["id"], run.json["trace_id"])
    }
    [output] = [line for line in lines if line["type"] == "output"]
    assert (output["step"], output["key"]) == ("a", output["message"])
    assert (lines[-1]["type"], lines[-1]["status"]) == ("summary", "compensated")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\rb\n\x07\x9b", r"a\rb\n\x07\x9b"),
        ("\u202eé\udcff", r"\u202eé\xff"),
        ("a ##vso[task.complete]", r"a ##vso\[task.complete]"),
    ],
)
def test_nothing_that_a_terminal_or_a_ci_system_obeys_is_printed(text, shown):
    assert safe(text) == shown


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-1, "0ms"), (0.9999, "1.0s"), (59.99, "1m"), (3661, "1h1m"), (90000, "1d1h")],
)
def test_a_duration_is_shown_in_two_units_at_most(seconds, text):
    assert duration(seconds) == text


def test_a_probe_that_says_no_is_not_logged_as_a_failure(cli, server):
    server.on("GET /thing", 404, 403)
    server.on("PUT /thing", 201)
    put = f"{{method: PUT, url: '{server.url}/thing'}}"
    file = cli.write(f"steps: [{{id: make, http: {put}, if_exists: keep, compensate: none}}]")
    said = cli("run", file, code=0).stderr
    assert "it does not exist yet" in said
    assert "failed" not in said
    assert "attempt failed: HTTP 403" in cli("run", file, code=3).stderr


def test_a_list_of_runs_drops_the_colours_of_an_error(cli, server):
    server.on("GET /thing", lambda handler: handler.reply(400, b"\x1b[31msold out\x1b[0m"))
    cli.run(f"steps: [{{id: look, http: {{url: '{server.url}/thing'}}}}]", code=3)
    assert cli("history", code=0).stdout.endswith("Bad Request: sold out\n")


def test_a_file_of_cases_is_not_taken_for_a_broken_saga(cli):
    cli.write("saga: saga.yaml\ncases: []\n", "saga.test.yaml")
    [line] = cli("validate", "saga.test.yaml", code=2).stderr.splitlines()
    assert "`sagactl test saga.test.yaml`" in line


def test_a_file_of_cases_may_give_its_sagas_whole_path(cli):
    cli.write("steps: [{id: greet, exec: [echo]}]")
    cases = "cases: [{name: fine, expect: {status: completed}}]"
    cli.write(f"saga: {cli.folder / 'saga.yaml'}\n{cases}", "saga.test.yaml")
    assert "1 passed" in cli("test", "saga.yaml", code=0).output


def test_cases_in_a_yml_file_are_not_passed_over(cli):
    cli.write("steps: [{id: greet, exec: [echo]}]")
    cases = "saga: saga.yaml\ncases: [{name: it, expect: {status: STATUS}}]"
    cli.write(cases.replace("STATUS", "completed"), "a.test.yaml")
    cli.write(cases.replace("STATUS", "stuck"), "b.test.yml")
    assert "1 passed, 1 failed" in cli("test", ".", code=4).output


def test_an_item_that_is_a_mapping_goes_by_its_name(cli):
    saga = cli.write(
        """
        steps:
          - id: hosts
            foreach: [{port: 1, name: web1}, {host: web2}, {port: 3}]
            file: {path: "${{ index }}.conf", content: new}
        """
    )
    labels = ["hosts[0] (web1)", "hosts[1] (web2)", "hosts[2]"]
    planned = cli("plan", saga, "--diff", code=0).stdout
    assert re.findall(r"(?m)^(.*)  would create", planned) == labels
    assert re.findall(r"Z \w+ (hosts\[.*): completed", cli("run", saga, code=0).stderr) == labels
