"""`history --diff` shows readings, and nothing else does."""

import json
import re

import pytest

from tests.support.dashboard import Dashboard
from tests.support.terminal import Terminal
from tests.support.things import PASSWORD, PIN, Things

pytestmark = pytest.mark.slow

TOKEN = 'top"secret'
SECRETS = {"TOKEN": TOKEN, "CODE": "424242"}
LIMITS = """
name: limits
inputs: {api: {type: string}}
secrets: [TOKEN, CODE]
steps:
  - id: policy
    http:
      method: PATCH
      url: ${{ inputs.api }}/policy
      json: {max: 200000, owner: "${{ secrets.TOKEN }}"}
    compensate: restore
  - id: new
    http: {method: PUT, url: "${{ inputs.api }}/new", json: {max: 2}}
    compensate: restore
  - id: conf
    shell: sed -i 's/max 1/max 2/' conf
    snapshot: {shell: cat conf}
    compensate:
      shell: echo "$OLD" > conf
      env: {OLD: "${{ steps.conf.before.stdout }}"}
"""
CONF = f"{PASSWORD}\n{PIN}\nmax 1\n"


@pytest.fixture
def things(cli, server):
    things = Things(server)
    things.add("/policy", max=100000, owner="someone-else", code=424242)
    cli.write(CONF, "conf")
    return things


def limits(cli, things, *options):
    return cli("run", cli.write(LIMITS), "-i", f"api={things.url}", *options, env=SECRETS, code=0)


def diffs(cli, *options):
    found = cli("history", "last", "--diff", "--json", *options, code=0).json
    return {each["step"]: each for each in found["steps"]}


def test_the_diff_is_right_for_a_reader_who_has_no_secrets(cli, things):
    limits(cli, things)
    things["/policy"] |= {"max": 100001, "code": 7}
    cli("compensate", "last", env=SECRETS, code=4)
    found = diffs(cli)
    assert found["policy"]["changes"] == [
        {"field": "max", "before": 100000, "after": 200000},
        {"field": "owner", "before": "***", "after": "***"},
    ]
    assert found["policy"]["since"] == [
        {"field": "max", "before": 200000, "after": 100001},
        {"field": "code", "before": "***", "after": "***"},
    ]
    assert [(d["change"], d["put_back"]) for d in found.values()] == [
        ("changed", False),
        ("created", True),
        ("changed", True),
    ]
    screen = Terminal(cli, "history", "last", "--diff")
    text = screen.finish(0)
    assert "changed since:\n    - max: 200000\n    + max: 100001\n" in text
    assert f"     {PIN}\n    -max 1\n    +max 2\n    put back\n" in text
    assert b"\x1b[32m+ max: 200000" in screen.raw
    assert "secret" not in text


def test_a_sensitive_result_stays_masked_in_the_diff(cli, things):
    saga = f"""
        steps:
          - {{id: make, shell: echo made-$$-up, sensitive: true}}
          - id: set
            http:
              method: PATCH
              url: {things.url}/policy
              json: {{password: "${{{{ steps.make.stdout }}}}"}}
            compensate: restore
    """
    cli.run(saga, code=0)
    assert diffs(cli)["set"]["changes"] == [{"field": "password", "before": "***", "after": "***"}]


def test_a_plan_hides_the_password_that_a_secret_would_replace(cli, things):
    cli.write("user=ada\npassword=an-older-one\nport=1\n", "db.conf")
    saga = f"""
        steps:
          - id: set
            http:
              method: PATCH
              url: {things.url}/policy
              json: {{password: "${{{{ secrets.TOKEN }}}}"}}
            compensate: restore
          - id: conf
            file:
              path: db.conf
              content: "user=ada\\npassword=${{{{ secrets.TOKEN }}}}\\nport=2\\n"
    """
    shown = cli("plan", cli.write(saga), "--diff", env=SECRETS, code=0).stdout
    assert all(part in shown for part in ('- password: "***"', "-port=1", "+password=***"))
    assert PASSWORD not in shown and "an-older-one" not in shown


def test_no_reading_is_taken_that_would_store_a_secret_from_before_its_rotation(cli, things):
    limits(cli, things)
    rotated = cli("compensate", "last", env=SECRETS | {"TOKEN": "a-newer-one"}, code=4).output
    assert "secret TOKEN, which has changed; set that as it was" in rotated
    assert "--retry" not in rotated
    exported = cli("export", "last", "--include-sensitive", code=0).stdout
    assert PASSWORD in exported and not re.search(r"top\W+secret", exported)
    assert things["/policy"]["owner"] == TOKEN
    cli("resume", "last", env=SECRETS, code=3)
    assert things["/policy"]["owner"] == "someone-else"


@pytest.mark.parametrize(
    ("reads", "later"), [("cat v; echo $TOKEN >&2", "2"), ("cat v", f"2 {TOKEN}")]
)
def test_nor_if_the_secret_was_only_in_a_later_reading_or_beside_the_value(cli, reads, later):
    file = cli.write("1\n", "v")
    step = {"id": "a", "shell": "echo 2 >v", "snapshot": {"shell": reads}}
    step["compensate"] = {"shell": "false", "retry": {"attempts": 1}}
    cli.run(json.dumps({"secrets": ["TOKEN"], "steps": [step]}), env=SECRETS, code=0)
    file.write_text(f"{later}\n")
    cli("compensate", "last", env=SECRETS, code=4)
    assert "which has changed" in cli("resume", "last", env={"TOKEN": "newer"}, code=4).output
    assert not re.search(r"top\W+secret", cli("export", "last", "--include-sensitive").stdout)


def test_the_diff_needs_one_run_and_says_if_it_has_no_snapshot(cli):
    cli.run("steps: [{id: a, shell: 'true'}]", code=0)
    assert "nothing to compare" in cli("history", "last", "--diff", code=0).stderr
    assert "--diff needs a run's id" in cli("history", "--diff", code=2).stderr
    assert "either --diff or --follow" in cli("history", "last", "--diff", "-f", code=2).stderr


def test_nothing_else_shows_a_reading(cli, things, server):
    server.on("POST /v1/traces", 200)
    cli.env |= SECRETS | {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url}
    progress = limits(cli, things).stderr
    said = re.findall("policy: (.*?)(?: in .*)?$", progress, re.MULTILINE)
    assert said == ["snapshot before: started", "attempt 1 started", "completed"]
    dry = cli("compensate", "last", "--dry-run", code=0).stdout
    assert "OLD=‹steps.conf.before.stdout›" in dry
    assert f"DELETE {things.url}/new" in dry
    shown = [progress, dry, cli("compensate", "last", "--dry-run", "--json", code=0).output]

    things["/policy"]["max"] = 3
    screen = Terminal(cli, "compensate", "last")
    screen.wait_for("yes or no")
    screen.type("yes\n")
    screen.wait_for(
        "(?s)The undo of policy would overwrite a later change to max.*--diff.*later\\?"
    )
    screen.type("later\n")
    shown.append(screen.finish(4))
    shown.append(
        cli("compensate", "last", "--step", "policy", "--log-format", "json", code=0).output
    )
    report = cli("history", "last", "--json", code=0)
    assert report.json["effects"]["verified"] == ["conf", "new", "policy"]
    history, logs = cli("history", "last", code=0).stdout, cli("logs", "last", code=0).stdout
    assert "verified:  conf, new, policy (undone" in history
    assert "undone:" not in history
    assert "new snapshot before: HTTP 404, not there" in logs
    shown += [history, logs, report.stdout, cli("export", "last", code=0).stdout]
    shown += [cli("logs", "last", flag, code=0).stdout for flag in ("--json", "--follow")]
    with Dashboard(cli) as dashboard:
        page = dashboard.html(f"/runs/{report.json['id']}")
    assert "verified" in page
    traces = b"".join(seen.body for seen in server.requests if seen.path == "/v1/traces")
    assert b"policy snapshot" in traces
    for text in (*shown, page, traces.decode(errors="replace")):
        assert PASSWORD not in text
        assert f'"{PIN}' not in text and f"{PIN}\\n" not in text and f"{PIN}\n" not in text
    assert "probe" not in progress + history + logs
    assert cli("history", "--find", PASSWORD, "--json", code=0).json == []
    assert things["/policy"]["max"] == 100000


def test_a_restore_is_described_by_its_fields(cli, things):
    saga = f"""
        steps:
          - id: set
            http: {{method: PATCH, url: {things.url}/policy, json: {{max: 1, pin: x}}}}
            compensate: restore
    """
    cli.run(saga, code=0)
    [undo] = cli("compensate", "last", "--dry-run", "--json", code=0).json["undo"]
    assert undo["actions"] == [
        {
            "kind": "http",
            "method": "PATCH",
            "url": f"{things.url}/policy",
            "restores": "pin, max, as before the step",
        }
    ]


@pytest.mark.parametrize(("answer", "left"), [("undo", 100000), ("keep", 3)])
def test_the_prompt_about_a_unit_lets_the_run_carry_on(cli, things, server, answer, left):
    def meddle(_):
        things["/policy"]["max"] = 3
        return 400

    server.on("POST /check", meddle)
    saga = f"""
        steps:
          - id: unit
            on_failure: undo
            steps:
              - id: set
                http: {{method: PATCH, url: {things.url}/policy, json: {{max: 1}}}}
                compensate: restore
              - {{id: check, http: {{method: POST, url: {things.url}/check}}}}
          - {{id: last, shell: touch last}}
    """
    screen = Terminal(cli, "run", cli.write(saga))
    screen.wait_for("(?s)and carry on.*later\\?")
    screen.type(f"{answer}\n")
    screen.finish(0)
    assert things["/policy"]["max"] == left
    assert (cli.folder / "last").exists()


def test_the_pause_before_deleting_what_was_there_offers_restore(cli, things):
    saga = f"""
        steps:
          - id: set
            http: {{method: PUT, url: {things.url}/policy, json: {{max: 1}}}}
            compensate: {{http: {{method: DELETE, url: {things.url}/policy}}}}
          - {{id: fail, shell: exit 1}}
    """
    paused = cli("run", cli.write(saga), code=4)
    assert "with `compensate: restore`, the undo of set would have put back" in paused.output


def test_an_import_without_readings_puts_nothing_back(cli, other, things):
    limits(cli, things)
    other.env |= SECRETS
    other("import", other.write(cli("export", "last", code=0).stdout, "run.jsonl"), code=0)
    refusal = other("compensate", "last", code=2).stderr
    assert "left out the readings of policy, new, conf" in refusal
    assert "--include-sensitive" in refusal
    assert "left out of an export" in diffs(other)["policy"]["error"]

    before = json.dumps(things), cli.lines("conf")
    report = other("compensate", "last", "--force", "--json", code=4).json
    for step in ("conf", "new", "policy"):
        assert f"sagactl resolve {report['id']} {step} --undone --note WHY" in report["next"]
        report = other("resolve", "last", step, "--undone", "--note", "by hand", "--json").json
    assert (report["status"], report["effects"]["verified"]) == ("compensated", [])
    assert (json.dumps(things), cli.lines("conf")) == before


def test_an_unfinished_run_moves_only_with_its_readings(cli, other, things):
    original = dict(things["/policy"])
    limits(cli, things)
    things["/policy"]["max"] = 3
    cli("compensate", "last", env=SECRETS, code=4)
    assert "add --include-sensitive" in cli("export", "last", code=2).stderr
    whole = cli("export", "last", "--include-sensitive", code=0).stdout
    other("import", other.write(whole, "run.jsonl"), code=0)
    other("compensate", "last", "--step", "policy", env=SECRETS, code=0)
    assert things == {"/policy": original}
