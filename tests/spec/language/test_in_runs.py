"""The model as a run meets it, through the command."""

import json
import re
import time

import pytest

from tests.support.dashboard import Dashboard
from tests.support.terminal import Terminal

API = "inputs: {api: {type: string, env: API}}\n"


@pytest.fixture
def run(cli, server):
    cli.env["API"] = server.url

    def run(saga, *arguments, **options):
        return cli.run(" " * 8 + API + saga, *arguments, **options)

    return run


def errors(result):
    return {step["id"]: step["error"] for step in result.json["steps"] if step.get("error")}


def test_what_is_passed_on_arrives_whole(run, cli, server):
    server.on("GET /price", (200, '{"a": 80.00, "b": 0.00005, "c": 0.123456789012345678}'))
    server.on("POST /jobs", (201, {}, {"Location": "/jobs/7?v=2"}))
    result = run(
        r"""
        defaults: {headers: {Authorization: "Bearer ${{ secrets.TOKEN }}"}}
        steps:
          - {id: price, http: {url: "${{ inputs.api }}/price"}}
          - id: make
            http:
              url: ${{ inputs.api }}/jobs
              query: {b: "${{ steps.price.json.b }}"}
              json: ["${{ steps.price.json }}", "${{ steps.price.json.a * 1.1 }}"]
          - {id: job, http: {url: "${{ urljoin(inputs.api, steps.make.headers.location) }}"}}
          - {id: list, shell: printf 'a\nb\n'}
          - {id: bare, shell: printf 'a\nb'}
          - {id: dos, shell: printf '7\r\n'}
          - {id: by_id, http: {url: "${{ inputs.api }}/${{ steps.dos.stdout }}"}}
          - id: lines
            shell: while read -r line; do echo "$line"; done > lines
            stdin: ${{ steps.list.stdout }}
          - {id: copy, shell: cat > bare, stdin: "${{ steps.bare.stdout }}"}
          - {id: copy_dos, shell: cat > dos, stdin: "${{ steps.dos.stdout }}"}
          - {id: extra, when: false, steps: [{id: inner, shell: "true"}]}
          - id: each
            foreach: [1, 2]
            when: inputs.api == 'rebuild index'
            shell: "true"
        outputs:
          id: ${{ steps.inner.json.id | default(0) }}
          states: ${{ [steps.inner.state, steps.extra.inner.state, steps.each.state] }}
        """,
        env={"TOKEN": "0123456789"},
        code=0,
    )
    assert server.calls[1:] == ["POST /jobs?b=0.00005", "GET /jobs/7?v=2", "GET /7"]
    assert server.requests[1].body == b'[{"a":80.00,"b":0.00005,"c":0.123456789012345678},88.000]'
    assert server.requests[2].headers["Authorization"] == "Bearer 0123456789"
    written = [(cli.folder / name).read_bytes() for name in ("lines", "bare", "dos")]
    assert written == [b"a\nb\n", b"a\nb", b"7\r\n"]
    assert result.json["outputs"] == {"id": 0, "states": ["skipped"] * 3}


def test_what_cannot_be_passed_on_fails_its_step_by_name(run, server):
    server.on("GET /deep", (200, "[" * 600 + "]" * 600))
    server.on("GET /long", (200, '{"id": %s}' % ("1" * 5000)))
    server.on("GET /latin", (200, "café".encode("latin-1")))
    server.on("GET /binary", (200, b"\x89PNG\xff\xfe"))
    result = run(
        """
        on_failure: continue
        steps:
          - {id: deep, http: {url: "${{ inputs.api }}/deep"}}
          - {id: long, http: {url: "${{ inputs.api }}/long"}}
          - {id: latin, http: {url: "${{ inputs.api }}/latin"}}
          - {id: binary, http: {url: "${{ inputs.api }}/binary"}}
          - {id: disk, shell: echo 97%, expect: result.stdout | int < 90}
          - {id: text, shell: "echo '{}'"}
          - {id: loop, foreach: steps.deep.json, shell: "true"}
          - {id: deep_body, http: {url: "${{ inputs.api }}", json: "${{ steps.deep.json }}"}}
          - {id: id, exec: [echo, "${{ steps.long.json.id | default(0) }}"]}
          - {id: power, exec: [echo, "${{ 7 ** (steps.deep.status * 5000000) }}"]}
          - {id: latin_body, http: {url: "${{ inputs.api }}", body: "${{ steps.latin.text }}"}}
          - {id: binary_body, http: {url: "${{ inputs.api }}", body: "${{ steps.binary.text }}"}}
          - {id: quoted, http: {url: "${{ inputs.api }}", json: "${{ steps.text.stdout }}"}}
        """,
    )
    wanted = {
        "disk": "'97%' is not a number",
        "loop": "the limit of 100 levels",
        "deep_body": "the limit of 100 levels",
        "id": "the limit of 4,300 digits",
        "power": "the limit of 1,000 digits",
        "latin_body": "text cannot be used",
        "binary_body": "text cannot be used",
        "quoted": "would be sent as one quoted string",
    }
    found = errors(result)
    assert {step: text for step, text in wanted.items() if text not in found.get(step, "")} == {}, (
        found
    )
    assert len(server.calls) == 4


def test_an_error_in_outputs_pauses_and_undoes_nothing(run, cli, server):
    server.on("POST /make", (200, "[" * 600 + "]" * 600))
    saga = """
        steps:
          - id: make
            http: {method: POST, url: "${{ inputs.api }}/make"}
            compensate: {http: {method: DELETE, url: "${{ inputs.api }}/${{ step.key }}"}}
        outputs: {made: "${{ steps.make.json }}"}
        """
    paused = run(saga, code=4).json
    assert paused["status"] == "paused"
    assert "the limit of 100 levels" in paused["error"]
    cli.write(" " * 8 + API + saga.replace("make.json", "make.status * 0.010"))
    amended = cli("resume", paused["id"], "--amend", "saga.yaml", "--json", code=0)
    assert '"made": 2.000' in amended.stdout
    assert server.calls == ["POST /make"]


def test_an_undo_of_a_step_in_doubt_has_its_key_and_its_defaults(run, cli, server):
    server.on("PUT /make", 504)
    saga = """
        steps:
          - id: make
            http: {method: PUT, url: "${{ inputs.api }}/make"}
            retry: {attempts: 1}
            compensate:
              http:
                method: DELETE
                url: ${{ inputs.api }}/${{ steps.make.key }}
                query:
                  id: ${{ steps.make.json.id | default(0) }}
                  tags: ${{ ['ab', 'b'] | select('match', 'a') }}
        """
    run(saga, code=3)
    assert (
        server.calls[1] == f"DELETE /{server.requests[0].headers['Idempotency-Key']}?id=0&tags=ab"
    )
    cli.write(" " * 8 + API + re.sub(" *id: \\$.*\n", "", saga))
    assert "stuck" not in cli("plan", "saga.yaml", code=0).stdout


@pytest.mark.parametrize(
    ("said", "sent", "code"),
    [("", "p%2Fjobs%2F7", 4), (" | path", "p/jobs/7", 3), (" | urlencode", "p%2Fjobs%2F7", 3)],
)
@pytest.mark.slow
def test_a_404_is_no_undo_if_slashes_were_encoded_unasked(run, server, said, sent, code):
    server.default = 404
    result = run(
        """
        steps:
          - id: make
            shell: echo p/jobs/7
            compensate:
              http: {method: DELETE, url: "${{ inputs.api }}/v1/${{ steps.make.stdoutSAID }}"}
              ok: [404]
          - {id: check, assert: false}
        """.replace("SAID", said),
        code=code,
    )
    assert server.calls == [f"DELETE /v1/{sent}"]
    assert ("`steps.make.stdout | path`" in result.stdout) is (code == 4)


@pytest.mark.slow
def test_times_are_the_same_on_every_retry_resume_and_undo(run, cli, server):
    def late(handler):
        time.sleep(1.1)
        return 429

    server.on("PUT /make", late, 400, 200)
    paused = run(
        """
        vars:
          times: ${{ [run.started_at, step.started_at, vars.tomorrow] }}
          tomorrow: ${{ step.started_at | add_time('1d') | timestamp }}
        steps:
          - id: make
            http: {method: PUT, url: "${{ inputs.api }}/make", json: "${{ vars.times }}"}
            retry: {backoff: 1ms}
            if_exists: replace
            on_failure: pause
            compensate:
              http: {method: DELETE, url: "${{ inputs.api }}/make", json: "${{ vars.times }}"}
        """,
        env={"TZ": "Asia/Tokyo"},
        code=4,
    )
    cli("resume", paused.json["id"], code=0)
    cli("compensate", paused.json["id"], "--yes", env={"TZ": "America/Lima"}, code=0)
    first, *rest = [request.json for request in server.requests]
    assert rest == [first] * 3
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", first[0])
    assert abs(first[2] - 86400 - time.time()) < 600


ASSERTING = """
    inputs: {most: {type: number, default: 90.50}}
    vars: {used: "${{ steps.disk.json.used }}"}
    steps:
      - id: disk
        shell: |
          touch made; echo '{"used": 80.00}'
        compensate: {shell: rm -f made}
      - id: room
        description: The disk is too full
        assert: vars.used < inputs.most
      - {id: each, foreach: [1.5, 2], assert: item > 1}
      - {id: last, shell: "true", compensate: none}
    outputs: {used: "${{ vars.used }}"}
"""
WHY = "The disk is too full (assert: `steps.disk.json.used < inputs.most` is false"


def test_a_false_assert_says_what_it_saw_and_rolls_back(cli):
    result = cli.run(ASSERTING, "-i", "most=0.10", code=3)
    assert errors(result) == {
        "room": f"{WHY} (steps.disk.json.used is 80.00, inputs.most is 0.10))"
    }
    assert not (cli.folder / "made").exists()
    assert WHY in cli("history", result.json["id"], code=0).stdout


def test_an_assert_is_planned(cli):
    cli.write(ASSERTING)
    assert "steps.disk.json.used < inputs.most" in cli("plan", "saga.yaml", code=0).stdout
    assert "room" in cli("plan", "saga.yaml", "--format", "mermaid", code=0).stdout
    assert "room" in json.dumps(cli("plan", "saga.yaml", "--json", code=0).json)


@pytest.mark.slow
def test_asserts_and_decimals_show_everywhere(cli):
    drawn = Terminal(cli, "run", cli.write(ASSERTING)).finish(0)
    assert "room" in drawn
    assert "80.00" in drawn
    [run_id] = [run["id"] for run in cli("history", "--json", code=0).json]
    for options in ([], ["--json"]):
        assert "80.00" in cli("history", run_id, *options, code=0).stdout
    assert "90.50" in cli("history", run_id, "--json", code=0).stdout
    assert "80.00" in cli("logs", run_id, code=0).stdout
    assert cli("stats", "--json", code=0).json
    dashboard = Dashboard(cli)
    page = dashboard.html(f"/runs/{run_id}")
    assert [text for text in ("room", "80.00", "90.50") if text not in page] == []
    assert dashboard.listed() == [run_id]
    (cli.folder / "made").unlink()
    report = cli("drill", "saga.yaml", "--verify", "test -e made; echo $?", "-y", "--json", code=0)
    assert report.json["scenarios"]


def test_a_result_given_by_hand_keeps_its_digits(run, cli, server):
    server.on("POST /pay", 504)
    paused = run(
        """
        on_failure: pause
        steps:
          - {id: pay, http: {url: "${{ inputs.api }}/pay", json: {sum: 1.10}}}
          - {id: book, http: {url: "${{ inputs.api }}/book", json: "${{ steps.pay.json }}"}}
        """,
        code=4,
    )
    given = '{"sum":80.00,"id":12345678901234567890123}'
    cli("resolve", paused.json["id"], "pay", "--done", "--result", given, "--note", "seen", code=0)
    assert [request.body.decode() for request in server.requests] == ['{"sum":1.10}', given]
