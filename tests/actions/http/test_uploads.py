import hashlib
import os
import random
import socket
import threading
from contextlib import contextmanager
from email import policy
from email.parser import BytesParser

import pytest

from sagactl.core.outcomes import Effect
from tests.support.attempts import send


@contextmanager
def listener(talk):
    """A server that reads each request's head, and leaves the rest to `talk(head, stream)`."""

    def serve():
        while True:
            try:
                connection, _ = server.accept()
            except OSError:
                return
            with connection, connection.makefile("rwb", buffering=0) as stream:
                talk(b"".join(iter(stream.readline, b"\r\n")).decode().lower(), stream)

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        server.shutdown(socket.SHUT_RDWR)
        thread.join()


def answer(stream, status):
    stream.write(b"HTTP/1.1 %d X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % status)


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return {"body_file": str(path)}


@pytest.mark.parametrize("size", [0, 1, 2**18, 2**18 + 1, 2**21 + 7])
def test_a_file_arrives_byte_for_byte(server, tmp_path, size):
    data = random.Random(size).randbytes(size)
    (tmp_path / "f").write_bytes(data)
    result = send(server.url, payload={"body_file": str(tmp_path / "f")}).result
    [seen] = server.requests
    assert (seen.method, seen.body) == ("POST", data)
    assert seen.headers.get_all("Content-Length") == [str(size)]
    assert seen.headers["Content-Type"] == "application/octet-stream"
    assert (result["size"], result["sha256"]) == (size, hashlib.sha256(data).hexdigest())


@pytest.mark.parametrize("make", [lambda path: None, os.mkdir, os.mkfifo])
def test_what_cannot_be_read_is_never_sent(server, tmp_path, make):
    make(path := tmp_path / "f")
    for payload in ({"body_file": str(path)}, {"multipart": [{"name": "a", "file": str(path)}]}):
        outcome = send(server.url, payload=payload)
        assert (outcome.effect, outcome.retryable) == (Effect.NONE, False)
        assert outcome.error.startswith(f"cannot read {path}: ")
    assert server.requests == []


def test_a_wrong_length_is_never_sent(server, tmp_path):
    outcome = send(server.url, headers={"Content-Length": "3"}, payload=sparse(tmp_path / "f", 5))
    assert outcome.error == "Content-Length is 3, and the body has 5 bytes"
    assert server.requests == []


@pytest.mark.parametrize("change", ["shrink", "grow", "rewrite"])
def test_a_file_that_changes_never_arrives_whole(tmp_path, change):
    path, size, got = tmp_path / "f", 2**21, []
    payload = sparse(path, size)
    os.utime(path, (1, 1))

    def talk(head, stream):
        with path.open("r+b") as file:
            file.write(b"x")
            file.truncate({"shrink": 9, "grow": size + 1, "rewrite": size}[change])
        stream.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        got.append(len(stream.read()))

    with listener(talk) as url:
        outcome = send(url, payload=payload)
    assert outcome.error == f"{path} changed while it was being sent"
    assert outcome.effect is Effect.IN_DOUBT
    assert got[0] < size


def test_an_early_refusal_spares_the_body(tmp_path):
    got = []

    def talk(head, stream):
        answer(stream, 413)
        got.append(len(stream.read()))

    with listener(talk) as url:
        outcome = send(url, payload=sparse(tmp_path / "f", 2**33))
    assert (outcome.effect, outcome.result["status"]) == (Effect.NONE, 413)
    assert got[0] < 2**26


def test_a_service_that_refuses_to_be_asked_first_gets_the_file_unasked(tmp_path):
    def talk(head, stream):
        left = 0 if "expect:" in head else 2**21
        while left:
            left -= len(stream.read(left))
        answer(stream, 417 if "expect:" in head else 201)

    with listener(talk) as url:
        result = send(url, payload=sparse(tmp_path / "f", 2**21)).result
    assert (result["status"], result["size"]) == (201, 2**21)


def parts_of(seen):
    head = f"Content-Type: {seen.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part["Content-Type"],
            part.get_payload(decode=True),
        )
        for part in BytesParser(policy=policy.HTTP).parsebytes(head + seen.body).iter_parts()
    ]


def test_a_form_keeps_its_order_and_is_read_afresh_by_a_retry(cli, server):
    data = random.Random(1).randbytes(300_000)
    saga = cli.write(
        f"""
        inputs: {{tags: {{default: [a, 2]}}}}
        defaults: {{headers: {{Content-Type: application/json}}}}
        steps:
          - id: post
            http:
              url: {server.url}/up
              multipart:
                logo: {{file: logo.png}}
                version: 1.10
                empty: ""
                tag: ${{{{ inputs.tags }}}}
                meta: {{text: "{{}}", type: application/json}}
                more: [{{file: logo.png, filename: b.bin, type: a/b}}, é]
            retry: {{backoff: 1ms}}
        """,
        "sub/saga.yaml",
    )
    (saga.parent / "logo.png").write_bytes(data)
    server.on("POST /up", 503, 201)
    cli("run", saga, code=0)
    first, second = server.requests
    assert first.body == second.body
    assert parts_of(second) == [
        ("logo", "logo.png", "image/png", data),
        ("version", None, None, b"1.10"),
        ("empty", None, None, b""),
        ("tag", None, None, b"a"),
        ("tag", None, None, b"2"),
        ("meta", None, "application/json", b"{}"),
        ("more", "b.bin", "a/b", data),
        ("more", None, None, "é".encode()),
    ]


def test_a_type_cannot_add_a_header_to_its_part(server):
    part = {"name": "a", "text": "x", "type": "a/b\r\nX: y"}
    assert "control character" in send(server.url, payload={"multipart": [part]}).error
    assert server.requests == []
