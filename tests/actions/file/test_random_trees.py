"""Random steps on random trees, against a model that does the same with Python's own calls."""

import json
import os
import random
import re
import shutil
import stat
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.services.servers import find_program
from tests.support.cli import wait_until
from tests.support.disks import small_disk

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid() != 0, reason="it changes owners")]

SEEDS = range(*map(int, os.environ.get("FILE_SEEDS", "2").split()))
UTILITIES = "cat chmod chown cp head id ln ls mkdir mv readlink rm rmdir sleep sync touch".split()
NAMES = [
    "a b",
    "it's",
    '"q"',
    "two\nlines",
    "end\n",
    "-rf",
    "*",
    "[a]?",
    "$(x)`y`",
    "\\c",
    "é",
    " ",
]
# A saga is UTF-8, so it reaches these only through links.
RAW_NAMES = ["\udcff\udc81", "caf\udce9"]
TEXTS = ["", "a=1\nb=2\n", "no end", "\\0101 %s \\c 'é' \0\x01\n", "a=0\n\n", "long\n" * 14_000]
MODES = [0o644, 0o600, 0o444, 0o4755, 0o2750, 0o1777, 0o6711, 0o000]


def listing(root):
    found = {}
    for path in entries(root):
        about = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
        facts = stat.filemode(about.st_mode), about.st_uid, about.st_gid, content
        found[str(path.relative_to(root))] = facts
    return found


def entries(root):
    return sorted(root / top / name for top, one, two in os.walk(root) for name in one + two)


def plant(root, chance):
    root.mkdir()
    folders, things = [root], []
    for _ in range(16):
        path = chance.choice(folders) / chance.choice(NAMES + RAW_NAMES)
        kind = chance.choice(["file", "file", "folder", "link"])
        if os.path.lexists(path):
            continue
        if kind == "link":
            target = chance.choice([*things, root / "nowhere\n"])
            path.symlink_to(os.path.relpath(target, path.parent))
        else:
            path.mkdir() if kind == "folder" else path.write_bytes(random_bytes(chance))
            os.chown(path, chance.choice([0, 4321]), chance.choice([0, 4322]))
            path.chmod(chance.choice(MODES))
            folders += [path] if kind == "folder" else []
        things.append(path)


def random_bytes(chance):
    if chance.random() < 0.5:
        return chance.choice(TEXTS).encode()
    return chance.randbytes(chance.choice([1, 300, 70_000])).replace(b"\r", b"")


class Model:
    """Draws steps that can succeed, and applies each to a tree of its own."""

    def __init__(self, root, real, cli, chance):
        self.root, self.real, self.cli, self.chance = root, real, cli, chance
        self.count = 0

    def block(self):
        taken, steps, size = [], [], self.chance.choice([1, 1, 3])
        shared = self.root / self.chance.choice(NAMES) / "shared"
        while len(steps) < size:
            if step := self.step(
                self.chance.choice([*self.paths(), *[shared / self.name()] * 4]), taken
            ):
                steps.append(step)
        return steps[0] if size == 1 else {"id": f"group{self.count}", "parallel": steps}

    def name(self):
        return self.chance.choice(NAMES)

    def paths(self):
        there = [path for path in entries(self.root) if not re.search("[\udc80-\udcff]", str(path))]
        folder = self.chance.choice([self.root, *filter(os.path.isdir, there)])
        return [*there, *[folder / self.name(), folder / self.name() / self.name()] * 2]

    def step(self, path, taken):
        form = self.chance.choice("content source template line link directory absent".split())
        target = type(path)(os.path.realpath(path.parent)) / path.name
        target = target if form in ("link", "absent") else type(path)(os.path.realpath(path))
        # Steps that run together have paths of their own, and go through no link.
        is_apart = not any(t.is_relative_to(target) or target.is_relative_to(t) for t in taken)
        if not is_apart or (taken and target != path):
            return None
        if not self.is_possible(form, path, target):
            return None
        self.count += 1
        taken += [target, path, *self.links_on(path)]
        file = {"path": str(self.real / path.relative_to(self.root)), **self.apply(form, target)}
        return {"id": f"step{self.count}", "file": file}

    def links_on(self, path):
        """Whatever a path with a link may lead through is left to it."""
        has_link = any(map(os.path.islink, [path, *path.parents]))
        return [each for each in entries(self.root) if has_link and each.is_symlink()]

    def is_possible(self, form, path, target):
        parents = [*path.parents, *target.parents]
        if any(os.path.lexists(parent) and not parent.is_dir() for parent in parents):
            return False
        is_folder = target.is_dir() and not target.is_symlink()
        if form in ("link", "absent"):
            return not is_folder or (form == "absent" and not any(target.iterdir()))
        if target.is_symlink() or not target.is_relative_to(self.root) or target == self.root:
            return False
        if form == "directory":
            return not target.is_file()
        return target.is_file() if form == "line" else not is_folder

    def apply(self, form, target):
        if form == "absent":
            if os.path.lexists(target):
                os.rmdir(target) if stat.S_ISDIR(target.lstat().st_mode) else os.unlink(target)
            return {"absent": True}
        target.parent.mkdir(parents=True, exist_ok=True)
        if form == "link":
            text = f"link{self.count}{self.name()}"
            was = target.lstat() if target.is_symlink() else None
            target.unlink(missing_ok=True)
            target.symlink_to(text)
            if was:
                os.lchown(target, was.st_uid, was.st_gid)
            return {"link": text}
        file = self.fill(form, target)
        mode = stat.S_IMODE(target.stat().st_mode)
        if self.chance.random() < 0.3:
            file |= {"owner": "4321", "group": "root"}
            os.chown(target, 4321, 0)
        if self.chance.random() < 0.4:
            mode = self.chance.choice(MODES)
            file["mode"] = f"{mode:04o}"
        target.chmod(mode)
        return file

    def fill(self, form, target):
        text, name = self.chance.choice(TEXTS), f"input{self.count}"
        if form == "directory":
            target.mkdir(exist_ok=True)
            return {"directory": True}
        if form == "line":
            data, count = re.subn(rb"(?m)^a=.*", b"a=9", old := target.read_bytes())
            target.write_bytes(data if count else old + b"\n" * (old[-1:] not in b"\n") + b"a=9\n")
            return {"line": {"match": "^a=", "text": "a=9"}}
        data = random_bytes(self.chance) if form == "source" else text.encode()
        if form == "source" and target.exists() and self.chance.random() < 0.3:
            data = target.read_bytes()
        target.write_bytes(data)
        (self.cli.folder / name).write_bytes(data)
        return {form: text if form == "content" else name}


def kill_soon(cli, store, chance, *arguments):
    """Once it has added some lines to its records, or has ended."""

    def lines():
        return sum(log.read_bytes().count(b"\n") for log in store.glob("*/*.log"))

    enough = lines() + chance.randrange(1, 24)
    process = cli.start(*arguments, umask=0o022)
    wait_until(lambda: process.poll() is not None or lines() >= enough)
    time.sleep(chance.random() * 0.01)
    process.kill()
    cli.finish(process)


def busybox(request, seed):
    sshd = request.getfixturevalue("sshd")
    programs = dict.fromkeys(["sh", *UTILITIES], find_program("busybox"))
    # Its shell would find its own sha256sum, so the host without one has another shell.
    without = {"sh": find_program("bash"), "cksum": "cksum"}
    sshd.offer_only(programs | (without if seed % 2 else {"sha256sum": programs["sh"]}))
    place = {"host": "there"}
    defaults = {"ssh": {"config": str(sshd.client_config)}}
    return place, defaults, sshd.home / ".local/state/sagactl/files"


@pytest.mark.parametrize("where", ["here", "busybox"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_tree_is_changed_as_the_model_says_and_then_put_back(cli, request, where, seed):
    chance = random.Random(f"{where} {seed}")
    place, defaults, store = {}, {}, cli.folder / "state/sagactl/files"
    if where == "busybox":
        place, defaults, store = busybox(request, seed)
    is_full = seed % 3 == 1
    with ExitStack() as stack:
        stack.callback(os.umask, os.umask(0o022))
        disk = stack.enter_context(small_disk(cli.folder / "disk")) if is_full else None
        root, copy = (disk.folder if disk else cli.folder) / "tree", cli.folder / "model"
        plant(root, chance)
        subprocess.run([shutil.which("cp"), "-a", root, copy], check=True)
        before, model = listing(root), Model(copy, root, cli, chance)
        steps = [{"id": "all", **place, "steps": [model.block() for _ in range(8)]}]
        saga = cli.write(json.dumps({"defaults": defaults, "steps": steps}, ensure_ascii=False))
        if disk:
            disk.fill()
            result = cli("run", saga, "--json")
            disk.free()
            if result.json["status"] == "compensated":
                assert listing(root) == before
            else:
                cli("compensate", "last", "--yes")
            assert listing(root) == before, result.output
        kill_soon(cli, store, chance, "run", saga)
        if chance.random() < 0.7:
            kill_soon(cli, store, chance, "resume", "last")
            result = cli("resume", "last")
            assert listing(root) == listing(copy), result.output
        kill_soon(cli, store, chance, "compensate", "last", "--yes")
        result = cli("compensate", "last", "--yes")
        assert cli("history", "last", "--json").json["status"] == "compensated", result.output
        assert listing(root) == before
        assert list(store.glob("*/*.old")) == []
