import pytest

from tests.support.server import drop

PAYMENT = """
    inputs:
      api: {type: string}
    steps:
      - id: pay
        http:
          url: ${{ inputs.api }}/payments
          json: {amount: 5}
        idempotent: false
        settle: 0
        retry: {backoff: 1ms}
        probe:
          http:
            url: ${{ inputs.api }}/payment
          refused: [404]
          retry: {attempts: 1}
        compensate:
          http:
            method: POST
            url: ${{ inputs.api }}/refunds
    outputs:
      payment: ${{ steps.pay.json.id }}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "code", "outputs", "then"),
    [
        pytest.param((200, {"id": "p1"}), 0, {"payment": "p1"}, [], id="it-happened"),
        pytest.param(404, 0, {"payment": "p2"}, ["POST /payments"], id="it-did-not"),
        pytest.param(403, 3, {}, ["POST /refunds"], id="still-in-doubt"),
    ],
)
def test_probe_decides_what_follows_a_lost_reply(cli, server, answer, code, outputs, then):
    server.on("POST /payments", drop, (201, {"id": "p2"}))
    server.on("GET /payment", answer)
    assert cli.run(PAYMENT, "-i", f"api={server.url}", code=code).json["outputs"] == outputs
    assert server.calls == ["POST /payments", "GET /payment", *then]
