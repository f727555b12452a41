"""sagas/fleet.yaml against the same work under Ansible, on 20 hosts, from cold."""

import ctypes
import json
import os
import subprocess
import uuid
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks.servers import HERE, PEERS
from tests.benchmarks.workloads import show
from tests.services.fleet import NEW, Fleet
from tests.support.cli import wait_until
from tests.support.standins import SAGAS

PR_SET_CHILD_SUBREAPER = 36
ANSIBLE_CONFIG = """
[defaults]
forks = 5
strategy = {strategy}
interpreter_python = /usr/bin/python3
[ssh_connection]
pipelining = true
usetty = false
ssh_args = -o ControlMaster=auto -o ControlPersist=60s
control_path_dir = {sockets}
"""


def family_cpu_s(pid):
    """That of a process and all its descendants, living or reaped."""
    seconds = 0
    with suppress(FileNotFoundError, ProcessLookupError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        seconds += sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            seconds += sum(map(family_cpu_s, children.read_text().split()))
    return seconds


def with_sagactl(bench, hosts):
    names = json.dumps([host.name for host in hosts.hosts])
    inputs = ["-i", f"url={hosts.release_url}", "-i", f"hosts={names}"]
    journal = bench.folder / "journal.db"
    return bench.sagactl("run", SAGAS / "fleet.yaml", *inputs, journal=journal, env=hosts.env)


def with_ansible(module, strategy, bench, hosts):
    playbook, config = bench.fresh(".yaml"), bench.fresh(".cfg")
    tasks = (HERE / "peers/fleet_playbook.yaml").read_text()
    playbook.write_text(tasks.replace(" shell: ", f" {module}: "))
    command = [PEERS / "venv/bin/ansible-playbook", playbook]
    command += ["-i", ",".join(host.name for host in hosts.hosts)]
    command += ["-e", f"url={hosts.release_url}", "-e", f"release={uuid.uuid4()}"]
    env = {"ANSIBLE_CONFIG": str(config), "ANSIBLE_HOME": str(bench.folder), "LC_ALL": "C.UTF-8"}
    with shared_connections() as sockets:
        config.write_text(ANSIBLE_CONFIG.format(strategy=strategy, sockets=sockets))
        return bench.timed(command, env=hosts.env | env)


@contextmanager
def shared_connections():
    """A folder for the sockets of ssh's masters, which are stopped afterwards."""
    with TemporaryDirectory() as sockets:
        try:
            yield sockets
        finally:
            for socket in Path(sockets).iterdir():
                hang_up = ["ssh", "-F", "none", "-S", socket, "-O", "exit", "any"]
                subprocess.run(hang_up, check=True, capture_output=True)
            wait_until(lambda: not os.listdir(sockets))


def deploy(bench, tool):
    """Seconds, and CPU seconds on both sides of ssh. The hosts are new, so nothing is connected."""
    (folder := bench.fresh("")).mkdir()
    hosts = Fleet(folder)
    try:
        cpu_before_s = family_cpu_s(os.getpid())
        seconds = tool(bench, hosts).seconds
        cpu_s = family_cpu_s(os.getpid()) - cpu_before_s
        assert all(host.serves() == {NEW} for host in hosts.hosts)
    finally:
        hosts.stop()
    return seconds, cpu_s


def fleet(bench, nginx):
    # Shared connections leave their parents. This keeps them in the family, so that they count.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    tools = {"sagactl": with_sagactl}
    for module in ("shell", "raw"):
        for strategy in ("linear", "free"):
            tools[f"Ansible, `{module}`, {strategy}"] = partial(with_ansible, module, strategy)
    results = bench.in_turns(*(partial(deploy, bench, tool) for tool in tools.values()), times=5)
    medians = [[median(column) for column in zip(*each, strict=True)] for each in results]
    our_s, our_cpu_s = medians[0]
    for name, (seconds, cpu_s) in zip(tools, medians, strict=True):
        figures = f"{seconds:.1f} s ({our_s / seconds:.2f})"
        show(f"20 hosts, {name}", f"{figures}; CPU {cpu_s:.1f} s ({our_cpu_s / cpu_s:.2f})")
