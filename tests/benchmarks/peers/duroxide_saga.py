"""The five-step saga on Duroxide: `duroxide_saga.py FILE http|shell URL SAGAS CONCURRENCY`.

Prints the sagas a second, leaving out its own start-up.
"""

import os
import subprocess
import sys
import threading
import time

from duroxide import Client, Runtime, RuntimeOptions, SqliteProvider

file, kind, url, sagas, concurrency = sys.argv[1:]
if kind == "http":
    from pyreqwest.client import SyncClientBuilder

    client = SyncClientBuilder().error_for_status(True).build()

provider = SqliteProvider.open(f"sqlite:{file}?mode=rwc")
# By default it looks for work only every 100 ms. More dispatchers only contend for the database.
dispatchers = min(int(concurrency), 4)
options = RuntimeOptions(
    dispatcher_poll_interval_ms=1,
    orchestration_concurrency=dispatchers,
    worker_concurrency=dispatchers,
    log_level="error",
)
runtime = Runtime(provider, options)
places = threading.Semaphore(int(concurrency))


@runtime.register_activity("book")
def book(context, call):
    if kind == "shell":
        return subprocess.run(["bash", "-euo", "pipefail", "-c", "true"], check=True).returncode
    request = client.post(f"{url}/{call['step']}").header("Idempotency-Key", call["key"])
    return request.body_json({"traveller": call["traveller"]}).build().send().json()


@runtime.register_activity("cancel")
def cancel(context, call):
    client.delete(f"{url}/{call['step']}/{call['key']}").build().send()


@runtime.register_orchestration("trip")
def trip(context, traveller):
    booked = []
    try:
        for number in range(5):
            key = f"{context.instance_id}-{number}"
            call = {"step": f"s{number}", "key": key, "traveller": traveller}
            yield context.schedule_activity("book", call)
            booked.append(call)
    except Exception:
        for call in reversed(booked):
            yield context.schedule_activity("cancel", call)
        places.release()
        raise
    places.release()  # Sooner than its client, which polls with a growing pause, would notice.


runtime.start()
starter = Client(provider)
names = [f"{time.time_ns()}-{number}" for number in range(int(sagas))]
started = time.perf_counter()
for number, name in enumerate(names):
    places.acquire()
    starter.start_orchestration(name, "trip", f"t{number}")
for _ in range(int(concurrency)):
    places.acquire()
for name in names[-int(concurrency) :]:
    while starter.get_status(name).status == "Running":
        time.sleep(0.001)
seconds = time.perf_counter() - started
assert all(starter.get_status(name).status == "Completed" for name in names), "a saga failed"
print(int(sagas) / seconds, flush=True)
os._exit(0)  # Its orderly shutdown idles, which is not work to compare.
