"""Secrets and sensitive results, from the environment to every place that could show them."""

from base64 import b64encode
from urllib.parse import quote

import pytest

from sagactl.errors import UsageError
from sagactl.secrets.environment.reading import read_secrets
from tests.support.processes import HELD, held_pid, kill, let_go
from tests.support.server import Server

SECRET = 'QZJXKV/"WQ ZJ+XKVWQ&é'


def stored_bytes(cli):
    files = [*cli.folder.glob("journal.db*"), *cli.folder.glob("journal.db-work/**/*")]
    return b"".join(file.read_bytes() for file in files if file.is_file())


def inspections(cli):
    commands = [("history", "last"), ("history", "last", "--json"), ("logs", "last")]
    return "".join(cli(*command, code=0).output for command in commands)


@pytest.mark.slow
def test_an_echoed_secret_is_never_stored_or_shown_and_later_steps_get_it_exactly(cli, server):
    server.on("POST /echo", lambda handler: (200, handler.seen.json, {"X-Url": handler.path}))
    server.on("POST /refuse", lambda handler: (400, handler.seen.body))
    saga = """
        secrets: [TOKEN]
        inputs: {api: {type: string}}
        steps:
          - id: script
            shell: echo "is $TOKEN"; printf %s "$TOKEN" | base64 >&2
          - id: echo
            http:
              url: ${{ inputs.api }}/echo
              query: {token: "${{ secrets.TOKEN }}"}
              json: {token: "${{ secrets.TOKEN }}"}
          - id: refused
            on_failure: continue
            http: {url: "${{ inputs.api }}/refuse", body: "${{ secrets.TOKEN }}"}
          - {id: nap, sleep: 1ms}
          - id: later
            shell: cat > received
            stdin: ${{ steps.script.stdout }}|${{ steps.echo.json.token }}
        outputs:
          token: ${{ steps.echo.json.token }}
    """
    api = f"api={server.url}"
    parked = cli.run(saga, "-i", api, "--max-wait", "0s", code=5, env={"TOKEN": SECRET})
    from_file = {"TOKEN_FILE": str(cli.write(f"{SECRET}\n", "token"))}
    resumed = cli("resume", "last", "--json", "--log-format", "json", code=0, env=from_file)

    assert cli.lines("received") == [f"is {SECRET}|{SECRET}"]
    assert resumed.json["outputs"] == {"token": "***"}
    shown = parked.output + resumed.output + inspections(cli)
    assert "is ***" in shown
    for trace in ("QZJXKV", quote("XKVWQ&"), b64encode(SECRET.encode()).decode()[:12]):
        assert trace not in shown
        assert trace.encode() not in stored_bytes(cli)


def test_a_resume_reads_secrets_again_and_passes_on_no_echo_of_an_old_one(cli, server):
    saga = """
        inputs: {api: {type: string}}
        defaults: {headers: {Authorization: "${{ secrets.TOKEN }}"}}
        steps:
          - {id: script, shell: echo $TOKEN}
          - {id: nap, sleep: 1ms}
          - {id: fresh, http: {url: "${{ inputs.api }}"}}
          - {id: stale, http: {url: "${{ inputs.api }}", body: "${{ steps.script.stdout }}"}}
    """
    api = f"api={server.url}"
    cli.run(saga, "-i", api, "--max-wait", "0s", code=5, env={"TOKEN": "old-token"})
    assert "TOKEN" in cli("resume", "last", code=2).stderr
    result = cli("resume", "last", "--json", code=3, env={"TOKEN": "new-token"})
    assert [seen.headers["Authorization"] for seen in server.requests] == ["new-token"]
    assert "secret TOKEN, which has changed" in result.json["error"]


def test_what_a_killed_runners_commands_printed_is_masked_and_then_removed(cli):
    saga = f"""
        secrets: [TOKEN]
        steps:
          - {{id: ended, shell: echo $TOKEN; cp -R journal.db-work/attempts kept}}
          - id: held
            shell: echo "is $TOKEN"; {HELD}
    """
    process = cli.start("run", cli.write(saga), env={"TOKEN": SECRET})
    held_pid(cli)
    kill(process)
    # As if the kill had come between the first step's commit and the removal of its files.
    for file in cli.folder.glob("kept/*"):
        file.replace(cli.folder / "journal.db-work/attempts" / file.name)
    let_go(cli)
    assert "is ***" in cli("resume", "last", code=0, env={"TOKEN": SECRET}).stderr
    assert b"QZJXKV" not in stored_bytes(cli)


def test_every_missing_secret_is_named_at_once(monkeypatch, tmp_path):
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("UNREADABLE_FILE", str(tmp_path / "absent"))
    with pytest.raises(UsageError, match=r"(?s)NEVER_SET.*EMPTY.*UNREADABLE"):
        read_secrets(["NEVER_SET", "EMPTY", "UNREADABLE"])


def test_a_secret_that_only_a_compensation_needs_is_checked_before_anything_runs(cli):
    saga = """
        steps:
          - id: a
            shell: touch ran
            compensate: {exec: [echo, "${{ secrets.NEVER_SET }}"]}
    """
    assert "NEVER_SET_FILE" in cli.run(saga, code=2).stderr
    assert not (cli.folder / "ran").exists()


@pytest.mark.slow
def test_a_sensitive_result_and_its_echoes_are_masked_also_after_a_resume(cli):
    saga = """
        steps:
          - id: mint
            sensitive: true
            shell: |
              printf '{"token": "%s%s"}' MIN TED; printf %s%s MIN TED >&2
          - {id: nap, sleep: 1ms}
          - id: use
            env: {TOKEN: "${{ steps.mint.json.token }}"}
            shell: echo "using $TOKEN" | tee received
        outputs:
          token: ${{ steps.mint.json.token }}
    """
    shown = cli.run(saga, "--max-wait", "0s", code=5).output
    shown += cli("resume", "last", code=0).output + inspections(cli)
    assert cli.lines("received") == ["using MINTED"]
    assert "using ***" in shown
    assert "MINTED" not in shown


def test_a_secret_default_header_goes_to_one_origin_only(cli, server):
    other = Server()
    server.default = (200, {"next": other.url})
    saga = """
        inputs: {api: {type: string}}
        defaults: {headers: {Authorization: "Bearer ${{ secrets.TOKEN }}"}}
        steps:
          - {id: home, http: {url: "${{ inputs.api }}"}}
          - id: bare
            http: {url: "${{ steps.home.json.next }}/bare", headers: {Authorization: null}}
          - {id: away, http: {url: "${{ steps.home.json.next }}/away"}}
    """
    result = cli.run(saga, "-i", f"api={server.url}", code=3, env={"TOKEN": "hunter2"})
    other.stop()
    assert server.requests[0].headers["Authorization"] == "Bearer hunter2"
    assert [(seen.path, seen.headers["Authorization"]) for seen in other.requests] == [
        ("/bare", None)
    ]
    assert "away: the secret in defaults.headers.Authorization" in result.json["error"]


def test_a_file_with_no_end_is_refused(cli):
    saga = cli.write("secrets: [KEY]\nsteps: [{id: a, shell: 'true'}]")
    said = cli("run", saga, env={"KEY_FILE": "/dev/zero"}, code=2).stderr
    assert "secret KEY: cannot read /dev/zero: it is over the limit of 1 MiB" in said
