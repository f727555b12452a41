"""Ten templates on each of 20 hosts, against pyinfra and Ansible, and a large `source`."""

import ctypes
import filecmp
import getpass
import json
import os
import shutil
from contextlib import contextmanager
from functools import partial
from statistics import median

from tests.benchmarks.fleet import PR_SET_CHILD_SUBREAPER, family_cpu_s, shared_connections
from tests.benchmarks.servers import HERE, PEERS
from tests.benchmarks.workloads import show
from tests.services.servers import Sshd

AT_ONCE = 20
TEMPLATE = """\
# File NUMBER of {{ server }}
{% for n in range(30) %}
server web{{ n }} 10.0.0.{{ n }}:80 check
{% endfor %}
"""
ANSIBLE_CONFIG = """
[defaults]
forks = {forks}
strategy = {strategy}
strategy_plugins = {plugins}
interpreter_python = /usr/bin/python3
remote_tmp = {folder}/ansible-tmp
[ssh_connection]
pipelining = true
usetty = false
ssh_args = -F {config} -o ControlMaster=auto -o ControlPersist=60s
control_path_dir = {sockets}
"""


class Hosts(Sshd):
    """Every name leads to this one sshd, and a host's files are in the folder of its name."""

    def __init__(self, folder, size, files):
        super().__init__(folder)
        self.folder, self.names = folder, [f"web{n}" for n in range(size)]
        self.files = [f"{n}.conf" for n in range(files)]
        self.stop()
        # pyinfra uploads by SFTP, and by default sshd drops some of 20 logins at once.
        with (folder / "config").open("a") as config:
            config.write("\nSubsystem sftp internal-sftp\nMaxStartups 100\n")
        self.start("sshd", "-D", "-f", folder / "config")
        for name in self.names:
            (folder / name).mkdir()
            for file in self.files:
                (folder / name / file).write_text("old\n")

    def templates(self, variable):
        """Writes them with this name for the host. Returns each one's path by its file's name."""
        paths = {file: self.folder / f"{file}.j2" for file in self.files}
        for file, path in paths.items():
            path.write_text(TEMPLATE.replace("NUMBER", file).replace("{{ server", "{{ " + variable))
        return paths

    def check(self):
        servers = "".join(f"server web{n} 10.0.0.{n}:80 check\n" for n in range(30))
        for name in self.names:
            found = {path.name: path.read_text() for path in (self.folder / name).iterdir()}
            assert found == {file: f"# File {file} of {name}\n{servers}" for file in self.files}

    def saga(self, steps):
        loop = {"id": "hosts", "foreach": self.names, "host": "${{ item }}", "steps": steps}
        saga = {
            "defaults": {"ssh": {"config": str(self.client_config)}},
            "steps": [loop | {"concurrency": AT_ONCE}],
        }
        (path := self.folder / "saga.yaml").write_text(json.dumps(saga))
        return path


@contextmanager
def new_hosts(bench, size, files):
    (folder := bench.fresh("")).mkdir()
    hosts = Hosts(folder, size, files)
    try:
        yield hosts
    finally:
        hosts.stop()
        shutil.rmtree(folder)


def with_sagactl(bench, hosts):
    folder = f"{hosts.folder}/${{{{ item }}}}"
    steps = [
        {"id": f"file{n}", "file": {"path": f"{folder}/{file}", "template": template.name}}
        for n, (file, template) in enumerate(hosts.templates("item").items())
    ]
    return bench.sagactl("run", hosts.saga(steps), journal=bench.folder / "journal.db")


def with_pyinfra(bench, hosts):
    folder = hosts.folder
    known_hosts, inventory = folder / "known_by_port", folder / "inventory.py"
    known_hosts.write_text(f"[127.0.0.1]:{hosts.port} {(folder / 'host.pub').read_text()}")
    (folder / "no_config").touch()
    data = {
        "ssh_hostname": "127.0.0.1",
        "ssh_port": hosts.port,
        "ssh_user": getpass.getuser(),
        "ssh_key": str(folder / "user"),
        "ssh_config_file": str(folder / "no_config"),
        "ssh_known_hosts_file": str(known_hosts),
        "ssh_allow_agent": False,
        "ssh_look_for_keys": False,
        "folder": str(folder),
        "templates": {file: str(path) for file, path in hosts.templates("server").items()},
    }
    inventory.write_text(f"web = {[(name, data) for name in hosts.names]!r}\n")
    command = [PEERS / "venv/bin/pyinfra", "--yes", "--parallel", AT_ONCE, inventory]
    return bench.timed([*command, HERE / "peers/pyinfra_templates.py"])


def with_ansible(strategy, bench, hosts):
    playbook, config = hosts.folder / "playbook.yaml", hosts.folder / "ansible.cfg"
    folder = f"{hosts.folder}/{{{{ inventory_hostname }}}}"
    tasks = [
        {"template": {"src": str(template), "dest": f"{folder}/{file}"}}
        for file, template in hosts.templates("inventory_hostname").items()
    ]
    playbook.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    [plugins] = PEERS.glob("venv/lib/*/site-packages/ansible_mitogen/plugins/strategy")
    settings = {"forks": AT_ONCE, "strategy": strategy, "plugins": plugins, "folder": hosts.folder}
    command = [PEERS / "venv/bin/ansible-playbook", playbook, "-i", ",".join(hosts.names) + ","]
    env = {"ANSIBLE_CONFIG": str(config), "ANSIBLE_HOME": str(bench.folder), "LC_ALL": "C.UTF-8"}
    with shared_connections() as sockets:
        text = ANSIBLE_CONFIG.format(**settings, config=hosts.client_config, sockets=sockets)
        config.write_text(text)
        return bench.timed(command, env=env)


CONTENDERS = {
    "sagactl": with_sagactl,
    "pyinfra": with_pyinfra,
    "mitogen": partial(with_ansible, "mitogen_linear"),
    "ansible": partial(with_ansible, "linear"),
}


def deploy(bench, tool):
    """Seconds, and CPU seconds on both sides of ssh. The hosts are new, so nothing is connected."""
    with new_hosts(bench, max(bench.sized(20), 2), max(bench.sized(10), 2)) as hosts:
        cpu_before_s = family_cpu_s(os.getpid())
        seconds = tool(bench, hosts).seconds
        cpu_s = family_cpu_s(os.getpid()) - cpu_before_s
        hosts.check()
    return seconds, cpu_s


def templates(bench, nginx):
    # Shared connections leave their parents. This keeps them in the family, so that they count.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    names = [name for name in CONTENDERS if name in (bench.contenders or CONTENDERS)]
    results = bench.in_turns(*(partial(deploy, bench, CONTENDERS[n]) for n in names), times=3)
    medians = [[median(column) for column in zip(*each, strict=True)] for each in results]
    first_s, first_cpu_s = medians[0]
    for name, (seconds, cpu_s) in zip(names, medians, strict=True):
        figures = f"{seconds:.1f} s ({first_s / seconds:.2f})"
        show(f"Templates, {name}", f"{figures}; CPU {cpu_s:.1f} s ({first_cpu_s / cpu_s:.2f})")


def large_source(bench, nginx):
    size_mb = bench.sized(500)
    with new_hosts(bench, 1, 0) as hosts:
        source, copy = hosts.folder / "source", hosts.folder / hosts.names[0] / "copy"
        with source.open("wb") as file:
            file.writelines(os.urandom(10**6) for _ in range(size_mb))
        saga = hosts.saga([{"id": "copy", "file": {"path": str(copy), "source": str(source)}}])
        seconds, mb = bench.with_peak_mb("run", saga)
        assert filecmp.cmp(source, copy, shallow=False)
    show(f"A `source` of {size_mb} MB, over ssh", f"{mb:.0f} MB of memory; {seconds:.1f} s")
