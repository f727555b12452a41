def test_the_starter_saga_runs_as_it_is(cli):
    cli("init", code=0)
    run = cli("run", "saga.yaml", "--json", code=0).json
    assert cli.lines(run["outputs"]["file"]) == ["Hello, world!"]


def test_the_starter_saga_leaves_nothing_when_it_fails(cli):
    cli("init", code=0)
    run = cli("run", "saga.yaml", "-i", "fail=true", "--json", code=3)
    assert run.statuses == {"folder": "compensated", "greeting": "compensated", "check": "failed"}
    assert not list(cli.folder.glob("hello-*"))


def test_a_refused_request_undoes_the_earlier_ones_by_their_key(cli, server):
    server.on("POST /hotels", (409, {"error": "full"}))
    run = cli.run(
        f"""
        steps:
          - id: flight
            http:
              url: {server.url}/flights
              json: {{seats: 1}}
            compensate:
              http:
                method: delete
                url: {server.url}/flights/${{{{ step.key }}}}
          - id: hotel
            http: {{url: "{server.url}/hotels", method: post}}
        """,
        code=3,
    )
    key = server.requests[0].headers["Idempotency-Key"]
    assert server.calls == ["POST /flights", "POST /hotels", f"DELETE /flights/{key}"]
    assert run.json["error"] == 'hotel: HTTP 409 Conflict: {"error": "full"}'
