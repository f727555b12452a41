"""An sshd on loopback. Every host name leads to it, through its `client_config`."""

import shutil
import socket
import threading
from contextlib import suppress

import pytest

from tests.services.servers import Sshd


class Host(Sshd):
    def __init__(self, home):
        super().__init__(home)
        # Where scripts start.
        self.home = home

    def records(self):
        return sorted(self.home.glob(".sagactl-ssh/*"))

    def lines(self, name):
        path = self.home / name
        return path.read_text().splitlines() if path.exists() else []

    def config_with(self, *lines):
        """Another client's file. In one of those, the first value of a setting wins."""
        path = self.home / f"client_config_{len(list(self.home.glob('client_config*')))}"
        path.write_text("\n".join([*lines, self.client_config.read_text()]))
        return path

    def offer_only(self, programs):
        """Restarts it so that its PATH has only these, each a name and the program behind it."""
        (self.home / "bin").mkdir()
        for name, program in programs.items():
            (self.home / "bin" / name).symlink_to(shutil.which(program))
        self.restart_with(f"SetEnv PATH={self.home}/bin HOME={self.home}")

    def restart_with(self, line):
        config = self.home / "config"
        config.write_text(f"{line}\n{config.read_text()}")
        self.stop()
        self.start("sshd", "-D", "-f", config)


class Cable:
    """Passes connections on to a port, until it is pulled."""

    def __init__(self, port):
        self._to, self._sockets = port, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.is_plugged = True
        self.connections = 0
        self.ended_streams = []
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                if not self.is_plugged:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._to))
                self._sockets += [near, far]
                self.connections += 1
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
        self.ended_streams.append(source)

    def pull(self):
        self.is_plugged = False
        while self._sockets:
            with self._sockets.pop() as end, suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.pull()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


@pytest.fixture
def sshd(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("sshd"))
    yield host
    host.stop()


@pytest.fixture
def cable(sshd):
    cable = Cable(sshd.port)
    cable.config = sshd.config_with(f"Port {cable.port}")
    yield cable
    cable.close()
