"""`defaults.auth` reaches every request to one origin, and no other."""

from base64 import b64encode

import pytest

from tests.support.server import Server

pytestmark = pytest.mark.slow
DEFAULTS = {"auth": {"username": "ada", "password": "${{ secrets.WORD }}"}}
ENV = {"WORD": "open-sesame"}
BASIC = f"Basic {b64encode(b'ada:open-sesame').decode()}"


@pytest.fixture
def other():
    server = Server()
    yield server
    server.stop()


def run(cli, code, *requests):
    steps = [{"id": f"s{n}", "http": http} for n, http in enumerate(requests)]
    return cli.run(
        str({"defaults": DEFAULTS, "steps": steps}).replace("None", "null"), code=code, env=ENV
    )


def logins(server):
    return [seen.headers.get("Authorization") for seen in server.requests]


def test_a_request_may_have_its_own_login_or_none(cli, server, other):
    run(
        cli,
        0,
        {"url": other.url, "auth": None},
        {"url": server.url},
        {"url": other.url, "auth": {"username": "b", "password": "c"}},
        {"url": other.url, "headers": {"authorization": "Bearer x"}},
    )
    assert logins(server) == [BASIC]
    assert logins(other) == [None, "Basic Yjpj", "Bearer x"]


def test_another_origin_is_refused_before_any_request(cli, server, other):
    done = run(cli, 2, {"url": server.url}, {"url": other.url})
    assert "write `auth: null`" in done.stderr
    assert not server.requests + other.requests


def test_an_origin_from_a_reply_is_refused_too(cli, server, other):
    server.default = (200, {"next": other.url})
    done = run(cli, 3, {"url": server.url}, {"url": "${{ steps.s0.json.next }}"})
    assert f"would go to {other.url}" in done.stderr
    assert not other.requests


@pytest.mark.parametrize(("own", "sent"), [("", BASIC), (", auth: null", None)])
def test_restore_logs_in_as_its_step_does(cli, server, own, sent):
    old, new = (200, {"max": 1}), (200, {"max": 2})
    server.on("GET /policy", old, new, new, old)
    saga = f"""\
defaults: {DEFAULTS}
steps:
  - id: policy
    http: {{method: PUT, url: "{server.url}/policy", json: {{max: 2}}{own}}}
    compensate: restore
  - {{id: fail, assert: 1 > 2}}
"""
    done = cli.run(saga, code=3, env=ENV)
    assert [seen.method for seen in server.requests] == ["GET", "PUT", "GET", "GET", "PUT", "GET"]
    assert set(logins(server)) == {sent}
    assert "open-sesame" not in done.output
