"""However a service dawdles, an attempt ends on time, hangs up, and knows whether it was sent."""

import asyncio
import socket
import time
from contextlib import suppress
from queue import SimpleQueue

import pytest

from sagactl.core.outcomes import Effect
from tests.support.attempts import send
from tests.support.cli import wait_until

HEADERS = b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", HEADERS], ids=["head", "body"])
def test_a_trickled_reply_is_cut_off_at_the_timeout(server, start):
    def trickle(handler):
        handler.wfile.write(start)
        for _ in range(1200):
            handler.wfile.write(b"x")
            time.sleep(0.05)

    server.default = trickle
    began = time.monotonic()
    outcome = send(server.url, timeout_s=0.6)
    assert time.monotonic() - began < 15
    assert (outcome.effect, outcome.retryable) == (Effect.IN_DOUBT, True)
    assert outcome.error == "timed out after 0.6s"


@pytest.mark.slow
@pytest.mark.parametrize("start", [b"", HEADERS], ids=["silent", "stalled"])
def test_an_attempt_that_times_out_is_in_doubt_and_leaves_no_connection_open(server, start):
    hung_up = []

    def stall(handler):
        handler.wfile.write(start)
        with suppress(OSError):
            handler.rfile.read()
        hung_up.append(True)

    server.default = stall
    assert send(server.url, timeout_s=1.5).effect is Effect.IN_DOUBT
    wait_until(lambda: hung_up, timeout=10)


@pytest.mark.slow
def test_a_handshake_that_is_never_answered_had_no_effect():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        outcome = send(f"https://127.0.0.1:{silent.getsockname()[1]}", timeout_s=5)
    assert (outcome.effect, outcome.retryable) == (Effect.NONE, True)
    assert "could not connect" in outcome.error


@pytest.mark.parametrize(("first", "then"), [(b"", HEADERS), (HEADERS, b"x")], ids=["head", "body"])
def test_an_attempt_can_be_cancelled_just_as_more_of_the_reply_arrives(server, first, then):
    """The client picks between the two at random, hence the rounds."""
    handlers = SimpleQueue()
    server.default = handlers.put

    async def cancel(attempt):
        handler = await asyncio.to_thread(handlers.get, timeout=30)
        handler.wfile.write(first)
        await asyncio.sleep(0.01)
        handler.wfile.write(then)
        time.sleep(0.01)  # The loop learns of the data and the cancellation at once.
        attempt.cancel()

    for _ in range(12):
        with pytest.raises(asyncio.CancelledError):
            send(server.url, meanwhile=cancel, timeout_s=10)
