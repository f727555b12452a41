import hashlib
import json

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("worker")]


def saga(server):
    return f"""
        steps:
          - {{id: list, http: {{url: "{server.url}/1", paginate: {{}}}}}}
          - {{id: get, http: {{url: "{server.url}/${{{{ steps.list.items[1] }}}}", save_to: copy}}}}
          - {{id: put, http: {{url: "{server.url}/up", body_file: "${{{{ steps.get.path }}}}"}}}}
        outputs: {{sha256: "${{{{ steps.put.sha256 }}}}"}}
    """


def test_a_file_larger_than_any_payload_is_found_saved_and_sent(cli, server):
    data = bytes(range(256)) * 2**14
    server.on("GET /1", (200, ["a"], {"Link": "<2>; rel=next"}))
    server.on("GET /2", (200, ["b"]))
    server.on("GET /b", (200, data))
    outputs = cli.run(saga(server), code=0).json["outputs"]
    assert outputs == {"sha256": hashlib.sha256(data).hexdigest()}
    assert server.requests[-1].body == data


def test_a_list_too_long_for_the_history_is_refused_and_not_cut_short(cli, server):
    server.on("GET /1", (200, json.dumps(["a" * 1000] * 300)))
    assert "256 KiB" in cli.run(saga(server), code=3).json["error"]
