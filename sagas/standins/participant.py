"""What any service must do to take part in a saga safely.

Calls arrive at least once and in any order. So, in the same transaction as its own work, a
participant keeps two tables:

- `replies`, so that a repeated call gets the first one's answer and does nothing more;
- `barriers`, so that a slow call which arrives after its own compensation is turned away.
"""

import hashlib
import json
import sqlite3
from collections.abc import Callable
from email.message import Message
from typing import Any, NamedTuple

SCHEMA = """
CREATE TABLE replies (key TEXT PRIMARY KEY, fingerprint TEXT, reply TEXT);
CREATE TABLE barriers (forward_key TEXT PRIMARY KEY);
"""


class Request(NamedTuple):
    method: str
    path: str
    headers: Message
    body: dict[str, Any]

    @property
    def key(self) -> str:
        return self.headers.get("Idempotency-Key", "")

    @property
    def forward_key(self) -> str:
        """The same for a step's action and for its compensation."""
        return self.headers.get("Saga-Forward-Key", self.key)

    @property
    def is_compensation(self) -> bool:
        return self.headers.get("Saga-Direction") == "compensation"


Reply = tuple[int, dict[str, Any]]
Service = Callable[[sqlite3.Connection, Request], Reply]


def handle(db: sqlite3.Connection, request: Request, service: Service) -> Reply:
    """The caller holds a write transaction, so two copies of a call cannot both pass the checks."""
    if request.method == "GET":
        return service(db, request)
    if not request.key:
        return 400, {"error": "send an Idempotency-Key"}

    if request.is_compensation:
        db.execute("INSERT OR IGNORE INTO barriers VALUES (?)", [request.forward_key])
    elif db.execute(
        "SELECT 1 FROM barriers WHERE forward_key = ?", [request.forward_key]
    ).fetchone():
        return 410, {"error": "this step has already been compensated"}

    call = json.dumps([request.method, request.path, request.body], sort_keys=True)
    fingerprint = hashlib.sha256(call.encode()).hexdigest()
    seen = db.execute("SELECT fingerprint, reply FROM replies WHERE key = ?", [request.key])
    if first := seen.fetchone():
        if first[0] != fingerprint:
            return 422, {"error": "this Idempotency-Key was used for another request"}
        status, body = json.loads(first[1])
        return status, body

    reply = service(db, request)
    # A failure did nothing, so its retry deserves a fresh try.
    if reply[0] < 300:
        row = [request.key, fingerprint, json.dumps(reply)]
        db.execute("INSERT INTO replies VALUES (?, ?, ?)", row)
    return reply
