"""The five-step saga on DBOS: `dbos_saga.py DATABASE_URL http|shell URL SAGAS CONCURRENCY`.

Prints the sagas a second, leaving out its own start-up.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS

database, kind, url, sagas, concurrency = sys.argv[1:]
DBOS(config={"name": "trip", "system_database_url": database, "log_level": "ERROR"})
if kind == "http":
    from pyreqwest.client import SyncClientBuilder

    client = SyncClientBuilder().error_for_status(True).build()


@DBOS.step(retries_allowed=True)
def book(step, traveller):
    if kind == "shell":
        return subprocess.run(["bash", "-euo", "pipefail", "-c", "true"], check=True).returncode
    request = client.post(f"{url}/{step}").header("Idempotency-Key", f"{DBOS.workflow_id}-{step}")
    return request.body_json({"traveller": traveller}).build().send().json()


@DBOS.step(retries_allowed=True)
def cancel(step):
    client.delete(f"{url}/{step}/{DBOS.workflow_id}-{step}").build().send()


@DBOS.workflow()
def trip(traveller):
    booked = []
    try:
        for number in range(5):
            book(f"s{number}", traveller)
            booked.append(f"s{number}")
    except Exception:
        for step in reversed(booked):
            cancel(step)
        raise


DBOS.launch()
started = time.perf_counter()
with ThreadPoolExecutor(int(concurrency)) as pool:
    list(pool.map(trip, (f"t{number}" for number in range(int(sagas)))))
print(int(sagas) / (time.perf_counter() - started), flush=True)
os._exit(0)  # Its orderly shutdown idles for a second, which is not work to compare.
