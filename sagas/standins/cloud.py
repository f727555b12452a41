"""Every HTTP service of the runbooks, played by one store of JSON documents.

POST /things makes /things/ID, and DELETE /things/by-key/KEY removes what that key made.
GET, PUT and DELETE work on any path.
"""

import json
from sqlite3 import Connection
from typing import Any

from home import has_trouble
from participant import Reply, Request

SCHEMA = "CREATE TABLE documents (path TEXT PRIMARY KEY, body TEXT, forward_key TEXT);"


def seed(db: Connection) -> None:
    for environment in ("staging", "production"):
        blue = f"shop-{environment}"
        _put(db, f"/deployments/{blue}", {"service": "shop", "version": "1.0"})
        _put(db, f"/routes/shop/{environment}", {"targets": [{"id": blue, "weight": 100}]})
    for person in ("ada", "grace"):
        roles = {"chat": "member", "code": "maintainer", "wiki": "editor"}
        _put(db, f"/people/{person}", {"roles": roles})
        _put(db, f"/sso/{person}", {"enabled": True})
        for app, role in roles.items():
            _put(db, f"/apps/{app}/members/{person}", {"role": role})


def serve(db: Connection, request: Request) -> Reply:
    path = request.path
    match request.method, path.split("/")[1:]:
        case _, ["apps", app, *_] if has_trouble(f"{app}-down"):
            return 503, {"error": f"{app} is down"}
        case "PUT", ["routes", *_] if request.is_compensation and has_trouble("weights-stuck"):
            return 503, {"error": "the load balancer is not taking changes"}
        case "GET", ["deployments", _, "health"]:
            return 200, {"healthy": _get(db, path.removesuffix("/health")) is not None}
        case "GET", ["deployments", _, "metrics"]:
            return 200, {"error_rate": 0.2 if has_trouble("green-errors") else 0.001}
        case "GET", _:
            document = _get(db, path)
            return (404, {"error": f"there is no {path}"}) if document is None else (200, document)
        case "POST", _:
            new_id = request.key[-8:]
            _put(db, f"{path}/{new_id}", request.body, request.forward_key)
            return 201, {"id": new_id}
        case "PUT", _:
            _put(db, path, request.body)
            return 200, {}
        case "DELETE", [*collection, "by-key", key]:
            made = "DELETE FROM documents WHERE forward_key = ? AND instr(path, ?) = 1"
            return 200, {"deleted": db.execute(made, [key, f"/{'/'.join(collection)}/"]).rowcount}
        case _:
            gone = db.execute("DELETE FROM documents WHERE path = ?", [path])
            return 200, {"deleted": gone.rowcount}


def _get(db: Connection, path: str) -> Any:
    row = db.execute("SELECT body FROM documents WHERE path = ?", [path]).fetchone()
    return row and json.loads(row[0])


def _put(db: Connection, path: str, body: dict[str, Any], forward_key: str | None = None) -> None:
    kept = json.dumps({name: body[name] for name in body if name != "password"}, sort_keys=True)
    db.execute("REPLACE INTO documents VALUES (?, ?, ?)", [path, kept, forward_key])


def state(db: Connection) -> list[str]:
    rows = db.execute("SELECT path, body FROM documents ORDER BY path")
    return [f"{path} {body}" for path, body in rows]
