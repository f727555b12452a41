"""How a request reaches its service: proxies, trust and client certificates."""

import socket
import ssl
import subprocess
from datetime import datetime
from select import select
from threading import Thread

import pytest
import trustme

from sagactl.core.outcomes import Effect
from tests.support.attempts import send
from tests.support.curl import curl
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


@pytest.mark.parametrize("fault", ["missing", "foreign", "expired"])
def test_a_rejected_client_certificate_never_reached_the_service(serve, ca, tmp_path, fault):
    """This alone is known by the text of an error, so the test fails if that changes."""
    service, tls = serve(wants_certificate=True), {"ca": ca.path}
    if fault != "missing":
        issuer, year = (ca, 2020) if fault == "expired" else (trustme.CA(), 2999)
        client = issuer.issue_cert("client.test", not_after=datetime(year, 1, 1))
        tls["cert"] = str(tmp_path / "client.pem")
        client.private_key_and_cert_chain_pem.write_to_path(tls["cert"])

    def linger():
        """Keeps the connection open after a refusal, so that no reset overtakes the alert."""
        connection, address = super(ssl.SSLSocket, service.socket).accept()
        kept.append(connection.dup())
        return service.socket.context.wrap_socket(connection, server_side=True), address

    kept, service.get_request = [], linger
    outcome = send(service.url, tls=tls)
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


@pytest.mark.parametrize(
    ("variables", "is_proxied"),
    [
        ({"http_proxy": "PROXY", "no_proxy": "*"}, False),
        ({"http_proxy": "PROXY", "NO_PROXY": "", "no_proxy": "127.0.0.1"}, False),
        ({"http_proxy": "PROXY", "NO_PROXY": "127.0.0.1", "no_proxy": "other.test"}, True),
        ({"http_proxy": "PROXY", "no_proxy": "other.test, 127.0.0.0/8"}, False),
        ({"http_proxy": "PROXY", "HTTP_PROXY": ""}, True),
        ({"http_proxy": "http://ada:a^b@ADDRESS"}, True),
        ({"http_proxy": "http://ada:p%40ss@ADDRESS"}, True),
        ({"http_proxy": "ADDRESS"}, True),
        ({"ALL_PROXY": "PROXY"}, True),
        ({"https_proxy": "PROXY"}, False),
    ],
    ids=str,
)
def test_a_request_takes_the_route_that_curl_takes(server, monkeypatch, variables, is_proxied):
    proxy = Server()
    for name, value in variables.items():
        address = proxy.url.removeprefix("http://")
        monkeypatch.setenv(name, value.replace("PROXY", proxy.url).replace("ADDRESS", address))
    curl(server.url)
    send(server.url)
    proxy.stop()
    curls, ours = (proxy if is_proxied else server).requests
    assert ours.headers["Proxy-Authorization"] == curls.headers["Proxy-Authorization"]


@pytest.mark.parametrize(
    "proxy", ["odd://ada:hunter2@ADDRESS", "http://ada:hunter2@127.0.0.1:port"]
)
def test_a_proxy_variable_that_makes_no_sense_is_not_bypassed_or_quoted(server, monkeypatch, proxy):
    monkeypatch.setenv("http_proxy", proxy.replace("ADDRESS", server.url.removeprefix("http://")))
    outcome = send(server.url)
    assert (outcome.effect, server.requests) == (Effect.NONE, [])
    assert outcome.error.endswith("the proxy variable does not hold the URL of a proxy")


def test_a_tunnels_reply_is_not_taken_for_the_services(serve, ca, monkeypatch):
    service = serve()
    service.default = (409, "full")

    def tunnel(listener):
        client = listener.accept()[0]
        with client, socket.create_connection(service.server_address) as far:
            client.recv(4096)
            client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            while (near := select([client, far], [], [])[0][0]) and (data := near.recv(4096)):
                (far if near is client else client).sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=tunnel, args=[listener], daemon=True).start()
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{listener.getsockname()[1]}")
        assert send(service.url, tls={"ca": ca.path}).error == "HTTP 409 Conflict: full"


def test_plain_http_needs_no_certificates_on_the_machine(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "missing"))
    curl(server.url)
    assert send(server.url).effect is Effect.APPLIED


def test_a_private_authority_replaces_the_systems(serve, ca, tmp_path, monkeypatch):
    service, other = serve(), tmp_path / "elsewhere" / "other.pem"
    other.parent.mkdir()
    trustme.CA().cert_pem.write_to_path(other)
    openssl("rehash .", tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(other))
    for name, value in {"SSL_CERT_FILE": ca.path, "SSL_CERT_DIR": str(tmp_path)}.items():
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert send(service.url).effect is Effect.APPLIED
            assert send(service.url, tls={"ca": str(other)}).effect is Effect.NONE


def openssl(arguments, folder):
    subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True)


def test_certificates_made_with_openssls_defaults_are_accepted(tmp_path):
    """The server's is its own authority, and the client's is of version 1."""
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    name = "-subj /CN=server -addext subjectAltName=IP:127.0.0.1"
    openssl(f"req -x509 {new_key} {name} -keyout server.key -out server.pem", tmp_path)
    openssl(f"req {new_key} -subj /CN=client -keyout client.key -out client.csr", tmp_path)
    authority = "-CA server.pem -CAkey server.key -set_serial 1"
    openssl(f"x509 -req -in client.csr {authority} -out client.pem", tmp_path)
    ca, cert, key = (str(tmp_path / file) for file in ("server.pem", "client.pem", "client.key"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(ca, tmp_path / "server.key")
    context.load_verify_locations(ca)
    context.verify_mode = ssl.CERT_REQUIRED
    service = Server(context)
    body = curl(service.url, "--cacert", ca, "--cert", cert, "--key", key)
    outcome = send(service.url, tls={"ca": ca, "cert": cert, "key": key})
    openssl("pkey -in client.key -aes128 -passout pass:word -out locked.key", tmp_path)
    locked = send(service.url, tls={"ca": ca, "cert": cert, "key": str(tmp_path / "locked.key")})
    service.stop()
    assert outcome.result["text"] == body.decode()
    assert (locked.effect, locked.retryable) == (Effect.NONE, False)
    assert "cannot set up TLS" in locked.error
