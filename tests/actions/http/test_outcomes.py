"""What each end of an HTTP attempt means."""

import socket
import struct
import time
from email.utils import formatdate

import pytest

from sagactl.actions.results import KEPT_CHARS
from sagactl.core.calls import Role
from sagactl.core.outcomes import Effect
from tests.support.attempts import send
from tests.support.server import drop


def verdict(outcome):
    return outcome.effect, outcome.retryable


@pytest.mark.parametrize(
    ("statuses", "options", "effect", "retryable"),
    [
        ([200, 201, 204], {}, Effect.APPLIED, False),
        ([302, 404, 500], {"ok": {302, 404, 500}}, Effect.APPLIED, False),
        ([408, 425, 429], {}, Effect.NONE, True),
        ([400, 401, 404, 409, 422], {}, Effect.NONE, False),
        ([202, 429, 503], {"refused": {202, 429, 503}}, Effect.NONE, False),
        ([500, 502, 503, 504], {}, Effect.IN_DOUBT, True),
        ([409], {"in_doubt": True}, Effect.IN_DOUBT, True),
        ([301, 302, 303, 304, 307, 308], {}, Effect.IN_DOUBT, False),
    ],
)
def test_a_status_says_whether_it_happened_and_whether_to_retry(
    server, statuses, options, effect, retryable
):
    for status in statuses:
        server.default = status
        assert verdict(send(server.url, **options)) == (effect, retryable), status
    assert len(server.requests) == len(statuses)


def test_a_refused_connection_had_no_effect_and_is_retried():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        outcome = send(f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert verdict(outcome) == (Effect.NONE, True)
    assert "could not connect" in outcome.error
    assert outcome.error.endswith(": Connection refused")


def test_a_proxy_that_is_down_is_named_as_the_cause(server, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{deaf.getsockname()[1]}")
        outcome = send(server.url)
    assert (*verdict(outcome), server.requests) == (Effect.NONE, True, [])
    assert outcome.error.endswith("Connection refused (by way of the proxy)")


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(handler.connection.detach())
    drop(handler)


def raw(data):
    def answer(handler):
        handler.wfile.write(data)
        drop(handler)

    return answer


@pytest.mark.parametrize("method", ["GET", "POST", "DELETE"])
def test_a_connection_lost_after_sending_is_in_doubt_and_not_silently_resent(server, method):
    answers = [drop, reset, raw(b"not HTTP\r\n\r\n"), raw(b"HTTP/1.1 201 Created\r\nX-Ha")]
    for server.default in answers:
        assert verdict(send(server.url, method)) == (Effect.IN_DOUBT, True)
    assert len(server.requests) == len(answers)


def endless(handler):
    handler.wfile.write(b"HTTP/1.1 201 Created\r\n\r\n")
    while True:
        handler.wfile.write(b"x" * 2**16)


@pytest.mark.parametrize(
    "answer",
    [
        raw(b"HTTP/1.1 201 Created\r\nContent-Length: 99\r\n\r\n{"),
        raw(b"HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"),
        (201, b"not gzip", {"Content-Encoding": "gzip"}),
        endless,
    ],
    ids=["short", "bad chunk", "bad gzip", "endless"],
)
def test_a_success_with_an_unusable_body_took_effect(server, answer):
    server.default = answer
    outcome = send(server.url)
    assert outcome.effect is Effect.APPLIED, outcome.error
    assert "text" in outcome.result["incomplete"]
    assert len(outcome.result["text"]) <= KEPT_CHARS


def test_a_success_with_odd_bytes_in_its_headers_and_body_took_effect(server):
    server.default = (201, b"\xff\xfe{", {"X-Name": "caf\xe9", "Content-Type": "a/b; charset=zz"})
    assert send(server.url).effect is Effect.APPLIED


@pytest.mark.parametrize(
    ("header", "least_s", "most_s"),
    [
        ("7", 7, 7),
        ("1.5", 1.5, 1.5),
        (lambda: formatdate(time.time() + 600, usegmt=True), 500, 600),
        ("Wed, 21 Oct 2015 07:28:00 GMT", 0, 0),
        ("9" * 400, 3600, 1e9),
        ("Fri, 31 Dec 9999 23:59:59 GMT", 3600, 1e12),
        *((junk, 0, 0) for junk in ["-5", "soon", "nan", "inf", "", "1 Jan 99999999999 0:0 GMT"]),
    ],
)
def test_retry_after_is_read_in_any_form(server, header, least_s, most_s):
    server.default = (429, b"", {"Retry-After": header() if callable(header) else header})
    outcome = send(server.url)
    assert verdict(outcome) == (Effect.NONE, True)
    assert least_s <= (outcome.retry_after_s or 0) <= most_s


def test_a_query_adds_to_the_one_in_the_url(server):
    send(f"{server.url}/p?a=1&b=x%2Fy", "GET", query={"a": "2", "c": ["d e", "&"]})
    assert server.calls == ["GET /p?a=1&b=x%2Fy&a=2&c=d+e&c=%26"]


@pytest.mark.parametrize(
    "request_",
    [
        {"url": "ftp://127.0.0.1/x"},
        {"url": "/no/host"},
        {"headers": {"X-A": "a\r\nX-B: b"}},
        {"headers": {"Bad Name": "a"}},
        {"method": "NOT A METHOD"},
        {"payload": {"json": float("nan")}},
    ],
    ids=str,
)
def test_a_request_that_cannot_be_built_had_no_effect_and_is_not_retried(server, request_):
    assert verdict(send(**{"url": server.url} | request_)) == (Effect.NONE, False)
    assert server.requests == []


def test_a_token_is_sent_without_its_trailing_newline(server):
    send(server.url, headers={"Authorization": "Bearer hunter2\n"})
    assert server.requests[0].headers["Authorization"] == "Bearer hunter2"


def test_a_password_in_a_url_is_sent_as_basic_authentication(server):
    send(server.url.replace("//", "//ada:p%40ss@"))
    assert server.requests[0].headers["Authorization"] == "Basic YWRhOnBAc3M="


@pytest.mark.parametrize(
    "request_",
    [
        {"url": "http://ada:hunter2@HOST/"},
        {"url": "http://ada:hunter2/x@HOST/"},
        {"url": "http://ada:hunter2#x@HOST/"},
        {"url": "http://ada:hunter2@HOST/\n"},
        {"url": "http://ada:hunter2@127.0.0.1:99999/"},
        {"url": "http://HOST/?token=hunter2"},
        {"url": "http://HOST/", "headers": {"Authorization": "hunter2\nx"}},
        {"url": "http://HOST/", "headers": {"Authorization": "hunter2\xe9"}},
    ],
    ids=str,
)
def test_an_error_does_not_quote_credentials(server, request_):
    server.default = drop
    url = request_["url"].replace("HOST", server.url.removeprefix("http://"))
    assert "hunter2" not in send(**request_ | {"url": url}).error


def test_the_advice_on_a_404_does_not_quote_part_of_a_secret_url(server):
    server.default, url = 404, f"{server.url}/hooks/hunter2"
    outcome = send(url, "DELETE", secrets={"HOOK": url}, role=Role.COMPENSATION)
    assert "ok: [404]" in outcome.error
    assert "hunter2" not in outcome.error
