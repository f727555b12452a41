import gzip
import hashlib
import os
import random
import threading
import time
from datetime import UTC, datetime

import pytest

from sagactl.core.outcomes import Effect, Ending
from sagactl.core.rendered import Destination, HttpRequest, Tls
from tests.support.attempts import attempt
from tests.support.cli import wait_until
from tests.support.disks import small_disk

DATA = random.Random(0).randbytes(5 * 2**20)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/file"


def save(url, file, overwrite=False, method="GET", started_s_ago=5, **options):
    request = HttpRequest(method, url, {}, {}, {}, None, Tls(), Destination(str(file), overwrite))
    started_at = datetime.fromtimestamp(time.time() - started_s_ago, UTC).isoformat()
    return attempt("http", request, names={"step": {"started_at": started_at}}, **options)


def break_off(handler):
    handler.reply(200, b"half", {"Content-Length": 99})
    handler.close_connection = True


@pytest.mark.parametrize("data", [b"", DATA], ids=len)
def test_a_body_of_any_size_is_saved_byte_for_byte(server, file, data):
    server.default = (200, data)
    result = save(server.url, file).result
    assert file.read_bytes() == data
    assert (result["path"], result["size"]) == (str(file), len(data))
    assert result["sha256"] == hashlib.sha256(data).hexdigest()
    assert os.listdir(file.parent) == ["file"]


def test_a_packed_file_stays_packed(server, file):
    server.default = (200, packed := gzip.compress(b"x"), {"Content-Encoding": "gzip"})
    save(server.url, file)
    assert file.read_bytes() == packed
    assert server.requests[0].headers["Accept-Encoding"] == "identity"


@pytest.mark.parametrize("answer", [(404, "no"), (500, "oops"), (302, "moved"), break_off])
def test_a_failure_replaces_nothing_and_leaves_nothing_to_undo(server, file, answer):
    file.write_text("old")
    server.default = answer
    outcome = save(server.url, file, overwrite=True)
    assert outcome.effect is Effect.NONE
    assert outcome.retryable == (answer in ((500, "oops"), break_off))
    assert (file.read_text(), os.listdir(file.parent)) == ("old", ["file"])


def test_a_post_whose_reply_breaks_off_may_have_acted(server, file):
    server.default = break_off
    assert save(server.url, file, method="POST").effect is Effect.IN_DOUBT
    assert os.listdir(file.parent) == []


def test_an_error_page_that_is_ok_is_read_and_not_saved(server, file):
    server.default = (404, "no")
    outcome = save(server.url, file, ok=frozenset([404]))
    assert (outcome.effect, outcome.result["text"]) == (Effect.APPLIED, "no")
    assert os.listdir(file.parent) == []


def test_a_file_that_is_there_fails_the_step_before_anything_is_sent(server, file):
    file.write_text("old")
    outcome = save(server.url, file)
    assert outcome.effect is Effect.NONE
    assert "overwrite: true" in outcome.error
    assert (server.requests, file.read_text()) == ([], "old")


def test_a_file_that_appears_meanwhile_is_kept(server, file):
    server.default = lambda handler: file.write_text("theirs") and (200, "ours")
    assert save(server.url, file).effect is Effect.NONE
    assert (file.read_text(), os.listdir(file.parent)) == ("theirs", ["file"])


def test_after_a_lost_outcome_only_the_same_bytes_saved_since_the_start_are_its_own(server, file):
    server.default = (200, "same")
    file.write_text("same")
    assert save(server.url, file, in_doubt=True).effect is Effect.APPLIED
    assert save(server.url, file, in_doubt=True, started_s_ago=-60).ending is Ending.TAKEN
    file.write_text("other")
    assert save(server.url, file, in_doubt=True).ending is Ending.TAKEN
    assert file.read_text() == "other"


def test_overwriting_keeps_the_mode_and_follows_a_link(server, file):
    real = file.with_name("real")
    real.write_text("old")
    real.chmod(0o640)
    file.symlink_to("real")
    server.default = (200, "new")
    save(server.url, file, overwrite=True)
    assert (real.read_text(), real.stat().st_mode & 0o777, file.is_symlink()) == (
        "new",
        0o640,
        True,
    )


def test_a_sensitive_file_is_its_owners_alone(server, file):
    save(server.url, file, sensitive=True)
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_place_that_cannot_take_a_file_is_never_sent(server, file):
    os.mkfifo(file)
    for path in (file, file.parent, file.parent / "missing/file"):
        outcome = save(server.url, path, overwrite=True)
        assert (outcome.effect, outcome.retryable) == (Effect.NONE, False)
        assert str(path) in outcome.error
    assert server.requests == []


@pytest.mark.parametrize("is_announced", [True, False])
def test_a_full_disk_is_no_failure_of_the_steps(server, tmp_path, is_announced):
    def unannounced(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + DATA * 2)
        handler.close_connection = True

    server.default = (200, DATA * 2) if is_announced else unannounced
    with small_disk(tmp_path / "disk") as disk:
        waiting = save(server.url, disk.folder / "file")
        assert os.listdir(disk.folder) == []
    assert waiting.ending is Ending.PUT_OFF
    assert waiting.error == f"sagactl cannot write {disk.folder}/file: No space left on device"


def saga(server, undo):
    return f"""
        steps:
          - id: get
            http: {{url: "{server.url}", save_to: out/file}}
            {undo}
          - {{id: check, assert: steps.get.size == 0}}
    """


@pytest.mark.slow
def test_a_saved_file_is_an_effect(cli, server, file):
    assert cli.run(saga(server, "")).json["effects"]["no_undo"] == ["get"]
    undone = saga(server, "compensate: {exec: [rm, -f, out/file]}")
    # The first run's file is not this one's to remove.
    assert cli.run(undone, code=3).json["effects"]["undone"] == []
    file.unlink()
    assert cli.run(undone, code=3).json["effects"]["undone"] == ["get"]
    assert os.listdir(file.parent) == []


@pytest.mark.slow
def test_a_resume_clears_away_what_a_killed_download_left(cli, server, file):
    killed = threading.Event()

    def stall(handler):
        handler.reply(200, b"half", {"Content-Length": 99})
        killed.wait(60)

    server.on("GET /", stall, (200, b""))
    process = cli.start("run", cli.write(saga(server, "")))
    wait_until(lambda: any(part.stat().st_size for part in file.parent.iterdir()))
    process.kill()
    process.wait()
    killed.set()
    assert not file.exists()
    cli("resume", cli("history", "--json").json[0]["id"], code=0)
    assert os.listdir(file.parent) == ["file"]


@pytest.mark.slow
def test_a_download_passes_a_strict_drill_and_is_a_trap_only_if_it_overwrites(cli, server, file):
    server.default = (200, b"")
    text = saga(server, "compensate: {exec: [rm, -f, out/file]}")
    cli("drill", cli.write(text), "--verify", "ls -A out", "--yes", "--strict", code=0)
    assert "removes by name" not in cli("plan", cli.write(text), code=0).stdout
    text = text.replace("save_to:", "overwrite: true, save_to:")
    assert "removes by name" in cli("plan", cli.write(text), code=0).stdout
