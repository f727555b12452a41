"""sagas/artifact.yaml against a real OCI registry."""

import hashlib
import json
import random
import shutil

import pytest

from tests.services.servers import Daemon, send
from tests.support.cli import ROOT, peak_bytes

pytestmark = pytest.mark.slow

SAGA = ROOT / "sagas/artifact.yaml"
MANIFEST = {"Accept": "application/vnd.oci.image.manifest.v1+json"}


class Registry(Daemon):
    def __init__(self, folder):
        super().__init__()
        self.store = folder / "store"
        config = {
            "version": "0.1",
            "http": {"addr": f"127.0.0.1:{self.port}"},
            "storage": {
                "filesystem": {"rootdirectory": str(self.store)},
                "delete": {"enabled": True},
            },
        }
        (folder / "registry.yml").write_text(json.dumps(config))
        self.start("docker-registry", "serve", folder / "registry.yml")

    def tags(self, name="shop"):
        return sorted(self.ask("GET", f"/v2/{name}/tags/list")["tags"] or [])

    def has_blob(self, digest):
        return send(self.port, "HEAD", f"/v2/shop/blobs/sha256:{digest}")[0] == 200


@pytest.fixture
def registry(cli):
    registry = Registry(cli.folder)
    cli.env["REGISTRY_URL"] = registry.url
    yield registry
    registry.stop()
    shutil.rmtree(registry.store, ignore_errors=True)


def inputs(file, tag, name="shop", check="true"):
    given = {"file": file, "tag": tag, "name": name, "check": check}
    return [f"-i{key}={value}" for key, value in given.items()]


def publish(cli, tag, name="shop", code=0, check="true"):
    file = cli.write("small", "small.bin")
    return cli("run", SAGA, "--json", *inputs(file, tag, name, check), code=code)


@pytest.fixture
def large(cli):
    file, block, digest = (
        cli.folder / "large.bin",
        random.Random(0).randbytes(10**6),
        hashlib.sha256(),
    )
    with file.open("wb") as stream:
        for _ in range(500):
            stream.write(block)
            digest.update(block)
    yield file, digest.hexdigest()
    file.unlink(missing_ok=True)


def test_500_mb_go_up_and_down_in_little_memory_and_are_rolled_back(cli, registry, large):
    file, digest = large
    publish(cli, "old")
    assert peak_bytes(cli, "run", SAGA, *inputs(file, "new")) < 100 * 10**6
    [layer] = registry.ask("GET", "/v2/shop/manifests/new", headers=MANIFEST)["layers"]
    assert (layer["digest"], layer["size"]) == (f"sha256:{digest}", 500 * 10**6)
    assert registry.tags() == ["new", "old"]
    published = cli("history", "--json").json[0]["id"]

    file.unlink()
    fetch = f"""
        steps:
          - id: get
            http: {{url: "{registry.url}/v2/shop/blobs/sha256:{digest}", save_to: {file.name}}}
    """
    assert peak_bytes(cli, "run", cli.write(fetch)) < 100 * 10**6
    with file.open("rb") as saved:
        assert hashlib.file_digest(saved, "sha256").hexdigest() == digest

    assert cli("compensate", published, "--json").json["status"] == "compensated"
    assert registry.tags() == ["old"]
    assert not registry.has_blob(digest)


def test_a_rollback_leaves_the_blobs_and_tags_that_were_there(cli, registry):
    assert publish(cli, "one").json["outputs"] == {"tags": ["one"]}
    assert publish(cli, "two", check="false", code=3).json["effects"]["undone"] == ["tag"]
    assert publish(cli, "one", code=3).json["effects"]["undone"] == []
    assert registry.tags() == ["one"]
    assert registry.has_blob(hashlib.sha256(b"small").hexdigest())


def test_the_registrys_own_links_are_followed(cli, registry):
    """Version 2 of this registry splits its catalog into pages, but not a list of tags."""
    for name in "abc":
        publish(cli, "one", name)
    saga = f"""
        steps:
          - id: list
            http:
              url: {registry.url}/v2/_catalog?n=1
              paginate: {{items: result.json.repositories}}
        outputs: {{names: "${{{{ steps.list.items }}}}", pages: "${{{{ steps.list.pages }}}}"}}
    """
    assert cli.run(saga, code=0).json["outputs"] == {"names": ["a", "b", "c"], "pages": 3}


def test_a_tag_is_found_on_a_later_page(cli, server):
    link = {"Link": '</v2/shop/tags/list?n=100&last=a>; rel="next"'}
    server.on("GET /v2/shop/tags/list", (200, {"tags": ["a"]}, link), (200, {"tags": ["b"]}))
    cli.env["REGISTRY_URL"] = server.url
    assert publish(cli, "b", code=3).statuses["before"] == "failed"
    assert len(server.requests) == 2


def test_it_passes_its_drill(cli, registry):
    publish(cli, "old")
    verify = f"cd {registry.store}/docker/registry/v2/repositories && find . -name link | sort"
    file = cli.write("other", "other.bin")
    cli("drill", SAGA, *inputs(file, "new"), "--verify", verify, "--yes", code=0, timeout=300)
    assert registry.tags() == ["old"]


def test_a_manifest_that_was_there_is_not_deleted_though_the_registry_answers_201(cli, registry):
    publish(cli, "one")
    manifests = f"{registry.url}/v2/shop/manifests"
    body = send(registry.port, "GET", "/v2/shop/manifests/one", headers=MANIFEST)[1]
    put = {"method": "PUT", "url": f"{manifests}/two", "body": body.decode()}
    put["headers"] = {"Content-Type": MANIFEST["Accept"]}
    delete = {"method": "DELETE", "url": f"{manifests}/sha256:{hashlib.sha256(body).hexdigest()}"}
    steps = [
        {"id": "tag", "http": put, "compensate": {"http": delete}},
        {"id": "z", "assert": "false"},
    ]
    assert "tag found its thing there" in cli.run(json.dumps({"steps": steps}), code=4).stderr
    assert registry.tags() == ["one", "two"]
