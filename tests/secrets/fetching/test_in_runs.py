"""Secrets that come from a request or a command, against a service whose tokens expire."""

import json
import textwrap

import pytest

from tests.support.processes import HELD, held_pid, kill, let_go
from tests.support.server import Server

LOGIN = """
inputs: {api: {type: string}, n: {type: integer, default: 0}}
secrets:
  TOKEN:
    http: {url: "${{ inputs.api }}/login", method: POST}
    value: result.json.token
defaults:
  headers: {Authorization: "${{ secrets.TOKEN }}"}
"""
CREATE = """
  - id: create
    http: {url: "${{ inputs.api }}/things", method: POST}
    compensate:
      http: {url: "${{ inputs.api }}/things/${{ steps.create.json.id }}", method: DELETE}
"""


class Service:
    """Only its latest token is good, and it echoes the one that it is given."""

    def __init__(self, server):
        self.server, self.issued, self.good = server, 0, None
        self.api = f"api={server.url}"
        server.on("POST /login", self.login)
        server.on("POST /expire", self.expire)
        server.default = self.answer

    def login(self, handler):
        self.issued += 1
        self.good = f"QZJXKV{self.issued}WQZJ"
        return 200, {"token": self.good}

    def expire(self, handler):
        self.good = None
        return 200

    def answer(self, handler):
        token = handler.headers["Authorization"]
        return (200, {"id": "7", "you": token}) if token == self.good else (401, f"bad {token}")


@pytest.fixture
def service(server):
    return Service(server)


def saga(*steps, head=LOGIN):
    texts = [textwrap.indent(textwrap.dedent(step), "  ") for step in steps]
    return f"{head}\nsteps:\n" + "\n".join(texts)


def get(name):
    return f'- {{id: {name}, http: {{url: "${{{{ inputs.api }}}}/{name}"}}}}'


def stored(cli):
    files = [*cli.folder.glob("journal.db*"), *cli.folder.glob("journal.db-work/**/*")]
    return b"".join(f.read_bytes() for f in files if f.is_file()).decode(errors="replace")


def test_an_undo_gets_a_fresh_token_after_a_401_and_none_is_stored_or_shown(cli, service):
    expire = '- {id: expire, http: {url: "${{ inputs.api }}/expire", method: POST}}'
    fail = """- {id: fail, shell: 'echo "has $TOKEN" | tee got; exit 1'}"""
    result = cli("run", cli.write(saga(CREATE, expire, fail)), "-i", service.api, code=3)
    undo = "DELETE /things/7"
    logins = ["POST /login", "POST /things", "POST /expire", undo, "POST /login", undo]
    assert service.server.calls == logins
    assert cli.lines("got") == ["has QZJXKV1WQZJ"]
    assert "has ***" in result.output
    assert "QZJXKV" not in result.output + stored(cli)
    keys = [seen.headers["Idempotency-Key"] for seen in service.server.requests]
    assert keys[3] == keys[5]
    assert len(set(keys)) == 5


def test_another_process_fetches_again_and_uses_a_result_that_echoed_the_old_token(cli, service):
    same = '- {id: same, exec: [tee, got], stdin: "${{ steps.create.json.you }}"}'
    later = """
        - {id: gate, approval: {prompt: Well}}
        - {id: later, exec: [tee, late], stdin: "${{ steps.create.json.you }}"}
    """
    cli.run(saga(CREATE, same, later), "-i", service.api, code=5)
    assert cli.lines("got") == ["QZJXKV1WQZJ"]
    result = cli("approve", "last", "--json", code=3)
    assert "write secrets.TOKEN instead" in result.json["error"]
    assert cli.lines("late") == []
    assert service.server.calls[2:] == ["POST /login", "DELETE /things/7"]
    shown = cli("history", "last", "--json", code=0).stdout
    assert "QZJXKV" not in shown + stored(cli)
    assert "***" in shown


def test_an_error_that_quotes_a_token_is_passed_on_masked(cli, service):
    check = get("a").replace("{id: a,", "{id: a, expect: result.json.you == '',")
    tell = '\nfinally: [{id: tell, exec: [tee, got], stdin: "${{ run.error }}"}]'
    result = cli.run(saga(check) + tell, "-i", service.api, code=3)
    assert "***" in cli.lines("got")[0]
    assert "***" in result.json["error"]


@pytest.mark.slow
def test_a_run_stuck_on_a_login_steps_token_is_amended_to_fetch_one(cli, service):
    head = """
inputs: {api: {type: string}}
defaults: {headers: {Authorization: "${{ steps.login.json.token }}"}}
"""
    steps = """
        - id: login
          sensitive: true
          http: {url: "${{ inputs.api }}/login", method: POST, headers: {Authorization: null}}
          compensate: none
    """
    rest = """
        - {id: expire, http: {url: "${{ inputs.api }}/expire", method: POST}, compensate: none}
        - {id: fail, exec: ["false"]}
    """
    cli.run(saga(steps, CREATE, rest, head=head), "-i", service.api, code=4)
    cli("resume", "last", "--amend", cli.write(saga(steps, CREATE, rest)), code=3)
    assert service.server.calls[-2:] == ["POST /login", "DELETE /things/7"]


def test_a_second_401_stands(cli, service):
    service.server.on("GET /a", lambda handler: (401, f"bad {handler.headers['Authorization']}"))
    result = cli.run(saga(get("a")), "-i", service.api, code=3)
    assert service.server.calls == ["POST /login", "GET /a"] * 2
    assert "bad ***" in result.json["error"]


def test_it_is_fetched_after_its_ttl_only_where_needed_and_old_values_stay_masked(cli, service):
    service.server.on("GET /open", (200, "QZJXKV1WQZJ"), 401)
    bare = '- {id: %s, http: {url: "${{ inputs.api }}/open", headers: {Authorization: null}}}'
    without = """- {id: without, shell: 'test -z "$TOKEN"', env: {TOKEN: ""}}"""
    head = LOGIN.replace("    value:", "    ttl: 0s\n    value:")
    text = saga(without, get("a"), get("b"), bare % "c", bare % "d", head=head)
    cli.run(text, "-i", service.api, code=3)
    login = "POST /login"
    assert service.server.calls == [login, "GET /a", login, "GET /b", "GET /open", "GET /open"]
    assert "QZJXKV" not in stored(cli)


def test_a_failed_fetch_is_retried_and_sends_nothing(cli, service):
    service.server.on("POST /login", 500, (200, {"tok": "QZJXKV"}))
    head = LOGIN.replace(".token\n", ".token\n    idempotent: true\n")
    head += "  retry: {attempts: 3, backoff: 1ms}"
    result = cli.run(saga(CREATE, head=head), "-i", service.api, code=3)
    assert service.server.calls == ["POST /login"] * 3
    assert "secret TOKEN: in `value`: result.json.token: there is no" in result.json["error"]
    assert "QZJXKV" not in result.output + stored(cli)


def test_commands_as_sources_use_each_other_and_serve_a_child_saga(cli):
    cli.write("secrets: [PASS]\nsteps: [{id: use, exec: [sh, use.sh]}]", "child.yaml")
    cli.write('echo "$WHO $PASS" | tee got; ls -R journal.db-work > files', "use.sh")
    pair = """shell: 'echo pair >> fetches; echo "who-$INPUT_N pass-$FIRST"'"""
    text = f"""
        inputs: {{n: {{type: integer, default: 4}}}}
        secrets:
          SEED: null
          FIRST: {{exec: [cat], stdin: "first-${{{{ secrets.SEED }}}}"}}
          WHO: {{{pair}, value: "result.stdout.split()[0]"}}
          PASS: {{{pair}, value: "result.stdout.split()[1]"}}
        steps: [{{id: child, saga: child.yaml}}]
    """
    cli.run(text, env={"SEED": "seed"}, code=0)
    assert cli.lines("got") == ["who-4 pass-first-seed"]
    assert cli.lines("fetches") == ["pair"]
    assert sum(name.endswith(".out") for name in cli.lines("files")) == 1
    assert "first-seed" not in stored(cli)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("shell: 'printf QZJX%sV K; printf \"no QZJX%sV\" K >&2; exit 2'", "exit 2: no ***"),
        ("exec: [no-such-program]", "cannot start: no-such-program was not found"),
        ("exec: [sleep, '60'], timeout: 50ms", "timed out after 0.05s"),
        ("exec: [echo]", "its value is empty"),
        ("exec: ['yes']", "its output cannot be used: it is over the limit of 4 MiB"),
        ("exec: [echo, '{}'], value: result.json", "its value is not text"),
    ],
)
def test_a_command_that_gives_no_secret_keeps_the_step_from_starting(cli, source, error):
    text = f"secrets: {{T: {{{source}}}}}\nsteps: [{{id: a, shell: echo ran > log}}]"
    assert f"cannot fetch secret T: {error}" in cli.run(text, code=3).json["error"]
    assert cli.lines("log") == []


def test_a_batch_shares_one_fetch_and_one_more_after_many_401s(cli, service):
    service.server.on("POST /login", (200, {"token": "stale-token"}), service.login)
    rows = "".join(json.dumps({"api": service.server.url, "n": n}) + "\n" for n in range(20))
    cli("run", cli.write(saga(get("a"))), "--batch", cli.write(rows, "rows.jsonl"), code=0)
    assert service.server.calls.count("POST /login") == 2


@pytest.mark.slow
def test_runs_whose_sources_differ_share_nothing(cli):
    text = """
        inputs: {n: {type: integer}, other: {type: integer}}
        secrets: {T: {shell: 'echo >> fetches; echo "token-$INPUT_N"'}}
        steps: [{id: a, shell: 'test "$T" = "token-$INPUT_N"'}]
    """
    rows = "".join(json.dumps({"n": n % 2, "other": n}) + "\n" for n in range(6))
    cli("run", cli.write(text), "--batch", cli.write(rows, "rows.jsonl"), code=0)
    assert len(cli.lines("fetches")) == 2


def test_the_output_of_an_adopted_command_is_withheld(cli, service):
    step = {"id": "held", "shell": f'echo "$TOKEN"\n{HELD}\necho "$TOKEN" >&2; exit 4'}
    runner = cli.start("run", cli.write(saga(f"- {json.dumps(step)}")), "-i", service.api)
    held_pid(cli)
    kill(runner)
    let_go(cli)
    result = cli("resume", "last", code=3)
    assert "exit 4" in result.output
    assert "QZJXKV" not in result.output + stored(cli)


def test_plan_fetches_nothing(cli, service):
    result = cli("plan", cli.write(saga(CREATE)), "-i", service.api, code=0)
    assert "Authorization: ***" in result.output
    assert service.server.calls == []


@pytest.mark.slow
def test_a_drill_fetches_for_its_runs(cli, service):
    step = CREATE.replace("steps.create.json.id", "step.key")
    result = cli("drill", cli.write(saga(step)), "-i", service.api, "--verify", "true", "--yes")
    assert any(call.startswith("DELETE") for call in service.server.calls), result.output
    assert "QZJXKV" not in result.output + stored(cli)


def test_a_login_steps_token_is_kept_from_a_webhook(cli, server):
    chat = Server()
    text = """
        inputs: {api: {type: string}, chat: {type: string}}
        defaults: {headers: {Authorization: "${{ steps.login.json.id }}"}}
        steps:
          - {id: login, http: {url: "${{ inputs.api }}/login", headers: {Authorization: null}}}
          - {id: work, http: {url: "${{ inputs.api }}/work"}}
          - {id: tell, http: {url: "${{ inputs.chat }}/hook"}}
    """
    result = cli.run(text, "-i", f"api={server.url}", "-i", f"chat={chat.url}", code=2)
    chat.stop()
    assert "the secret in defaults.headers.Authorization belongs to" in result.output
    assert server.calls == chat.calls == []


@pytest.mark.slow
@pytest.mark.parametrize(("now", "kept"), [("first", True), ("second", False)])
def test_an_adopted_commands_output_is_kept_only_if_what_it_fetched_is_unchanged(cli, now, kept):
    step = {"id": "held", "shell": f'echo "is $TOKEN"; {HELD}'}
    text = json.dumps({"secrets": {"TOKEN": {"shell": "cat token"}}, "steps": [step]})
    cli.write("QZJXKV-first", "token")
    runner = cli.start("run", cli.write(text))
    held_pid(cli)
    kill(runner)
    let_go(cli)
    cli.write(f"QZJXKV-{now}", "token")
    said = cli("resume", "last", code=0).output + cli("logs", "last", code=0).output
    assert ("is ***" in said) is kept
    assert "QZJXKV" not in said + stored(cli)


def test_a_piece_of_a_fetched_secret_is_masked_and_a_failed_fetch_says_how_to_do_without(cli):
    text = """
        secrets:
          PAIR: {shell: cat pair, ttl: 1ms}
        steps:
          - id: piece
            shell: echo "is $PART" | tee log; rm pair
            env: {PART: "${{ secrets.PAIR.split(':')[1] }}"}
          - {id: other, shell: "true", retry: {attempts: 1}}
    """
    cli.write("me:QZJXKV", "pair")
    result = cli.run(text)
    assert cli.lines("log") == ["is QZJXKV"]
    assert "QZJXKV" not in result.output + stored(cli)
    assert 'give it `env: {PAIR: ""}`' in result.json["error"]


def test_one_that_is_given_as_input_is_in_no_file_after_a_kill(cli):
    cli.write("QZJXKV-on-stdin", "tok")
    step = {"id": "a", "shell": f"{HELD}; cat > got", "stdin": "${{ secrets.PW }}"}
    file = cli.write(json.dumps({"secrets": {"PW": {"exec": ["cat", "tok"]}}, "steps": [step]}))
    runner = cli.start("run", file)
    held_pid(cli)
    kill(runner)
    assert "QZJXKV" not in stored(cli)
    let_go(cli)
    cli("resume", "last", code=0)
    assert cli.lines("got") == ["QZJXKV-on-stdin"]


def test_a_form_login_gives_its_cookie_by_name(cli, server):
    cookies = "theme=dark; Expires=Wed, 21 Oct 2099 07:28:00 GMT, sid=QZJXKV-cookie; HttpOnly"
    server.on("POST /login", (302, "", {"Set-Cookie": cookies, "Location": "/"}))
    head = LOGIN.replace("value: result.json.token", "ok: [302]\n    value: result.cookies.sid")
    cli.run(saga(get("a"), head=head), "-i", f"api={server.url}", code=0)
    assert server.requests[-1].headers["Authorization"] == "QZJXKV-cookie"


@pytest.mark.parametrize(
    ("answer", "more", "logins"),
    [(500, "", 1), (400, "", 1), ((200, {}), "", 1), (429, "", 2), (500, "idempotent: true", 2)],
)
@pytest.mark.slow
def test_a_login_is_sent_again_by_the_rules_for_any_post(cli, server, answer, more, logins):
    server.on("POST /login", answer)
    head = (
        LOGIN.replace(".token\n", f".token\n    {more}\n") + "  retry: {attempts: 2, backoff: 1ms}"
    )
    cli.run(saga(get("a"), head=head), "-i", f"api={server.url}", code=3)
    assert server.calls == ["POST /login"] * logins


@pytest.mark.parametrize(("seconds", "logins"), [(0, 2), (3600, 1)])
def test_the_reply_can_say_how_long_it_lasts(cli, server, seconds, logins):
    server.on("POST /login", (200, {"token": "QZJXKV-token", "expires_in": seconds}))
    head = LOGIN.replace(".token\n", ".token\n    ttl: result.json.expires_in\n")
    cli.run(saga(get("a"), get("b"), head=head), "-i", f"api={server.url}", code=0)
    assert server.calls.count("POST /login") == logins


@pytest.mark.slow
@pytest.mark.parametrize("later", ["the same", "changed", "gone"])
def test_what_one_process_sent_is_masked_or_withheld_by_the_next(cli, server, later):
    token = cli.write("QZJXKV-password", "tok")
    body = {"whole": "${{ secrets.PW }}", "part": "${{ secrets.PW[:10] | lower }}"}
    step = {"id": "a", "http": {"url": server.url, "json": body}}
    step["compensate"] = {"http": {"url": f"{server.url}/undo", "method": "POST"}}
    cli.run(json.dumps({"secrets": {"PW": {"exec": ["cat", "tok"]}}, "steps": [step]}), code=0)
    server.default = (200, {"was": server.requests[0].json})
    if later != "the same":
        token.write_text("another-password") if later == "changed" else token.unlink()
    said = cli("compensate", "last", code=0).output + cli("logs", "last", "--json").stdout
    assert "qzjxkv" not in (said + stored(cli) + cli("export").stdout).lower()
    assert ("was" in said, "that an earlier process sent" in said)[later != "the same"]
