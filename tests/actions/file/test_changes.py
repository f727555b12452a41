"""What docs/reference/actions.md says of a `file` step and its undo, through the real command."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import SAGACTL, peak_bytes, wait_until
from tests.support.disks import small_disk

pytestmark = pytest.mark.slow
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it changes owners")

FAILS = {"id": "fails", "shell": "false"}
SECRET = "hunter2-Zq81-secret"
# It says that it has started, and then waits to be let go.
GATE = "echo $$ >>{0}/waiting; until [ -e {0}/go ]; do sleep 0.02; done; test -n %s"


def saga(*steps, **more):
    return json.dumps({"steps": steps, **more})


def put(id="put", **file):
    return {"id": id, "file": {"path": "conf", "content": "new\n"} | file}


def step(id, **file):
    return {"id": id, "file": file}


@pytest.fixture
def conf(cli):
    return cli.write("old-words-inside\n", "conf")


def store(cli, pattern):
    return list(cli.folder.glob(f"state/sagactl/files/{pattern}"))


def litter(cli):
    return list(cli.folder.rglob(".sagactl-*"))


def journal(cli):
    return b"".join(path.read_bytes() for path in cli.folder.glob("journal.db*") if path.is_file())


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_nothing_is_written_if_nothing_would_change(cli, conf):
    (cli.folder / "link").symlink_to("conf")
    (cli.folder / "here").symlink_to(".")
    before, about = conf.stat(), {"owner": conf.owner(), "group": conf.group()}
    steps = [
        put(content=conf.read_text(), validate="false %s", **about),
        step("line", path="conf", line={"text": "old-words-inside"}),
        step("link", path="link", link="conf"),
        step("folder", path="here", directory=True),
        step("gone", path="no/such", absent=True),
    ]
    outputs = {each["id"]: f"${{{{ steps.{each['id']}.changed }}}}" for each in steps}
    result = cli.run(saga(*steps, outputs=outputs), code=0)
    assert result.json["outputs"] == dict.fromkeys(outputs, False)
    assert (conf.stat().st_ino, conf.stat().st_ctime_ns) == (before.st_ino, before.st_ctime_ns)
    assert store(cli, "*") == []


def test_a_file_is_replaced_through_its_link_and_its_copy_is_private(cli, conf):
    conf.chmod(0o640)
    (cli.folder / "link").symlink_to("conf")
    os.link(conf, cli.folder / "second")
    outputs = {"path": "${{ steps.put.path }}", "mode": "${{ steps.put.before.mode }}"}
    result = cli.run(saga(put(path="link"), outputs=outputs), code=0)
    assert result.json["outputs"] == {"path": str(conf), "mode": "0640"}
    assert (cli.lines("conf"), conf.stat().st_mode & 0o777) == (["new"], 0o640)
    assert cli.lines("second") == ["old-words-inside"]
    [copy] = store(cli, "*/*.old")
    assert copy.parent.stat().st_mode & 0o777 == 0o700
    assert "verified:  put" in cli("compensate", "last", "--yes").output
    assert (cli.lines("link"), store(cli, "*/*.old")) == (["old-words-inside"], [])


def test_old_content_and_secrets_are_in_no_journal_output_or_process(cli, conf):
    look = f"cat /proc/[0-9]*/cmdline >{cli.folder}/ps 2>/dev/null; cat %s"
    steps = [
        put("fresh", path="fresh", content="key=${{ secrets.KEY }}"),
        {"id": "mode", "shell": "ls -l fresh >mode"},
        step("line", path="conf", line={"text": "${{ secrets.KEY }}"}, validate=look),
        put(content="${{ secrets.KEY }}", validate="cat %s; false"),
    ]
    env = {"KEY": SECRET}
    results = [cli.run(saga(*steps, secrets=["KEY"]), code=3, env=env)]
    results += [cli(*words.split(), env=env) for words in ("history last --diff", "logs last")]
    assert "`validate` refuses the new content, with exit 1" in results[0].output
    seen = "".join(result.output for result in results).encode() + journal(cli)
    seen += (cli.folder / "ps").read_bytes()
    assert SECRET.encode() not in seen
    assert b"old-words-inside" not in seen
    assert cli.lines("mode")[0].startswith("-rw-------")
    assert (cli.lines("conf"), litter(cli), store(cli, "*/*.old")) == (["old-words-inside"], [], [])


@pytest.mark.parametrize("name", [SECRET, "sensitive-output", "plain-name"])
def test_a_path_that_is_masked_is_still_the_one_that_is_changed_and_undone(cli, name):
    path = cli.write("old\n", f"in/{name}")
    written = {SECRET: "${{ secrets.KEY }}", "sensitive-output": "${{ steps.tell.stdout }}"}
    steps = [
        {"id": "tell", "shell": "echo sensitive-'output'", "sensitive": True, "compensate": "none"},
        put(path=f"in/{written.get(name, name)}") | {"sensitive": name == "plain-name"},
    ]
    cli.run(saga(*steps, secrets=["KEY"]), code=0, env={"KEY": SECRET})
    assert {each: each.read_text() for each in path.parent.iterdir()} == {path: "new\n"}
    cli("compensate", "last", "--yes", env={"KEY": SECRET})
    assert {each: each.read_text() for each in path.parent.iterdir()} == {path: "old\n"}
    assert SECRET.encode() not in journal(cli)


def test_a_path_may_hold_a_fetched_secret(cli):
    path = cli.write("old\n", f"in/{SECRET}")
    secrets = {"KEY": {"exec": ["cat", str(cli.write(SECRET, "vault"))]}}
    cli.run(saga(put(path="in/${{ secrets.KEY }}"), secrets=secrets), code=0)
    assert {each: each.read_text() for each in path.parent.iterdir()} == {path: "new\n"}
    cli("compensate", "last", "--yes")
    assert {each: each.read_text() for each in path.parent.iterdir()} == {path: "old\n"}


def test_a_secret_that_is_part_of_a_reading_does_not_spoil_it(cli, conf):
    secrets = {"KEY": {"exec": ["echo", "rw-r"]}, "WORD": {"exec": ["echo", "state/sagactl"]}}
    first = {"id": "first", "shell": "true", "compensate": "none"}
    cli.run(saga(first, put(), secrets=secrets), code=0)
    assert "verified:  put" in cli("compensate", "last", "--yes").output
    assert cli.lines("conf") == ["old-words-inside"]


@pytest.mark.parametrize(("answer", "left"), [("--step", "old-words-inside"), ("--keep", "mine")])
def test_a_later_edit_pauses_the_undo(cli, conf, answer, left):
    edit = {"id": "edit", "shell": "echo mine >conf", "compensate": "none"}
    result = cli("run", cli.write(saga(put(), edit, FAILS)), code=4)
    assert "would overwrite a later change" in result.output
    assert cli.lines("conf") == ["mine"]
    assert "compensated" in cli("compensate", "last", answer, "put").output
    assert cli.lines("conf") == [left]


@pytest.mark.parametrize("command", ["resume", "compensate"])
def test_an_edit_after_a_kill_is_left_alone_by_the_late_attempt_and_the_next(cli, conf, command):
    process = cli.start("run", cli.write(saga(put(validate=GATE.format(cli.folder)))))
    [pid] = wait_until(lambda: cli.lines("waiting"))
    process.kill()
    conf.write_text("mine\n")
    cli.write("", "go")
    wait_until(lambda: not is_running(pid) and not litter(cli))
    assert "compensated" in cli(command, "last").output
    assert cli.lines("conf") == ["mine"]


def test_an_edit_of_what_landed_after_a_kill_is_a_question(cli, conf):
    process = cli.start("run", cli.write(saga(put(validate=GATE.format(cli.folder)))))
    wait_until(lambda: cli.lines("waiting"))
    process.kill()
    cli.write("", "go")
    wait_until(lambda: cli.lines("conf") == ["new"])
    conf.write_text("new\nmine\n")
    assert "--keep put" in cli("resume", "last", code=4).output
    assert cli.lines("conf") == ["new", "mine"]
    cli("compensate", "last", "--step", "put")
    assert cli.lines("conf") == ["old-words-inside"]


def test_a_record_that_is_lost_after_a_kill_is_a_question(cli, conf):
    process = cli.start("run", cli.write(saga(put(validate=GATE.format(cli.folder)))))
    wait_until(lambda: cli.lines("waiting"))
    process.kill()
    cli.write("", "go")
    [log] = store(cli, "*/*.log")
    wait_until(lambda: "over" in log.read_text())
    shutil.rmtree(log.parent)
    assert "cannot tell by whom" in cli("compensate", "last", code=4).output


def test_an_attempt_that_outlives_its_runner_never_lands_after_the_undo(cli):
    # It even brings back the file that the undo has cleared away.
    check = f"cp %s {cli.folder}/kept; echo $PPID >{cli.folder}/shell; {GATE.format(cli.folder)}"
    check += f"; cp {cli.folder}/kept %s"
    process = cli.start("run", cli.write(saga(put(validate=check))))
    wait_until(lambda: cli.lines("waiting"))
    process.kill()
    cli.finish(process)
    assert "compensated" in cli("compensate", "last").output
    assert litter(cli) == []
    cli.write("", "go")
    wait_until(lambda: not is_running(cli.lines("shell")[0]))
    assert (cli.lines("conf"), litter(cli)) == ([], [])


@pytest.mark.parametrize("place", ["step", "finally", "undo"])
def test_a_timeout_stops_validate_and_leaves_nothing(cli, place):
    slow = put(path="made/conf", validate=GATE.format(cli.folder))
    slow |= {"timeout": "1s", "retry": {"attempts": 1}}
    undone = {"id": "a", "shell": "true", "compensate": {k: slow[k] for k in slow.keys() - {"id"}}}
    sagas = {
        "step": saga(slow),
        "finally": saga(FAILS, **{"finally": [slow]}),
        "undo": saga(undone, FAILS),
    }
    result = cli.run(sagas[place])
    assert "timed out" in result.output
    assert [is_running(pid) for pid in cli.lines("waiting")] == [False]
    assert litter(cli) == []
    assert not (cli.folder / "made").exists()


@pytest.mark.parametrize(
    ("lost", "says"), [("log", "its record is not in"), ("old", "no longer in")]
)
def test_a_lost_record_gets_the_run_stuck(cli, conf, lost, says):
    cli.run(saga(put()), code=0)
    store(cli, f"*/*.{lost}")[0].unlink()
    assert says in cli("compensate", "last", "--yes", code=4).output
    assert (cli.lines("conf"), litter(cli)) == (["new"], [])


def test_a_folder_that_appears_at_the_last_moment_is_not_taken_for_the_steps_own(cli):
    mover = cli.write(f'#!/bin/sh\nmkdir -p "$3"\nexec {shutil.which("mv")} "$@"\n', "bin/mv")
    mover.chmod(0o755)
    path = {"PATH": f"{mover.parent}:{os.environ['PATH']}"}
    cli.run(saga(step("a", path="shared", directory=True, mode="0710")), env=path, code=0)
    assert ((cli.folder / "shared").stat().st_mode & 0o777, litter(cli)) == (0o710, [])
    cli("compensate", "last", "--yes", env=path, code=0)
    assert (cli.folder / "shared").stat().st_mode & 0o777 != 0o710


def test_the_diff_of_a_later_edit_names_the_file_and_its_old_content(cli, conf):
    cli.run(saga(put()), code=0)
    conf.write_text("theirs\n")
    assert "a later change to content" in cli("compensate", "last", "--yes", code=4).output
    [diff] = cli("history", "last", "--diff", "--json").json["steps"]
    assert (diff["path"], Path(diff["old_copy"]).read_text()) == (str(conf), "old-words-inside\n")
    assert diff["old_copy"] in cli("history", "last", "--diff").output
    cli("compensate", "last", "--step", "put", "--yes", code=0)
    assert "old content" not in cli("history", "last", "--diff").output


def test_a_file_that_someone_has_removed_is_not_brought_back_unasked(cli, conf):
    cli.run(saga(put()), code=0)
    conf.unlink()
    assert "someone has since removed" in cli("compensate", "last", "--yes", code=4).output
    assert not conf.exists()


def test_runs_that_edit_one_file_at_once_lose_no_line(cli, conf):
    edit = step("add", path="conf", line={"text": "${{ inputs.name }}"})
    edit["retry"] = {"attempts": 50, "backoff": "10ms", "factor": 1}
    names = [f"line{number}" for number in range(8)]
    rows = cli.write("\n".join(["name", *names]), "rows.csv")
    file = cli.write(saga(edit, inputs={"name": {"type": "string"}}))
    cli("run", file, "--batch", rows, "--concurrency", "8", code=0)
    assert sorted(cli.lines("conf")) == [*names, "old-words-inside"]


def test_a_file_can_be_an_undo_an_on_change_and_in_finally(cli):
    first = {"id": "first", "shell": "true", "compensate": {"file": put(path="undone")["file"]}}
    second = put() | {"on_change": {"file": put(path="noted")["file"]}}
    third = put("kept", path="kept") | {"compensate": "none"}
    cli.write("old\n", "kept")
    cli.run(saga(first, second, third, FAILS, **{"finally": [put("end", path="a/end")]}), code=3)
    names = ["undone", "noted", "kept", "a/end", "conf"]
    assert [cli.lines(name) for name in names] == [["new"]] * 4 + [[]]
    assert store(cli, "*/*.old") == []


def test_the_undo_deletes_nothing_that_it_did_not_put_there(cli):
    litters = {"id": "other", "shell": "touch own/x made/y", "compensate": "none"}
    steps = [step("own", path="own", directory=True), put(path="made/deep/conf"), litters, FAILS]
    result = cli.run(saga(*steps), code=4)
    assert result.statuses["put"] == "compensated"
    assert "not empty" in result.output
    assert (os.listdir(cli.folder / "own"), os.listdir(cli.folder / "made")) == (["x"], ["y"])
    (cli.folder / "own/x").unlink()
    cli("resume", "last", code=3)
    assert not (cli.folder / "own").exists()


@as_root
def test_what_cannot_be_done_fails_with_no_effect(cli, conf):
    cli.write("", "full/x")
    os.mkfifo(cli.folder / "pipe")
    for name, target in (("loop", "loop"), ("theirs", "conf")):
        (cli.folder / name).symlink_to(target)
    os.lchown(cli.folder / "theirs", 4321, 4321)
    cases = {
        "it is a directory, and not a file": put(path="full"),
        "it is a file, and not a directory": step("", path="conf", directory=True),
        "not empty": step("", path="full", absent=True),
        "it is a special file": put(path="pipe"),
        "go round in a loop": put(path="loop"),
        "another user's link": put(path="theirs"),
        "there is no such file": step("", path="none", line={"text": "a"}),
        "cannot read": step("", path="conf", source="none"),
        "no-such-user": put(path="made/conf", owner="no-such-user"),
        "mkdir": put(path="conf/below"),
    }
    steps = [
        case | {"id": f"s{n}", "on_failure": "continue"} for n, case in enumerate(cases.values())
    ]
    result = cli.run(saga(*steps), code=0)
    for says, each in zip(cases, result.json["steps"], strict=True):
        assert says in each["error"]
    assert (cli.lines("conf"), litter(cli)) == (["old-words-inside"], [])
    assert not (cli.folder / "made").exists()


def test_a_large_source_is_streamed(cli, conf):
    with (cli.folder / "large").open("wb") as file:
        file.write(os.urandom(2**20))
        file.truncate(80 * 2**20)
    path = cli.write(saga(step("put", path="conf", source="large")))
    assert peak_bytes(cli, "run", path) < 80 * 2**20
    assert subprocess.run(["cmp", conf, cli.folder / "large"]).returncode == 0


@pytest.mark.parametrize("size", [10_000, 200_000])
def test_a_full_disk_leaves_the_old_file_and_no_part_of_the_new(cli, size):
    with small_disk(cli.folder / "disk") as disk:
        cli.write("old\n", "disk/conf")
        disk.fill()
        result = cli.run(saga(put(path="disk/conf", content="x" * size)), code=3)
        assert (cli.lines("disk/conf"), litter(cli)) == (["old"], [])
        assert "No space left" in result.output or "is its disk full?" in result.output


def test_an_undo_needs_no_room_on_the_disk_that_has_its_copy(cli):
    with small_disk(cli.folder / "disk") as disk:
        cli.env["XDG_STATE_HOME"] = str(disk.folder)
        path = cli.write("old\n" * 50_000, "disk/conf")
        cli.run(saga(put(path="disk/conf")), code=0)
        disk.fill()
        assert "verified:  put" in cli("compensate", "last", "--yes").output
        assert path.read_text() == "old\n" * 50_000


def test_an_acl_is_kept_and_put_back(cli, conf):
    entries = [(1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(conf, "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("this disk has no ACLs")
    cli.run(saga(put()), code=0)
    assert (cli.lines("conf"), os.getxattr(conf, "system.posix_acl_access")) == (["new"], acl)
    cli("compensate", "last", "--yes")
    assert cli.lines("conf") == ["old-words-inside"]
    assert os.getxattr(conf, "system.posix_acl_access") == acl


@as_root
@pytest.mark.parametrize("change", [{}, {"content": "old-words-inside\n", "mode": "0700"}, None])
def test_capabilities_and_other_attributes_are_put_back(cli, conf, change):
    may_bind = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)
    attributes = {"security.capability": may_bind, "user.origin": b"vendor"}
    try:
        for name, value in attributes.items():
            os.setxattr(conf, name, value)
    except OSError:
        pytest.skip("this disk has no extended attributes")
    first = step("remove", path="conf", absent=True) if change is None else put(**change)
    assert cli.run(saga(first, FAILS), code=3).json["effects"]["verified"]
    assert {name: os.getxattr(conf, name) for name in os.listxattr(conf)} == attributes


@as_root
def test_a_user_changes_only_what_it_can_give_back(cli, conf):
    own = cli.write("old\n", "own")
    own.chmod(0o444)
    for path in (cli.folder, own):
        os.chown(path, 4321, 4321)
    # It may read all, since Python and the test's folder may be in root's own.
    become = "--reuid=4321 --regid=4321 --clear-groups --inh-caps=+dac_read_search"
    become += " --ambient-caps=+dac_read_search"
    if (
        not shutil.which("setpriv")
        or subprocess.run(["setpriv", *become.split(), "true"]).returncode
    ):
        pytest.skip("setpriv cannot become another user here")
    command = [SAGACTL, "run", cli.write(saga(put("own", path="own"), put()))]
    result = subprocess.run(
        ["setpriv", *become.split(), *command], env=cli.env, capture_output=True, text=True
    )
    assert result.returncode == 3, result.stderr
    assert "add `sudo: true`" in result.stdout + result.stderr
    assert "verified:  own" in result.stdout + result.stderr
    assert (cli.lines("own"), own.stat().st_mode & 0o777, own.stat().st_uid) == (
        ["old"],
        0o444,
        4321,
    )


def test_plan_shows_the_difference_and_writes_nothing(cli, conf):
    (cli.folder / "binary").write_bytes(b"\0\1")
    steps = [
        put(content="new words\n", mode="0600", validate="false %s"),
        put("key", path="key", content="new ${{ secrets.KEY }}\n"),
        step("copy", path="made/copy", source="binary"),
    ]
    path, env = cli.write(saga(*steps, secrets=["KEY"])), {"KEY": SECRET}
    text = cli("plan", path, "--diff", code=0, env=env).output
    data = cli("plan", path, "--diff", "--json", code=0, env=env)
    assert all(part in text for part in ("-old-words-inside", "+new ", "0600", "checksum"))
    assert "new ***" in text
    assert "@@ -1 +1 @@" in text
    assert "old-words-inside" in json.dumps(data.json)
    assert SECRET not in text + data.output
    assert (cli.lines("conf"), store(cli, "*")) == (["old-words-inside"], [])
    assert not (cli.folder / "made").exists()
