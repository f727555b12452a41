"""`compensate: restore` against nginx's WebDAV, Caddy's admin API and PowerDNS."""

import json

import pytest

from tests.services import faults
from tests.services.advice import follow_advice
from tests.services.servers import send

pytestmark = pytest.mark.slow
THEN_FAIL = {"id": "fail", "exec": ["false"], "compensate": "none"}
# For each ending of a name, what the file holds first and the request that changes it.
FILES = {
    "txt": ("größer\r\n\n".encode(), {"method": "PUT", "body": "kleiner\n"}),
    "latin.txt": ("größer\n".encode("latin-1"), {"method": "PUT", "body": "kleiner\n"}),
    "bin": (bytes(range(256)) * 40, {"method": "PUT", "body_file": "new.bin"}),
    "json": (b'{\n  "b": 1.50,\n  "a": [1]\n}\n', {"method": "PUT", "json": {"b": 2}}),
    "empty.txt": (b"", {"method": "PUT", "body": "something"}),
    "deleted.bin": (bytes(range(256)), {"method": "DELETE"}),
    "deleted.json": (b'{ "a": 1 }\n', {"method": "DELETE"}),
}


def saga(url, request, *later, **keys):
    step = {"id": "change", "http": {"url": url, **request}, "compensate": "restore", **keys}
    return json.dumps({"defaults": {"settle": "200ms"}, "steps": [step, *later]})


@pytest.fixture
def dav(cli, webdav):
    (cli.folder / "new.bin").write_bytes(b"\xff\x00\xfe" * 1000)
    gateway = faults.Gateway({"dav": webdav.port})
    yield gateway
    gateway.stop()


@pytest.mark.parametrize("is_reply_lost", [False, True])
@pytest.mark.parametrize("ending", FILES)
def test_a_file_comes_back_byte_for_byte(cli, dav, webdav, name, ending, is_reply_lost):
    (old, request), file = FILES[ending], webdav.root / f"{name}.{ending}"
    file.write_bytes(old)
    if is_reply_lost:
        dav.disturb("change", faults.lost_reply)
    result = cli.run(saga(f"{dav.urls['dav']}/{file.name}", request, THEN_FAIL), code=3)
    dav.wait_out()
    assert (file.read_bytes(), result.json["effects"]["verified"]) == (old, ["change"])


@pytest.mark.parametrize("ending", ["txt", "bin", "json"])
def test_a_file_that_was_not_there_is_deleted(cli, dav, webdav, name, ending):
    file = webdav.root / f"{name}.{ending}"
    cli.run(saga(f"{webdav.url}/{file.name}", FILES[ending][1]), code=0)
    assert file.exists()
    cli("compensate", "last", code=0)
    assert not file.exists()


@pytest.mark.parametrize("ending", ["txt", "bin"])
def test_a_file_that_was_changed_since_is_a_question(cli, dav, webdav, name, ending):
    (old, request), file = FILES[ending], webdav.root / f"{name}.{ending}"
    file.write_bytes(old)
    cli.run(saga(f"{webdav.url}/{file.name}", request), code=0)
    # In a binary file, one byte that is not UTF-8 for another.
    theirs = file.read_bytes().replace(b"\xff", b"\xfd", 1).replace(b"k", b"K")
    file.write_bytes(theirs)
    result = cli("compensate", "last", "--json")
    assert (result.json["status"], file.read_bytes()) == ("paused", theirs)
    follow_advice(cli, result, "--step change")
    assert file.read_bytes() == old


def test_a_write_after_the_undos_reading_is_caught_by_the_etag(cli, dav, webdav, name):
    file = webdav.root / f"{name}.json"
    file.write_text('{"size": 1, "owner": "ann"}')

    def someone_is_quicker(handler, forward):
        file.write_text('{"size": 2, "owner": "beatrice"}')
        # nginx gives ETags, but holds only a GET to If-Match.
        condition = {"If-Match": handler.seen.headers["If-Match"]}
        return 412 if send(webdav.port, "GET", f"/{file.name}", None, condition)[0] == 412 else 400

    dav.disturb("change", someone_is_quicker, direction="compensation")
    request = {"method": "PUT", "json": {"size": 2, "owner": "ann"}}
    cli.run(saga(f"{dav.urls['dav']}/{file.name}", request, THEN_FAIL), code=3)
    assert json.loads(file.read_text()) == {"size": 1, "owner": "beatrice"}


@pytest.mark.parametrize("kept", [{}, {"include": ["http"]}], ids=["dropped", "resent"])
def test_a_patch_that_replaces_the_whole_thing_loses_no_field(cli, caddy, name, kept):
    """Caddy's PATCH is no merge: a field that it leaves out is gone."""
    path = f"/config/logging/logs/{name}"
    old = {"level": "ERROR", "include": ["http"], "writer": {"output": "discard"}}
    caddy.ask("POST", path, old)
    request = {"method": "PATCH", "json": {"level": "WARN", "writer": old["writer"], **kept}}
    cli.run(saga(caddy.url + path, request, THEN_FAIL), code=3)
    assert caddy.ask("GET", path) == old


def test_a_field_that_was_added_since_such_a_patch_survives(cli, caddy, name):
    path = f"/config/logging/logs/{name}"
    caddy.ask("POST", path, {"level": "ERROR"})
    cli.run(saga(caddy.url + path, {"method": "PATCH", "json": {"level": "WARN"}}), code=0)
    caddy.ask("POST", f"{path}/include", ["http"])
    cli("compensate", "last", code=0)
    assert caddy.ask("GET", path) == {"level": "ERROR", "include": ["http"]}


def test_a_patch_of_one_value_is_put_back(cli, caddy, name):
    path = f"/config/logging/logs/{name}"
    caddy.ask("POST", path, old := {"level": "ERROR", "writer": {"output": "discard"}})
    cli.run(
        saga(f"{caddy.url}{path}/level", {"method": "PATCH", "json": "WARN"}, THEN_FAIL), code=3
    )
    assert caddy.ask("GET", path) == old


def test_a_snapshots_value_picks_the_fields_that_are_sent_back(cli, pdns, name):
    """PowerDNS takes only some of what a GET of a zone shows."""
    pdns.add_zone(name, www="192.0.2.1")
    pdns.ask("PUT", f"/{name}.", {"account": "sales"})
    cli.env["KEY"] = pdns.KEY
    zone = {
        "url": f"{pdns.url}{pdns.ZONES}/{name}.",
        "headers": {"X-API-Key": "${{ secrets.KEY }}"},
    }
    request = zone | {"method": "PUT", "json": {"account": "support"}}
    snapshot = {"http": zone, "value": "{'account': result.json.account}"}
    cli.run(saga(zone["url"], request, snapshot=snapshot), code=0)
    pdns.add_address(name, "mail", "192.0.2.2")
    cli("compensate", "last", code=0)
    assert pdns.ask("GET", f"/{name}.")["account"] == "sales"
    assert pdns.addresses(name) == {"www": "192.0.2.1", "mail": "192.0.2.2"}
