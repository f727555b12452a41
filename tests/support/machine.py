"""A host with accounts and a sudo of its own: an sshd in a private mount namespace.

The test's folder is its /run, and holds all that it has in place of the real machine's.
`deploy` logs in and may use sudo, `guest` needs a password for that, and `app` has no home.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.services.servers import Sshd
from tests.support.cli import ROOT, SAGACTL
from tests.support.services import find_program

IDS = {"root": 0, "deploy": 61001, "guest": 61002, "app": 61003, "sshd": 61004}
_SUDOERS = """\
Defaults env_reset, use_pty, !fqdn, !syslog, secure_path=/run/bin:/usr/sbin:/usr/bin:/sbin:/bin
deploy ALL=(ALL) NOPASSWD: ALL
guest ALL=(ALL) ALL
"""
_MOUNT = """
    for own in "$0"/etc/* "$0/var/tmp"; do mount -n --bind "$own" "${own#"$0"}"; done
    mount -n --bind "$0" /run
"""


def _python_for_all():
    """Covers a private folder that holds Python or the checkout with one that has only those."""
    needed = sorted({Path(each).resolve() for each in (sys.base_prefix, sys.prefix, ROOT)})
    closed = {up for path in needed for up in path.parents if not up.stat().st_mode & 0o001}
    hidden = {f"/run/kept/{n}": p for n, p in enumerate(needed) if closed & set(p.parents)}

    def bind(source, to):
        return [["mkdir", "-p", to], ["mount", "-n", "--bind", source, to]]

    commands = [
        *(command for kept, path in hidden.items() for command in bind(path, kept)),
        *(["mount", "-n", "-t", "tmpfs", "none", up] for up in sorted(closed, reverse=True)),
        *(command for kept, path in hidden.items() for command in bind(kept, path)),
    ]
    return "".join(f"{shlex.join(map(str, command))}\n" for command in commands)


class Machine(Sshd):
    def __init__(self, folder):
        if os.geteuid() or subprocess.run([find_program("unshare"), "-m", "true"]).returncode:
            pytest.skip("a private mount namespace needs root")
        find_program("sudo")
        self.folder = folder
        super().__init__(folder)
        self.client_config.write_text(f"User deploy\n{self.client_config.read_text()}")
        self.insist_on_loopback()

    def admit(self, folder):
        folder.chmod(0o755)
        for name in ("etc", "bin", "sshd", "var/tmp", "srv", "home"):
            (folder / name).mkdir(0o755, parents=True, exist_ok=True)
        for name in ("var/tmp", "srv"):
            (folder / name).chmod(0o777)
        for user in ("root", "deploy", "guest"):
            (folder / "home" / user).mkdir(0o700)
            os.chown(folder / "home" / user, IDS[user], IDS[user])
        forms = {
            "passwd": "{0}:x:{1}:{1}::/run/home/{0}:/bin/sh\n",
            "group": "{0}:x:{1}:\n",
            "shadow": "{0}:*:::::::\n",
        }
        for name, form in forms.items():
            (folder / "etc" / name).write_text("".join(form.format(*each) for each in IDS.items()))
        (folder / "etc/sudoers").write_text(_SUDOERS)
        (folder / "etc/sudoers").chmod(0o440)
        return "AuthorizedKeysFile /run/user.pub\nAllowUsers deploy guest"

    def start(self, program, *arguments):
        command = [find_program(program, "/usr/sbin"), *arguments]
        script = f'{_MOUNT}{_python_for_all()}exec "$@"'
        super().start("unshare", "-m", "sh", "-ec", script, self.folder, *command)

    def inside(self, user="root"):
        """The words that run a command there."""
        enter = ["nsenter", "-m", "-t", str(self._process.pid), "setpriv", "--init-groups"]
        return [*enter, f"--reuid={user}", f"--regid={user}"]

    def sagactl_of(self, user):
        """An `executable` that is sagactl there, with its journal in the user's home."""
        home = f"/run/home/{user}"
        variables = f"-u XDG_STATE_HOME -u TMPDIR HOME={home} SAGACTL_JOURNAL={home}/journal.db"
        words = f"{' '.join(self.inside(user))} env -C /run/srv {variables} {SAGACTL}"
        return self.install(f"sagactl-{user}", f'exec {words} "$@"')

    def install(self, name, script):
        """Puts a program first on sudo's PATH."""
        path = self.folder / "bin" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def lines(self, name):
        """Of a file in /run/srv, where every user can write."""
        path = self.folder / "srv" / name
        return path.read_text().splitlines() if path.exists() else []

    def records(self):
        return sorted(self.folder.glob("**/.sagactl-ssh/*"))


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.fixture
def machine(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("machine"))
    yield machine
    machine.stop()
