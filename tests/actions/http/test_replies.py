"""Replies that are odd but readable, and what is put on the wire."""

import gzip
import json
import zlib

import pytest

from sagactl.actions.results import TOO_LONG
from sagactl.core.outcomes import Effect
from tests.support.attempts import send
from tests.support.curl import curl


@pytest.mark.parametrize(
    ("lines", "name", "value"),
    [
        (b"X-Note: one\r\n\t two\r\n", "x-note", "one two"),
        (b"X-Note : one\r\n", "x-note", "one"),
        (b"X-Note: one\nX-Note: two\n", "x-note", "one, two"),
        (b"".join(b"X-%d: %d\r\n" % (n, n) for n in range(120)), "x-119", "119"),
        ("Location: /Zürich\r\n".encode(), "location", "/Zürich"),
        ("Location: /Zürich\r\n".encode("latin-1"), "location", "/Zürich"),
        (b"Content-Encoding: UTF-8\r\nX-Note:\r\n", "x-note", ""),
    ],
    ids=["folded", "spaced", "bare LF", "many", "UTF-8", "Latin-1", "no real encoding"],
)
@pytest.mark.parametrize("interim", [b"", b"HTTP/1.1 103 Early Hints\r\nX-Note: no\r\n\r\n"])
def test_odd_headers_that_curl_reads_are_read_the_first_time(server, interim, lines, name, value):
    def answer(handler):
        handler.wfile.write(b"%sHTTP/1.1 201\r\n%sContent-Length: 2\r\n\r\nok" % (interim, lines))

    server.default = answer
    assert curl(server.url) == b"ok"
    result = send(server.url).result
    assert (result["status"], result["text"], result["headers"][name]) == (201, "ok", value)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("encoding", "declared"),
    [
        ("utf-8-sig", ""),
        ("utf-8-sig", "; charset=utf-8"),
        ("utf-16", ""),
        ("utf-16-le", "; charset=utf-16"),
        ("utf-16-be", '; charset="UTF-16"'),
        ("utf-32-be", "; charset=utf-32"),
        ("latin-1", "; charset=ISO-8859-1"),
        ("utf-8", "; charset=unheard-of"),
        ("utf-8", "; charset=hex"),
    ],
)
def test_json_is_read_in_any_charset(server, encoding, declared):
    body = '{"city": "Zürich"}'.encode(encoding)
    server.default = (200, body, {"Content-Type": f"application/json{declared}"})
    result = send(server.url).result
    assert json.loads(result["text"]) == {"city": "Zürich"}
    assert "incomplete" not in result


@pytest.mark.parametrize("body", [b"caf\xe9", b"caf\x89PNG\0\xff"], ids=["Latin-1", "binary"])
def test_a_body_that_is_not_text_is_kept_only_to_be_looked_at(server, body):
    server.default = (200, body)
    outcome = send(server.url)
    assert outcome.effect is Effect.APPLIED
    assert outcome.result["text"].startswith("caf\ufffd")
    assert outcome.result["incomplete"] == {"text": "the body is not valid UTF-8"}


def test_a_body_that_is_not_text_is_never_sent_on(cli, server):
    server.on("GET /a", (200, b"caf\xe9"))
    saga = """
        steps:
          - {id: a, http: {url: URL/a}}
          - {id: b, http: {url: URL/b, body: "${{ steps.a.text }}"}}
    """
    assert "not valid UTF-8" in cli.run(saga.replace("URL", server.url), code=3).json["error"]
    assert server.calls == ["GET /a"]
    assert "caf" in cli("logs", "last", "a", code=0).output


@pytest.mark.parametrize("asked", [{}, {"Accept-Encoding": "gzip, deflate, br"}], ids=str)
def test_a_compressed_body_is_unpacked_up_to_the_limit(server, asked):
    def result(body, encoding="gzip"):
        server.default = (200, body, {"Content-Encoding": encoding})
        return send(server.url, headers=asked).result

    assert result(gzip.compress(b"ok"))["text"] == "ok"
    assert result(zlib.compress(b"ok"), "deflate")["text"] == "ok"
    assert result(gzip.compress(b"x" * 2**23))["incomplete"] == {"text": TOO_LONG}


@pytest.mark.parametrize(
    ("payload", "options"),
    [
        ({"form": {"a": "é &", "b": ["1", "2"]}}, "--data a=%C3%A9+%26&b=1&b=2"),
        ({"json": {"a": "é"}}, '--data {"a":"é"} --header Content-Type:application/json'),
        ({"body": "text"}, "--data text --header Content-Type:"),
    ],
    ids=["form", "json", "text"],
)
def test_a_body_and_a_login_are_sent_as_curl_sends_them(server, payload, options):
    url = server.url.replace("//", "//ada:p%C3%A4ss@")
    curl(url, *options.split())
    send(url, payload=payload)
    curls, ours = (
        (seen.body, seen.headers["Content-Type"], seen.headers["Authorization"])
        for seen in server.requests
    )
    assert ours == curls


def test_a_large_body_with_zeros_and_an_empty_header_are_sent_as_they_are(server):
    send(server.url, "PUT", {"X-Empty": ""}, payload={"body": "a\0" * 2**20})
    (seen,) = server.requests
    assert (seen.body, seen.headers["X-Empty"]) == (b"a\0" * 2**20, "")
    assert "Expect" not in seen.headers
