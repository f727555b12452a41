"""Web hosts for sagas/fleet.yaml: one sshd, and for each host a key, a home folder and an nginx."""

import getpass
import os
import shutil
import socket
import subprocess
import tarfile

from tests.services.servers import Sshd, send
from tests.support.cli import wait_until
from tests.support.daemons import free_port, start_server, stop_server
from tests.support.services import find_program

NGINX = """
daemon off; user {user}; pid nginx.pid;
events {{}}
http {{
  access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
  uwsgi_temp_path .; scgi_temp_path .;
  server {{ listen 127.0.0.1:{port}; {site} }}
}}
"""
# The page comes from the link, and /version from the config, so only a reload changes both.
RELEASE_CONFIG = """
include settings-{version}.conf;
location = /page {{ try_files /shop/current/page =404; }}
location = /version {{
  if (-f $document_root/sick-{version}) {{ return 503; }}
  return 200 {version};
}}
"""
OLD, NEW = "1.0", "2.0"


def nginx_config(port, site):
    return NGINX.format(user=getpass.getuser(), port=port, site=site)


def write_program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def write_release(folder, version):
    folder.mkdir(parents=True)
    (folder / "VERSION").write_text(version)
    (folder / "page").write_text(version)
    (folder / "nginx.conf").write_text(RELEASE_CONFIG.format(version=version))


class Host:
    """It starts with the old release. Its `nginx` and `curl` reach only its own server."""

    def __init__(self, home):
        self.home, self.name, self.port = home, home.name, free_port()
        write_release(home / "shop/releases" / OLD, OLD)
        (home / "shop/current").symlink_to(f"releases/{OLD}")
        for version in (OLD, NEW):
            (home / f"settings-{version}.conf").touch()
        config = nginx_config(self.port, f"root {home}; include shop/current/nginx.conf;")
        (home / "nginx.conf").write_text(config)
        self.first_files = self.files()
        self._programs = {
            "curl": f"{find_program('curl')} -q --noproxy '*' --connect-to ::127.0.0.1:{self.port}",
            "nginx": f"{find_program('nginx', '/usr/sbin')} -p {home} -c nginx.conf -e stderr",
        }
        for name, command in self._programs.items():
            write_program(home / "bin" / name, f'exec {command} "$@"')
        keygen = [find_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", ""]
        subprocess.run([*keygen, "-f", home / "key"], check=True)
        self.nginx = start_server([home / "bin/nginx"], self.port)
        # It writes this once it has the port, so what answered is not another run's server.
        wait_until((home / "nginx.pid").exists)

    @property
    def authorized_key(self):
        enter = f"cd {self.home}; HOME=$PWD PATH=$PWD/bin:$PATH"
        key = (self.home / "key.pub").read_text()
        return f'restrict,command="{enter}; eval \\"$SSH_ORIGINAL_COMMAND\\"" {key}'

    def serves(self):
        """The release of its page, and that of the config which nginx has loaded."""
        return {send(self.port, "GET", path)[1].decode() for path in ("/page", "/version")}

    def files(self):
        shop = self.home / "shop"
        return sorted(str(path.relative_to(shop)) for path in shop.rglob("*"))

    def log_calls(self, program, then=":"):
        """Has the program note each call, and run `then` once it has acted."""
        real = self._programs.get(program) or shutil.which(program)
        note = f"echo {program} >> {self.home}/calls"
        write_program(self.home / "bin" / program, f'{note}; {real} "$@" || exit; {then}')

    def calls(self):
        return (self.home / "calls").read_text().split()

    def reject_new_config(self):
        (self.home / f"settings-{NEW}.conf").unlink()

    def sicken_on_new_release(self):
        (self.home / f"sick-{NEW}").touch()


class Fleet:
    """With `env`, `ssh` knows the hosts by name and reads none of the user's files."""

    def __init__(self, folder, size=20):
        write_release(folder / "build", NEW)
        with tarfile.open(folder / "shop.tgz", "w:gz") as archive:
            archive.add(folder / "build", ".")
        self.release_url = (folder / "shop.tgz").as_uri()
        self.hosts = [Host(folder / f"web{number}") for number in range(1, size + 1)]
        self._folder, self._sshd, self._dead_ends = folder, Sshd(folder), {}
        (folder / "user.pub").write_text("".join(host.authorized_key for host in self.hosts))
        self._write_config()
        write_program(folder / "bin/ssh", f'exec {shutil.which("ssh")} -F {folder}/ssh_config "$@"')
        self.env = {"PATH": f"{folder}/bin:{os.environ['PATH']}"}

    def _write_config(self):
        # The first value of an option wins, and keys are offered in order.
        ports = {name: end.getsockname()[1] for name, end in self._dead_ends.items()}
        lines = [
            *(f"Host {name}\nPort {port}\nConnectTimeout 600" for name, port in ports.items()),
            *(f"Host {host.name}\nIdentityFile {host.home}/key" for host in self.hosts),
            f"Host *\n{self._sshd.client_config.read_text()}",
        ]
        (self._folder / "ssh_config").write_text("\n".join(lines))

    def cut_off(self, host, is_silent=False):
        """Its port for ssh then refuses connections, or accepts them and says nothing.

        Returns a function that closes the port.
        """
        self._dead_ends[host.name] = end = socket.socket()
        end.bind(("127.0.0.1", 0))
        if is_silent:
            end.listen()
        self._write_config()
        return end.close

    def stop(self):
        for end in self._dead_ends.values():
            end.close()
        self._sshd.stop()
        for host in self.hosts:
            stop_server(host.nginx)
