"""Requests that follow one another on one connection."""

import asyncio

import pytest

from sagactl.actions.http.replies import NoReplyError
from sagactl.actions.http.transport import Transport, WireRequest
from sagactl.core.rendered import Tls
from tests.support.server import drop


def using_transport(work):
    async def main():
        transport = Transport(Tls(), 10)
        try:
            return await work(transport.send)
        finally:
            transport.close()

    return asyncio.run(main())


@pytest.mark.parametrize("method", ["GET", "POST", "DELETE"])
@pytest.mark.parametrize("is_gone", [False, True], ids=["up", "gone"])
def test_a_request_lost_on_a_reused_connection_is_in_doubt_and_not_resent(server, method, is_gone):
    """libcurl would send it again, or report only that it could not connect to do so."""

    def crash(handler):
        if is_gone:
            server.stop()
        drop(handler)

    async def work(send):
        request = WireRequest(method, server.url, {}, b"", 30)
        await send(request)
        with pytest.raises(NoReplyError):
            await send(request)

    server.on(f"{method} /", 200, crash, 200)
    using_transport(work)
    assert len(server.requests) == 2


def test_a_request_keeps_nothing_of_the_one_before(server, monkeypatch):
    def head(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n")

    async def work(send):
        await send(WireRequest("POST", server.url, {"x-token": "t"}, b"first", 30))
        steps = [("GET", b""), ("HEAD", b""), ("DELETE", b"x"), ("HEAD", b""), ("POST", b"")]
        return [await send(WireRequest(method, server.url, {}, body, 30)) for method, body in steps]

    monkeypatch.setattr(server.RequestHandlerClass, "do_HEAD", head, raising=False)
    server.default = (200, "ok", {"Set-Cookie": "a=1"})
    assert [reply.body for reply in using_transport(work)] == [b"ok", b"", b"ok", b"", b"ok"]
    later = server.requests[1:]
    assert [(s.method, s.body) for s in later] == [("GET", b""), ("DELETE", b"x"), ("POST", b"")]
    assert not any(name in seen.headers for seen in later for name in ("X-Token", "Cookie"))


@pytest.mark.slow
def test_an_idle_connection_is_closed_and_the_next_request_opens_another(server):
    hung_up = []

    def wait_for_the_end(handler):
        handler.reply(200)
        hung_up.append(handler.rfile.read() == b"")

    async def work(send):
        request = WireRequest("GET", server.url, {}, b"", 30)
        await send(request)
        async with asyncio.timeout(30):
            while not hung_up:
                await asyncio.sleep(0.05)
        return await send(request)

    server.on("GET /", wait_for_the_end, 201)
    assert using_transport(work).status == 201
