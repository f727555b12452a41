"""A real HTTP server on loopback that answers as it is told and remembers what it was asked."""

import json
import threading
from dataclasses import dataclass
from http.client import HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    method: str
    path: str
    headers: HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def drop(handler):
    """An answer: hang up after reading the request."""
    handler.close_connection = True


class Server(ThreadingHTTPServer):
    """An answer is a status, `(status, body)`, `(status, body, headers)`, or a function.

    A function gets the handler, with the request as `handler.seen`. It returns one of the others,
    or None if it has dealt with the connection itself.
    """

    request_queue_size = 256

    def __init__(self, tls_context=None, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.default = (200, {"id": "1"})
        self._answers = {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def on(self, route, *answers):
        """Sets the answers to a route such as "POST /flights". The last one repeats."""
        self._answers[route] = list(answers)

    @property
    def calls(self):
        return [f"{seen.method} {seen.path}" for seen in self.requests]

    def next_answer(self, seen):
        answers = self._answers.get(f"{seen.method} {seen.path.partition('?')[0]}", [self.default])
        return answers.pop(0) if len(answers) > 1 else answers[0]

    def handle_error(self, request, client_address):
        """A client that hangs up is what several tests are about."""

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.seen = Seen(self.command, self.path, self.headers, body)
        self.server.requests.append(self.seen)
        answer = self.server.next_answer(self.seen)
        if callable(answer):
            answer = answer(self)
        if answer is not None:
            self.reply(*([answer] if isinstance(answer, int) else answer))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer  # noqa: N815

    def reply(self, status, body=b"", headers=()):
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
