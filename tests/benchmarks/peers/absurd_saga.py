"""The five-step saga on Absurd: `absurd_saga.py DATABASE_URL http|shell URL SAGAS CONCURRENCY`.

Prints the sagas a second, leaving out its own start-up. The database needs the schema and a queue.
"""

import asyncio
import os
import subprocess
import sys
import time
from functools import partial

from absurd_sdk import AsyncAbsurd

CONNECTIONS = 8  # A client has one connection, and its tasks take turns on it.

database, kind, url, sagas, concurrency = sys.argv[1:]
if kind == "http":
    from pyreqwest.client import ClientBuilder

    client = ClientBuilder().error_for_status(True).build()
completed = []


async def book(step, key, traveller):
    if kind == "shell":
        return subprocess.run(["bash", "-euo", "pipefail", "-c", "true"], check=True).returncode
    request = client.post(f"{url}/{step}").header("Idempotency-Key", key)
    return await (await request.body_json({"traveller": traveller}).build().send()).json()


async def cancel(step, key):
    await client.delete(f"{url}/{step}/{key}").build().send()


async def trip(traveller, context):
    booked = []
    try:
        for number in range(5):
            step, key = f"s{number}", f"{context.task_id}-{number}"
            await context.step(step, partial(book, step, key, traveller))
            booked.append((step, key))
    except Exception:
        for step, key in reversed(booked):
            await context.step(f"cancel-{step}", partial(cancel, step, key))
        raise
    completed.append(traveller)


async def main():
    apps = [AsyncAbsurd(database) for _ in range(min(CONNECTIONS, int(concurrency)))]
    for app in apps:
        app.register_task("trip")(trip)
        await app.list_queues()  # To connect.
    numbers = iter(range(int(sagas)))

    async def work(app):
        # It claims a task as soon as it has added one, which spares it a worker's polling.
        for number in numbers:
            await app.spawn("trip", f"t{number}")
            await app.work_batch()

    started = time.perf_counter()
    await asyncio.gather(*(work(apps[n % len(apps)]) for n in range(int(concurrency))))
    if len(completed) < int(sagas):  # A claim can miss a task while another claim has it locked.
        await apps[0].work_batch(batch_size=int(sagas))
    assert len(completed) == int(sagas), "a saga failed"
    print(int(sagas) / (time.perf_counter() - started), flush=True)
    os._exit(0)  # pyreqwest's thread can abort an interpreter that is shutting down.


asyncio.run(main())
