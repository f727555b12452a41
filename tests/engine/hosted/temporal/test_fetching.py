import pytest

from tests.engine.hosted.temporal.test_secrets import everything_in
from tests.secrets.fetching.test_in_runs import CREATE, Service, saga

pytestmark = pytest.mark.slow


def test_a_worker_fetches_again_after_a_401_and_no_token_reaches_the_history(
    cli, fleet, worker, server
):
    service = Service(server)
    rest = """
        - {id: expire, http: {url: "${{ inputs.api }}/expire", method: POST}}
        - id: fail
          shell: echo "bad $YOU $TOKEN" | tee got; exit 1
          env: {YOU: "${{ steps.create.json.you }}"}
    """
    result = cli.run(saga(CREATE, rest), "-i", service.api, code=3)
    assert cli.lines("got") == ["bad QZJXKV1WQZJ QZJXKV1WQZJ"]
    assert server.calls[-3:] == ["DELETE /things/7", "POST /login", "DELETE /things/7"]
    history = everything_in(fleet.history(result.json["id"]))
    for text in (history, result.output, worker.said):
        assert "bad ***" in text
        assert "QZJXKV" not in text
