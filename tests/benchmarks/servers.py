"""The servers that the benchmarks need, each on loopback and stopped afterwards."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import trustme

from tests.support.cli import wait_until
from tests.support.daemons import free_port, serving
from tests.support.services import Postgres

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("SAGACTL_PEERS", HERE / ".peers"))
PEER_PYTHON = PEERS / "venv/bin/python"

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {{ worker_connections 4096; }}
http {{
  access_log off; keepalive_requests 1000000; default_type application/json;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
  scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port}; listen 127.0.0.1:{tls_port} ssl;
    ssl_certificate server.pem; ssl_certificate_key server.pem;
    location / {{ return 201 '{{"id": "1"}}'; }}
    location /full/s4 {{ return 409 '{{"error": "full"}}'; }}
    location /large/ {{ error_page 418 =200 /large.json; return 418; }}
    location = /large.json {{ root .; }}
    location /files/ {{ root .; dav_methods PUT; client_max_body_size 0; }}
  }}
  server {{ listen 127.0.0.1:{down_port}; access_log down.log; return 503; }}
}}
"""


@contextmanager
def nginx(folder):
    port, tls_port, down_port = free_port(), free_port(), free_port()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    rows = [{"id": number, "name": f"row {number:012}"} for number in range(24_000)]
    (folder / "large.json").write_text(json.dumps(rows))
    (folder / "files").mkdir()
    config = folder / "nginx.conf"
    config.write_text(NGINX.format(port=port, tls_port=tls_port, down_port=down_port))
    with serving(["nginx", "-p", folder, "-e", "stderr", "-c", config], port):
        yield SimpleNamespace(
            url=f"http://127.0.0.1:{port}",
            tls_url=f"https://127.0.0.1:{tls_port}",
            down_url=f"http://127.0.0.1:{down_port}",
            down_log=folder / "down.log",
            files=folder / "files",
            ca=folder / "ca.pem",
        )


@contextmanager
def slow_server():
    port = free_port()
    with serving([sys.executable, HERE / "slow_server.py", port], port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def postgres():
    # Here and not in the system's temporary folder, so that its syncs cost what SQLite's do.
    server = Postgres(beside=HERE)
    try:
        yield server
    finally:
        server.stop()


@contextmanager
def restate(folder):
    """Yields the ingress URL of a Restate server that has the saga's service registered."""
    ingress, admin, fabric, service = (free_port() for _ in range(4))
    binary = next(PEERS.glob("node_modules/@restatedev/restate-server-*/bin/restate-server"))
    env = os.environ | {
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_BIND_PORT": str(fabric),
        "RESTATE_INGRESS__BIND_PORT": str(ingress),
        "RESTATE_ADMIN__BIND_PORT": str(admin),
        "RESTATE_LOG_FILTER": "error",
    }
    server = [binary, "--bind-ip", "127.0.0.1", "--advertised-host", "127.0.0.1"]
    granian = [PEERS / "venv/bin/granian", "--interface", "asgi", "--http", "2", "--port", service]
    with (
        serving([*server, "--listen-mode", "tcp"], admin, env=env, cwd=folder),
        serving([*granian, "--host", "127.0.0.1", "restate_saga:app"], service, cwd=HERE / "peers"),
    ):
        deployment = {"uri": f"http://127.0.0.1:{service}"}
        url = f"http://127.0.0.1:{admin}/deployments"
        wait_until(lambda: httpx.post(url, json=deployment, trust_env=False).is_success)
        yield f"http://127.0.0.1:{ingress}"


def peer_command(name, *arguments):
    return list(map(str, [PEER_PYTHON, HERE / f"peers/{name}_saga.py", *arguments]))


def peer(name, *arguments):
    """Runs a peer's program, and returns the rate that it prints."""
    return float(subprocess.check_output(peer_command(name, *arguments), text=True).split()[-1])
