"""Serves the agency and the cloud over HTTP, with one SQLite transaction for each call."""

import json
import os
import socket
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

import agency
import cloud
import home
import participant

_FILE = "services.db"
# SQLite would keep the calls apart by itself, but its waiters sleep and poll.
_one_at_a_time = threading.Lock()


def seed(world: Path) -> None:
    with closing(sqlite3.connect(world / _FILE)) as db, db:
        db.executescript(f"BEGIN; {participant.SCHEMA} {agency.SCHEMA} {cloud.SCHEMA}")
        cloud.seed(db)


def state() -> list[str]:
    with closing(sqlite3.connect(home.WORLD / _FILE)) as db:
        return agency.state(db) + cloud.state(db)


class Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, listener: socket.socket) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def answer(self) -> None:
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        except ValueError:
            body = None
        if not isinstance(body, dict) or not self.path.startswith("/"):
            self.reply(400, {"error": "send a JSON object to a path"})
            return
        request = participant.Request(self.command, self.path, self.headers, body)
        service = agency.serve if self.path.split("/")[1] in agency.DESKS else cloud.serve
        with _one_at_a_time, closing(sqlite3.connect(home.WORLD / _FILE)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            status, answer = participant.handle(db, request, service)
        home.log(self.command, self.path, status)
        if self.path == "/billing/customers" and home.has_trouble("billing-crash"):
            os._exit(1)  # Committed, and never answered.
        self.reply(status, answer)

    do_GET = do_POST = do_PUT = do_DELETE = answer  # noqa: N815

    def reply(self, status: int, answer: object) -> None:
        body = json.dumps(answer).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
