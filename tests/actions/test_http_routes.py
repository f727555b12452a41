"""How a request reaches its service: proxies, trust and client certificates."""

import ssl

import pytest
import trustme

from sagactl.core.calls import Effect
from tests.support.attempts import send
from tests.support.server import Server


@pytest.fixture
def ca(tmp_path):
    ca = trustme.CA()
    ca.path = str(tmp_path / "ca.pem")
    ca.cert_pem.write_to_path(ca.path)
    return ca


@pytest.fixture
def serve(ca):
    servers = []

    def serve(name="127.0.0.1", wants_certificate=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ca.issue_cert(name).configure_cert(context)
        if wants_certificate:
            ca.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        servers.append(Server(context))
        return servers[-1]

    yield serve
    for server in servers:
        server.stop()


def test_a_proxy_variable_is_honoured_unless_no_proxy_names_the_host(server, monkeypatch):
    proxy = Server()
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    send(f"{server.url}/far")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    send(f"{server.url}/near")
    proxy.stop()
    assert proxy.calls == [f"POST {server.url}/far"]
    assert server.calls == ["POST /near"]


def test_a_tunnel_that_the_proxy_refuses_had_no_effect(server, serve, ca, monkeypatch):
    service = serve()
    monkeypatch.setenv("https_proxy", server.url)
    assert send(service.url, tls={"ca": ca.path}).effect is Effect.NONE
    assert service.requests == []


def test_the_systems_trust_store_is_honoured(cli, serve, ca):
    saga = f"steps: [{{id: a, http: {{url: '{serve().url}'}}}}]"
    assert cli.run(saga, env={"SSL_CERT_FILE": ca.path}).json["status"] == "completed"


def test_a_private_authority_is_trusted_from_anywhere_in_a_bundle(serve, ca):
    with open(ca.path, "wb") as bundle:
        bundle.write(trustme.CA().cert_pem.bytes() + b"# Ours\n" + ca.cert_pem.bytes())
    assert send(serve().url, tls={"ca": ca.path}).effect is Effect.APPLIED


def test_a_failed_handshake_never_reached_the_service(server, serve, ca):
    untrusted, misnamed = serve(), serve("other.test")
    outcomes = [
        send(untrusted.url),
        send(misnamed.url, tls={"ca": ca.path}),
        send(server.url.replace("http:", "https:"), timeout_s=3),
    ]
    assert [outcome.effect for outcome in outcomes] == [Effect.NONE] * 3
    assert "certificate" in outcomes[0].error
    assert untrusted.requests == misnamed.requests == []


def test_a_client_certificate_is_presented_from_one_file_or_two(cli, serve, ca):
    service, client = serve(wants_certificate=True), ca.issue_cert("client.test")
    client.cert_chain_pems[0].write_to_path(cli.folder / "cert.pem")
    client.private_key_pem.write_to_path(cli.folder / "key.pem")
    client.private_key_and_cert_chain_pem.write_to_path(cli.folder / "both.pem")
    saga = f"""
        steps:
          - id: two
            http: {{url: {service.url}/two, tls: {{ca: ca.pem, cert: cert.pem, key: key.pem}}}}
          - id: one
            http: {{url: {service.url}/one, tls: {{ca: ca.pem, cert: both.pem}}}}
    """
    cli.run(saga, code=0, cwd="/")
    assert service.calls == ["GET /two", "GET /one"]


def test_a_rejected_client_certificate_never_reached_the_service(serve, ca):
    service = serve(wants_certificate=True)

    def linger():
        """Keeps the connection open after a refusal, so that no reset overtakes the alert."""
        connection, address = super(ssl.SSLSocket, service.socket).accept()
        kept.append(connection.dup())
        return service.socket.context.wrap_socket(connection, server_side=True), address

    kept, service.get_request = [], linger
    outcome = send(service.url, tls={"ca": ca.path})
    for connection in kept:
        connection.close()
    assert outcome.effect is Effect.NONE, outcome.error
    assert service.requests == []


@pytest.mark.parametrize("option", ["ca", "cert"])
@pytest.mark.parametrize("content", [None, "not a certificate"])
def test_an_unusable_tls_file_is_an_error_before_anything_is_sent(serve, tmp_path, option, content):
    path = tmp_path / "bad.pem"
    if content:
        path.write_text(content)
    outcome = send(serve().url, tls={option: str(path)})
    assert (outcome.effect, outcome.retryable) == (Effect.NONE, False)
    assert "cannot set up TLS" in outcome.error
