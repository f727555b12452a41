"""Local stand-ins for all that the sample sagas talk to. They need only the standard library.

usage: python3 sagas/standins COMMAND

  start [IDLE_S]  Serve the HTTP stand-ins on loopback, unless they are up, and print their URL.
                  They exit after an idle hour, and come back at the same address.
  stop            End that server.
  state           Print all that the sagas can change, less logs, backups and tombstones.
  reset           Put the world back as it was at first.
  break TROUBLE   Make something go wrong. Each runbook names its troubles.
  mend            End every trouble.
  db, ca, hosts, ssh
                  The tools that the runbooks call.

Everything is kept in $SAGACTL_DEMO_DIR, by default ~/.cache/sagactl-demo.
"""

import sys
from importlib import import_module

import home

# Imported on demand, because a runbook may call a tool hundreds of times.
COMMANDS = {
    "start": "daemon.start",
    "serve": "daemon.serve",
    "stop": "daemon.stop",
    "state": "world.show",
    "reset": "world.reset",
    "break": "home.cause_trouble",
    "mend": "home.end_troubles",
    "db": "database.main",
    "ca": "certificates.ca",
    "hosts": "certificates.list_hosts",
    "ssh": "certificates.ssh",
}


def main(command: str = "", *arguments: str) -> None:
    if command not in COMMANDS:
        sys.exit(__doc__)
    if not home.WORLD.exists():
        import_module("world").create()
    home.log(command, *arguments)
    module, function = COMMANDS[command].split(".")
    getattr(import_module(module), function)(*arguments)


main(*sys.argv[1:])
