"""The travel agency. `participant.py` makes its calls safe to repeat and to reorder."""

import json
from sqlite3 import Connection

from participant import Reply, Request

DESKS = {
    "flights": "flight",
    "hotels": "hotel",
    "cars": "car",
    "transfers": "transfer",
    "policies": "insurance",
}
SCHEMA = """
CREATE TABLE bookings (
    number INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, forward_key TEXT, details TEXT
);
CREATE TABLE failed_cancellations (forward_key TEXT);
"""
# As many as trip.yaml tries in one go, so that the run gets stuck and a resume mends it.
FAILED_CANCELLATIONS = 3


def serve(db: Connection, request: Request) -> Reply:
    match request.method, request.path.split("/")[1:]:
        case "POST", [desk]:
            return book(db, DESKS[desk], request)
        case "DELETE", [desk, "by-key", key]:
            return cancel(db, DESKS[desk], key, request)
    return 404, {"error": "no such route"}


def book(db: Connection, kind: str, request: Request) -> Reply:
    if request.headers.get("Demo-Sold-Out") == kind:
        return 409, {"error": f"{kind} sold out"}
    row = [kind, request.forward_key, json.dumps(request.body)]
    number = db.execute("INSERT INTO bookings VALUES (NULL, ?, ?, ?)", row).lastrowid
    return 201, {**request.body, "id": f"{kind.upper()}-{number}"}


def cancel(db: Connection, kind: str, key: str, request: Request) -> Reply:
    """Goes by key, since a caller whose reply was lost has no id. Nothing to cancel is success."""
    if request.headers.get("Demo-Cancel-Fails") == kind and _fails_again(db, key):
        return 503, {"error": f"the {kind} desk is closed"}
    gone = db.execute("DELETE FROM bookings WHERE kind = ? AND forward_key = ?", [kind, key])
    return 200, {"cancelled": gone.rowcount}


def _fails_again(db: Connection, key: str) -> bool:
    db.execute("INSERT INTO failed_cancellations VALUES (?)", [key])
    tries = db.execute("SELECT 1 FROM failed_cancellations WHERE forward_key = ?", [key])
    return len(tries.fetchall()) <= FAILED_CANCELLATIONS


def state(db: Connection) -> list[str]:
    rows = db.execute("SELECT kind, number, details FROM bookings ORDER BY number")
    return [f"booking {kind.upper()}-{number} {details}" for kind, number, details in rows]
