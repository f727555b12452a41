"""Stands between sagactl and a test's PostgreSQL server, and breaks connections as told."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """`on_commit` is called for each COMMIT, and returns what to do to it, if anything."""

    LOSE_REPLY, LOSE_REQUEST = "lose the reply", "lose the request"

    def __init__(self, url, port):
        self._port, self._sockets = port, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{port}/", f":{self._listener.getsockname()[1]}/")
        self.on_commit = lambda: None
        self.edit_reply = lambda data: data
        self.faults = 0
        self._is_down = False
        _in_thread(self._accept)

    def go_down(self):
        self._is_down = True
        while self._sockets:
            _hang_up(self._sockets.pop())

    def come_back(self):
        self._is_down = False

    def stop(self):
        _hang_up(self._listener)
        self.go_down()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._is_down:
                    _hang_up(client)
                    continue
                server = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [client, server]
                is_doomed = threading.Event()
                _in_thread(self._pass_requests, client, server, is_doomed)
                _in_thread(self._pass_replies, client, server, is_doomed)

    def _pass_requests(self, client, server, is_doomed):
        with suppress(OSError):
            while data := client.recv(65536):
                fault = self.on_commit() if b"COMMIT\0" in data else None
                self.faults += fault is not None
                if fault == self.LOSE_REQUEST:
                    # The server hears nothing, and keeps the transaction open.
                    return _hang_up(client)
                if fault == self.LOSE_REPLY:
                    is_doomed.set()
                server.sendall(data)
        return None if is_doomed.is_set() else _hang_up(server)

    def _pass_replies(self, client, server, is_doomed):
        with suppress(OSError):
            while (data := server.recv(65536)) and not is_doomed.is_set():
                client.sendall(self.edit_reply(data))
        _hang_up(client)
        _hang_up(server)


def _in_thread(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
