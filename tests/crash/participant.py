"""A service that honours idempotency keys and has a barrier, and writes down its effects."""

import random
import threading
import time
from collections import defaultdict


class Participant:
    """Each effect is a line in the same ledger that the saga's scripts append to."""

    def __init__(self, server, ledger):
        self._ledger = ledger
        self._lock = threading.Lock()
        self._applied = set()
        # For each forward key, whether its compensation has arrived.
        self._undone = defaultdict(threading.Event)
        server.on("POST /do", self._do)
        server.on("POST /late", self._do_too_late)
        server.on("POST /undo", self._undo)

    def _do(self, handler):
        key = handler.headers["Idempotency-Key"]
        _dawdle()
        with self._lock:
            if self._undone[key].is_set():
                return 409
            if key not in self._applied:
                self._applied.add(key)
                self._write("do", handler)
        _dawdle()
        return 201

    def _do_too_late(self, handler):
        with self._lock:
            overtaken = self._undone[handler.headers["Idempotency-Key"]]
        overtaken.wait(600)
        return self._do(handler)

    def _undo(self, handler):
        key = handler.headers["Saga-Forward-Key"]
        _dawdle()
        with self._lock:
            if key in self._applied and not self._undone[key].is_set():
                self._write("undo", handler)
            self._undone[key].set()
        _dawdle()
        return 204

    def _write(self, verb, handler):
        with self._ledger.open("a") as file:
            file.write(f"{verb} {handler.headers['Saga-Step']}\n")


def _dawdle():
    """Leaves room for a kill on either side of the effect."""
    time.sleep(random.uniform(0, 0.005))
