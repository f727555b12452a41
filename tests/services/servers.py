"""Real servers on loopback, and what each says that it holds."""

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
from tests.support.daemons import free_port, listens_at, start_server, stop_server
from tests.support.services import find_program


def send(port, method, path, body=None, headers=()):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body, dict(headers))
        reply = connection.getresponse()
        kept = {"Content-Type": reply.getheader("Content-Type", "")}
        if etag := reply.getheader("ETag"):
            kept["ETag"] = etag
        return reply.status, reply.read(), kept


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

    def insist_on_loopback(self, *others):
        found = {address for each in (self._process, *others) for address in listens_at(each.pid)}
        if not found or any(host not in ("127.0.0.1", "[::1]") for host, _ in found):
            self.stop()
            raise AssertionError(f"it listens at {found}")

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
        self.ask("POST", "", {"name": f"{domain}.", "kind": "Native"})
        for host, address in addresses.items():
            self.add_address(domain, host, address)

    def add_address(self, domain, host, address):
        rrset = {"name": f"{host}.{domain}.", "type": "A", "changetype": "REPLACE", "ttl": 60}
        self.ask("PATCH", f"/{domain}.", {"rrsets": [rrset | {"records": [{"content": address}]}]})

    def records(self, domain):
        """All that it says of each host's address."""
        rrsets = self.ask("GET", f"/{domain}.")["rrsets"]
        return {rrset["name"].partition(".")[0]: rrset for rrset in rrsets if rrset["type"] == "A"}

    def addresses(self, domain):
        """By host. None if there is no such zone."""
        if not self.ask("GET", f"?zone={domain}."):
            return None
        return {host: a["records"][0]["content"] for host, a in self.records(domain).items()}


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
        return found and base64.b64decode(found[0].get("value", "")).decode()


class Sshd(Daemon):
    """Lets in only this user, with a key made for the test. `ssh -F` takes `client_config`."""

    def __init__(self, folder):
        super().__init__()
        self.client_config = folder / "client_config"
        for key in ("host", "user"):
            command = [find_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", ""]
            subprocess.run([*command, "-f", folder / key], check=True)
        (folder / "known_hosts").write_text(f"test {(folder / 'host.pub').read_text()}")
        (folder / "config").write_text(f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {folder}/host
            {self.admit(folder)}
            AuthenticationMethods publickey
            DisableForwarding yes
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

    def admit(self, folder):
        """Prepares for logins, and returns the settings that say whose."""
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # Its service would make this at boot.
        return f"""
            AuthorizedKeysFile {folder}/user.pub
            AllowUsers {getpass.getuser()}
            SetEnv HOME={folder}
        """


class RabbitMq(Daemon):
    """`port` is that of the management API."""

    PASSWORD = "the-queue-password"

    def __init__(self, folder):
        super().__init__()
        # The one on PATH is Debian's wrapper, which changes to another user and folder.
        program = find_program("/usr/lib/rabbitmq/bin/rabbitmq-server")
        mapper, nodes = free_port(), free_port()
        (folder / "plugins").write_text("[rabbitmq_management].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.only = 127.0.0.1:{free_port()}\n"
            f"management.tcp.ip = 127.0.0.1\nmanagement.tcp.port = {self.port}\n"
            f"default_user = saga\ndefault_pass = {self.PASSWORD}\n"
        )
        # Erlang would start an epmd that outlives it. And a node that gets its name only later
        # first tries out its port on every interface.
        flags = (
            "-start_epmd false -sname rabbit@localhost -kernel inet_dist_use_interface {127,0,0,1}"
            f" inet_dist_listen_min {nodes} inet_dist_listen_max {nodes} +S 1 +stbt u"
        )
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(mapper),
            "RUNNING_UNDER_SYSTEMD": "true",  # So that the script becomes the server.
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": flags,
            "RABBITMQ_CONF_ENV_FILE": f"{folder}/none",
            "RABBITMQ_CONFIG_FILE": f"{folder}/rabbitmq.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": f"{folder}/none.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{folder}/plugins",
            "RABBITMQ_MNESIA_BASE": f"{folder}/data",
            "RABBITMQ_LOG_BASE": f"{folder}/log",
        }
        self._epmd = start_server([find_program("epmd")], mapper, env=env)
        try:
            self.start(program, env=env, cwd=folder)
        except BaseException:
            stop_server(self._epmd)
            raise
        self.insist_on_loopback(self._epmd)
        login = base64.b64encode(f"saga:{self.PASSWORD}".encode()).decode()
        self.headers = {"Authorization": f"Basic {login}"}
        wait_until(lambda: send(self.port, "GET", "/api/whoami", None, self.headers)[0] == 200)

    def ask(self, method, path, body=None):
        return super().ask(method, f"/api{path}", body, self.headers)

    def stop(self):
        self._process.kill()  # An orderly stop takes seconds.
        super().stop()
        stop_server(self._epmd)


class Redis(Daemon):
    def __init__(self, folder):
        super().__init__()
        self.start("redis-server", "--bind", "127.0.0.1", "--port", self.port, cwd=folder)
        self.insist_on_loopback()

    def ask(self, *words):
        command = [find_program("redis-cli"), "-e", "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.check_output([*command, *words], text=True).split()


class WebDav(Daemon):
    """nginx, which serves and stores the files in `root`."""

    def __init__(self, folder):
        super().__init__()
        self.root = folder / "files"
        self.root.mkdir()
        (folder / "nginx.conf").write_text(f"""
            daemon off; user {getpass.getuser()}; pid nginx.pid;
            events {{}}
            http {{
              access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
              uwsgi_temp_path .; scgi_temp_path .;
              types {{ text/plain txt; application/json json; application/octet-stream bin; }}
              server {{ listen 127.0.0.1:{self.port}; root {self.root}; dav_methods PUT DELETE; }}
            }}
        """)
        self.start("nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr")
        self.insist_on_loopback()


class Caddy(Daemon):
    """Only its admin API, which reads and changes its configuration as JSON. It serves no site."""

    def __init__(self, folder):
        super().__init__()
        config = {"admin": {"listen": f"127.0.0.1:{self.port}"}, "logging": {"logs": {}}}
        (folder / "caddy.json").write_text(json.dumps(config))
        self.start("caddy", "run", "--config", folder / "caddy.json", env={"HOME": str(folder)})
        self.insist_on_loopback()
