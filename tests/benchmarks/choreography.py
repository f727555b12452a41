"""Trips through three participants, with a real broker between them."""

import asyncio
import json
import random
import socket
import sqlite3
import statistics
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress

from tests.benchmarks.workloads import http_step
from tests.choreography.stream import Stream, cloud_event
from tests.support.cli import SAGACTL, wait_until
from tests.support.daemons import stop_server
from tests.support.services import Nats

EVENTS = ["TripRequested", "FlightReserved", "HotelReserved"]
TRIPS, SAMPLES = 3000, 200


def participants(bench, api):
    """Each makes one request, and all but the last then publish."""
    for name, heard, sent in zip(
        ["flight", "hotel", "car"], EVENTS, [*EVENTS[1:], None], strict=True
    ):
        publish = {"event": sent, "data": {"traveller": "${{ inputs.traveller }}"}}
        steps = [http_step(name), *([{"id": "announce", "publish": publish}] if sent else [])]
        trigger = {"start": heard, "compensate": "Cancelled", "failed": "Cancelled"}
        yield bench.saga(steps, api, name=name, trigger=trigger)


@contextmanager
def broker(bench):
    nats = Nats(bench.fresh(""))
    try:
        yield nats
    finally:
        nats.stop()


@contextmanager
def listening(bench, nats, api, journal, count):
    command = [SAGACTL, "listen", *participants(bench, api), "--quiet", "--concurrency", "64"]
    with ExitStack() as stack:
        for _ in range(count):
            process = subprocess.Popen([*command, "--broker", nats.url, "--journal", journal])
            stack.callback(stop_server, process)
        yield


def trips_a_second(bench, nginx, listeners):
    """The requests wait in the stream, and the listeners' start-up counts."""

    def is_done():
        time.sleep(0.25)
        with closing(sqlite3.connect(journal)) as db:
            sql = "SELECT count(*), max(updated_at) FROM runs WHERE status = 'completed'"
            completed, last_at = db.execute(sql).fetchone()
        return completed == 3 * trips and last_at

    journal, trips = bench.fresh(".db"), bench.sized(TRIPS)
    bench.sagactl("run", bench.saga([{"id": "a", "sleep": 0}]), journal=journal)
    bench.sagactl("prune", "--older-than", "0s", journal=journal)
    with broker(bench) as nats:
        requests = (
            cloud_event(EVENTS[0], f"trip{n}", {"traveller": f"t{n}"}) for n in range(trips)
        )
        Stream(nats.url).send_raw(*((EVENTS[0], event) for event in requests))
        started_at = time.time()
        with listening(bench, nats, nginx.url, journal, listeners):
            return trips / (wait_until(is_done, 600) - started_at)


def delays_ms(bench):
    """From just before an event is published until the request that it causes has arrived."""

    async def sample(jetstream):
        arrivals, delays = asyncio.Queue(), []

        async def answer(reader, writer):
            with closing(writer), suppress(asyncio.IncompleteReadError):
                while await reader.readuntil(b"}"):
                    arrivals.put_nowait(time.perf_counter())
                    writer.write(b"HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")

        async with await asyncio.start_server(answer, sock=service):
            for number in range(SAMPLES + 1):
                event = json.dumps(cloud_event(EVENTS[-1], f"trip{number}")).encode()
                sent_at = time.perf_counter()
                await jetstream.publish(f"sagactl.events.{EVENTS[-1]}", event)
                delays.append(1000 * (await asyncio.wait_for(arrivals.get(), 60) - sent_at))
                await asyncio.sleep(random.uniform(0.02, 0.08))
        return delays[1:]  # The first request loads the HTTP library.

    with broker(bench) as nats, socket.create_server(("127.0.0.1", 0)) as service:
        stream, api = Stream(nats.url), f"http://127.0.0.1:{service.getsockname()[1]}"
        with listening(bench, nats, api, bench.fresh(".db"), 1):
            wait_until(lambda: len(stream.consumers()) == 6)
            return stream.do(sample)


def measure(bench, nginx, show):
    one, two = (trips_a_second(bench, nginx, listeners) for listeners in (1, 2))
    show("Trips through three participants", f"{one:.0f} a second; {two:.0f} with two listeners")
    cuts = statistics.quantiles(delays_ms(bench), n=20)
    show("From event to action, when idle", f"p50 {cuts[9]:.1f} ms, p95 {cuts[18]:.1f} ms")
