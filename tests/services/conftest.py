import uuid

import pytest

from tests.services.faults import Gateway
from tests.services.servers import (
    Alertmanager,
    Caddy,
    Etcd,
    PowerDns,
    RabbitMq,
    Redis,
    Sshd,
    WebDav,
)


def _shared(name, kind):
    @pytest.fixture(scope="session", name=name)
    def fixture(tmp_path_factory):
        server = kind(tmp_path_factory.mktemp(name))
        yield server
        server.stop()

    return fixture


pdns = _shared("pdns", PowerDns)
alertmanager = _shared("alertmanager", Alertmanager)
etcd = _shared("etcd", Etcd)
sshd = _shared("sshd", Sshd)
rabbitmq = _shared("rabbitmq", RabbitMq)
redis = _shared("redis", Redis)
webdav = _shared("webdav", WebDav)
caddy = _shared("caddy", Caddy)


@pytest.fixture
def name():
    """Tests share the servers, so each has a name of its own for what it makes there."""
    return f"n{uuid.uuid4().hex[:12]}"


@pytest.fixture
def gateway(cli, pdns, alertmanager, etcd):
    """Gives `cli` the three servers' addresses and credentials, all behind one gateway."""
    gateway = Gateway({"pdns": pdns.port, "alertmanager": alertmanager.port, "etcd": etcd.port})
    cli.env |= {f"{name.upper()}_URL": url for name, url in gateway.urls.items()}
    cli.env |= {"PDNS_API_KEY": pdns.KEY, "ETCD_USER": "root", "ETCD_PASSWORD": etcd.PASSWORD}
    yield gateway
    gateway.stop()
