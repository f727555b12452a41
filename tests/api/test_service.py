"""The manual's web service, under uvicorn, through kills and an outage of its database."""

import re
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.cli import ROOT, Cli, wait_until
from tests.support.services import Postgres, free_port

pytestmark = pytest.mark.slow

CHECKOUT = """
inputs: {order: {type: string}, amount: {type: number}}
defaults: {idempotent: true}
steps:
  - id: charge
    http: {url: 'API/charge', json: {order: '${{ inputs.order }}'}}
    compensate: {http: {url: 'API/refund', json: {order: '${{ inputs.order }}'}}}
  - {id: ship, http: {url: 'API/ship', json: {order: '${{ inputs.order }}'}}, compensate: none}
"""


class Shop:
    def __init__(self, cli, server):
        page = (ROOT / "docs/reference/api.md").read_text()
        examples = re.findall(r"```python\n(.*?)```", page, re.S)
        cli.write(next(text for text in examples if "Starlette" in text), "service.py")
        cli.write(CHECKOUT.replace("API", server.url), "checkout.yaml")
        self.cli, self._server, self._port = cli, server, free_port()
        self._client = httpx.Client(base_url=f"http://127.0.0.1:{self._port}", trust_env=False)
        self.may_ship = threading.Event()
        self.may_ship.set()
        server.on("POST /ship", self._ship)

    def _ship(self, handler):
        self.may_ship.wait(60)
        return 400 if handler.seen.json["order"] == "nowhere" else 200

    def start(self):
        command = [sys.executable, "-m", "uvicorn", "service:app", "--host", "127.0.0.1"]
        command += ["--port", str(self._port), "--log-level", "warning"]
        command += ["--timeout-graceful-shutdown", "1"]
        self.process = subprocess.Popen(command, cwd=self.cli.folder, env=self.cli.env)
        wait_until(self.is_healthy)

    def is_healthy(self):
        try:
            return self._client.get("/health", timeout=5).status_code == 200
        except httpx.TransportError:
            return False

    def order(self, name, amount=20):
        body = {"order": name, "amount": amount}
        return self._client.put(f"/orders/{name}", json=body, timeout=90)

    def keys(self, path):
        """For each order, the idempotency key of every request that the provider got."""
        found = defaultdict(list)
        for seen in self._server.requests.copy():
            if seen.path == path:
                found[seen.json["order"]].append(seen.headers["Idempotency-Key"])
        return found

    def completed(self):
        runs = self.cli("history", "--json", "--limit", 0, "--status", "completed", code=0).json
        return sorted(run["key"] for run in runs)

    def assert_each_once(self, orders):
        assert self.completed() == sorted(orders)
        for path in ("/charge", "/ship"):
            keys = self.keys(path)
            assert [len(set(keys[order])) for order in orders] == [1] * len(orders)


@pytest.fixture
def database():
    server = Postgres()
    yield server
    server.stop()


@pytest.fixture
def shop(request, tmp_path, server):
    url = (
        request.getfixturevalue("database").new_database() if request.param == "postgres" else None
    )
    shop = Shop(Cli(tmp_path, url), server)
    shop.start()
    yield shop
    shop.may_ship.set()
    shop.process.kill()
    shop.process.wait()


@pytest.fixture
def threads():
    with ThreadPoolExecutor(40) as pool:
        yield pool


@pytest.mark.parametrize("shop", ["sqlite", "postgres"], indirect=True)
def test_repeated_requests_and_a_kill_lose_and_double_nothing(shop, threads):
    first = [f"a{n}" for n in range(12)]
    replies = list(threads.map(shop.order, sorted(first * 3), [20, 20.0, 20] * 12))
    assert {reply.status_code for reply in replies} == {200}
    assert len({reply.json()["run"] for reply in replies}) == len(first)
    assert {len(keys) for keys in shop.keys("/charge").values()} == {1}
    assert [shop.order("a0", amount).status_code for amount in (21, "much")] == [409, 422]
    refused = shop.order("nowhere")
    assert (refused.status_code, refused.json()["failed"]) == (402, "ship")

    shop.may_ship.clear()
    second = [f"b{n}" for n in range(8)]
    cut_off = [threads.submit(shop.order, name) for name in second]
    wait_until(lambda: set(second) <= shop.keys("/ship").keys())
    shop.process.kill()
    shop.process.wait()
    assert all(isinstance(reply.exception(), httpx.TransportError) for reply in cut_off)
    shop.may_ship.set()
    shop.start()
    # Half of the customers try again, and the worker alone finishes the other orders.
    assert {reply.status_code for reply in threads.map(shop.order, second[:4])} == {200}
    wait_until(lambda: len(shop.completed()) == len(first + second))
    shop.assert_each_once(first + second)
    assert list(shop.keys("/refund")) == ["nowhere"]


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_it_answers_throughout_an_outage_and_can_be_stopped_in_one(database, shop, threads):
    def stays_healthy():
        for _ in range(25):
            assert shop.is_healthy()
            time.sleep(0.1)

    before, during = [f"a{n}" for n in range(6)], [f"b{n}" for n in range(6)]
    shop.may_ship.clear()
    replies = [threads.submit(shop.order, name) for name in before]
    wait_until(lambda: len(shop.keys("/ship")) == len(before))
    database.crash()
    shop.may_ship.set()
    replies += [threads.submit(shop.order, name) for name in before + during * 2]
    stays_healthy()
    assert not any(reply.done() for reply in replies)
    database.start()
    assert {reply.result().status_code for reply in replies} == {200}
    shop.assert_each_once(before + during)
    assert {len(keys) for keys in shop.keys("/charge").values()} == {1}

    database.crash()
    threads.submit(shop.order, "late")
    stays_healthy()
    shop.process.terminate()
    assert shop.process.wait(15) in (0, -signal.SIGTERM)
    assert "late" not in shop.keys("/charge")
