"""PowerDNS, Alertmanager, etcd and sshd on loopback, and what each says that it holds."""

import base64
import getpass
import json
import os
import platform
import sqlite3
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from tests.support.cli import wait_until
from tests.support.daemons import free_port, start_server, stop_server
from tests.support.services import find_program


def send(port, method, path, body=None, headers=()):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body, dict(headers))
        reply = connection.getresponse()
        return reply.status, reply.read(), {"Content-Type": reply.getheader("Content-Type", "")}


class Daemon:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self, program, *arguments, **options):
        command = [find_program(program, "/usr/sbin"), *arguments]
        self._process = start_server(command, self.port, **options)

    def ask(self, method, path, body=None, headers=()):
        headers = {"Content-Type": "application/json", **dict(headers)}
        status, reply, _ = send(self.port, method, path, body and json.dumps(body), headers)
        assert status < 300, (status, reply)
        return json.loads(reply or "null")

    def stop(self):
        stop_server(self._process)


class PowerDns(Daemon):
    KEY = "the-dns-api-key"
    ZONES = "/api/v1/servers/localhost/zones"

    def __init__(self, folder):
        super().__init__()
        find_program("pdns_server", "/usr/sbin")
        schema = Path("/usr/share/pdns-backend-sqlite3/schema/schema.sqlite3.sql").read_text()
        with closing(sqlite3.connect(folder / "zones.db")) as db:
            db.executescript(f"PRAGMA journal_mode = WAL; {schema}")
        self.start(
            "pdns_server",
            "--no-config",
            "--socket-dir=.",
            "--launch=gsqlite3",
            "--gsqlite3-database=zones.db",
            f"--local-address=127.0.0.1:{free_port()}",
            "--security-poll-suffix=",
            "--api=yes",
            f"--api-key={self.KEY}",
            "--webserver-address=127.0.0.1",
            f"--webserver-port={self.port}",
            cwd=folder,
        )

    def ask(self, method, path, body=None):
        return super().ask(method, self.ZONES + path, body, {"X-API-Key": self.KEY})

    def add_zone(self, domain, **addresses):
        rrsets = [
            {"name": f"{host}.{domain}.", "type": "A", "ttl": 60, "records": [{"content": address}]}
            for host, address in addresses.items()
        ]
        self.ask("POST", "", {"name": f"{domain}.", "kind": "Native", "rrsets": rrsets})

    def addresses(self, domain):
        """By host. None if there is no such zone."""
        if not self.ask("GET", f"?zone={domain}."):
            return None
        return {
            rrset["name"].partition(".")[0]: rrset["records"][0]["content"]
            for rrset in self.ask("GET", f"/{domain}.")["rrsets"]
            if rrset["type"] == "A"
        }


class Alertmanager(Daemon):
    def __init__(self, folder):
        super().__init__()
        (folder / "config.yml").write_text("{route: {receiver: none}, receivers: [{name: none}]}")
        self.start(
            "prometheus-alertmanager",
            f"--config.file={folder}/config.yml",
            f"--storage.path={folder}",
            f"--web.listen-address=127.0.0.1:{self.port}",
            "--cluster.listen-address=",
        )

    def silences(self, customer):
        """The state of each. One that is deleted stays, as `expired`."""
        found = self.ask("GET", f"/api/v2/silences?filter=customer={customer}")
        return sorted(silence["status"]["state"] for silence in found)


class Etcd(Daemon):
    PASSWORD = "the-etcd-password"
    TOKEN_TTL_S = 2

    def __init__(self, folder):
        super().__init__()
        peer = f"http://127.0.0.1:{free_port()}"
        self.start(
            "etcd",
            f"--data-dir={folder}/data",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            f"--auth-token-ttl={self.TOKEN_TTL_S}",
            "--bcrypt-cost=4",
            env={"ETCD_UNSUPPORTED_ARCH": platform.machine().replace("aarch64", "arm64")},
        )
        wait_until(lambda: send(self.port, "GET", "/health")[0] == 200)
        self.ask("POST", "/v3/auth/user/add", {"name": "root", "password": self.PASSWORD})
        self.ask("POST", "/v3/auth/role/add", {"name": "root"})
        self.ask("POST", "/v3/auth/user/grant", {"user": "root", "role": "root"})
        self.ask("POST", "/v3/auth/enable")

    def _kv(self, verb, **fields):
        login = {"name": "root", "password": self.PASSWORD}
        token = self.ask("POST", "/v3/auth/authenticate", login)["token"]
        body = {name: base64.b64encode(text.encode()).decode() for name, text in fields.items()}
        return self.ask("POST", f"/v3/kv/{verb}", body, {"Authorization": token})

    def put(self, key, value):
        self._kv("put", key=key, value=value)

    def get(self, key):
        found = self._kv("range", key=key).get("kvs")
        return found and base64.b64decode(found[0]["value"]).decode()


class Sshd(Daemon):
    """Lets in only this user, with a key made for the test. `ssh -F` takes `client_config`."""

    def __init__(self, folder):
        super().__init__()
        self.client_config = folder / "client_config"
        for key in ("host", "user"):
            command = [find_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", ""]
            subprocess.run([*command, "-f", folder / key], check=True)
        (folder / "known_hosts").write_text(f"test {(folder / 'host.pub').read_text()}")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # Its service would make this at boot.
        (folder / "config").write_text(f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {folder}/host
            AuthorizedKeysFile {folder}/user.pub
            AllowUsers {getpass.getuser()}
            AuthenticationMethods publickey
            DisableForwarding yes
            SetEnv HOME={folder}
            StrictModes no
            PidFile none
        """)
        self.client_config.write_text(f"""
            HostName 127.0.0.1
            Port {self.port}
            HostKeyAlias test
            UserKnownHostsFile {folder}/known_hosts
            IdentityFile {folder}/user
            IdentityAgent none
            KexAlgorithms curve25519-sha256
            BatchMode yes
        """)
        self.start("sshd", "-D", "-f", folder / "config")
