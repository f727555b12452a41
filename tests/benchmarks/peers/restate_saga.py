"""The five-step saga as a Restate service, and its client: `restate_saga.py INGRESS URL SAGAS N`.

The client prints the sagas a second.
"""

import asyncio
import os
import sys
import time

import restate
from pyreqwest.client import ClientBuilder

client = ClientBuilder().error_for_status(True).build()
service = restate.Service("trip")


async def book(url, key, traveller):
    request = client.post(url).header("Idempotency-Key", key).body_json({"traveller": traveller})
    return await (await request.build().send()).json()


async def cancel(url):
    await client.delete(url).build().send()


@service.handler()
async def run(context: restate.Context, trip: dict) -> None:
    booked = []
    try:
        for number in range(5):
            url, key = f"{trip['url']}/s{number}", f"{context.request().id}-{number}"
            await context.run_typed(url, book, url=url, key=key, traveller=trip["traveller"])
            booked.append(f"{url}/{key}")
    except restate.TerminalError:
        for url in reversed(booked):
            await context.run_typed(url, cancel, url=url)
        raise


app = restate.app(services=[service])


async def main(ingress, url, sagas, concurrency):
    numbers = iter(range(int(sagas)))

    async def work():
        for number in numbers:
            trip = {"url": url, "traveller": f"t{number}"}
            await client.post(f"{ingress}/trip/run").body_json(trip).build().send()

    started = time.perf_counter()
    await asyncio.gather(*(work() for _ in range(int(concurrency))))
    print(int(sagas) / (time.perf_counter() - started), flush=True)
    os._exit(0)  # pyreqwest's thread can abort an interpreter that is shutting down.


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
