"""For each of runbooks/: its server's state, how a colleague changes it, and faults in its steps.

`state()` has an entry for what each step changes, and `other` for something beside them.
"""

import os
import subprocess
from pathlib import Path

from tests.journal.stores.journals import sql
from tests.services import faults
from tests.support.cli import wait_until
from tests.support.services import find_program

RUNBOOKS = Path(__file__).with_name("runbooks")


class Update:
    def __init__(self, cli):
        self.cli = cli

    def start(self):
        return self.cli.start("run", RUNBOOKS / f"{self.NAME}.yaml", "--json")

    def reject(self):
        """Makes the last step fail, which changes nothing itself."""
        self.cli.env["REJECTED"] = "yes"

    def close(self):
        pass


class Policies(Update):
    NAME, SERVER, STEPS = "rabbitmq", "rabbitmq", ("limit", "retire")
    _NAMES = {"limit": "orders", "retire": "legacy"}  # noqa: RUF012

    def __init__(self, cli, server, name, existed):
        super().__init__(cli)
        self._server, self._path = server, f"/policies/{name}"
        server.ask("PUT", f"/vhosts/{name}")
        self.gateway = faults.Gateway({"rabbitmq": server.port})
        cli.env["POLICIES_URL"] = f"{self.gateway.urls['rabbitmq']}/api{self._path}"
        cli.env["RABBITMQ_LOGIN"] = server.headers["Authorization"]
        # The runbook's PUT leaves out all but one of these.
        definition = {"max-length": 100, "overflow": "reject-publish"}
        old = {"priority": 7, "apply-to": "queues", "definition": definition}
        for policy in self._NAMES.values() if existed else ():
            self.put(policy, {"pattern": f"^{policy}$", **old})
        new = {"pattern": "^orders$", "priority": 0, "apply-to": "all"}
        self.wanted = {"limit": new | {"definition": {"max-length": 5000}}, "retire": None}

    def put(self, policy, fields):
        self._server.ask("PUT", f"{self._path}/{policy}", fields)

    def state(self):
        self.gateway.wait_out()
        found = {policy.pop("name"): policy for policy in self._server.ask("GET", self._path)}
        for policy in found.values():
            del policy["vhost"]
        return {step: found.pop(name, None) for step, name in self._NAMES.items()} | {
            "other": found
        }

    def change(self, what):
        fields = {"pattern": "^orders$", "definition": {"max-length": 42}}
        self.put(self._NAMES.get(what, what), fields)

    def refuse(self, step):
        self.gateway.disturb(step, lambda handler, forward: 403)

    def fail_after(self, step):
        def acts_but_500(handler, forward):
            forward()
            return 500

        self.gateway.disturb(step, acts_but_500)

    def lose_reply(self, step, direction):
        self.gateway.disturb(step, faults.lost_reply, direction=direction)

    def hold(self, step):
        self.gateway.disturb(step, held := faults.HeldReply())
        return held

    def has_met_its_fault(self):
        self.gateway.wait_out()
        return True

    def close(self):
        self.gateway.stop()


class Commands(Update):
    """Its steps and their snapshots call one program. `WRITES` matches the calls that write."""

    def _when(self, direction="forward"):
        writes = f'case "$*" in {self.WRITES}) true ;; *) false ;; esac'
        return f'[ "$SAGA_DIRECTION" = {direction} ] && {writes}'

    def refuse(self, step):
        faults.wrap_program(self.cli, self.PROGRAM, step, "exit 1", self._when())

    def fail_after(self, step):
        faults.wrap_program(self.cli, self.PROGRAM, step, '"$real" "$@"; exit 1', self._when())

    def lose_reply(self, step, direction):
        script = '"$real" "$@" > /dev/null; kill -9 $$'
        faults.wrap_program(self.cli, self.PROGRAM, step, script, self._when(direction))

    def hold(self, step):
        return faults.HeldProgram(self.cli, self.PROGRAM, step, when=self._when())

    def has_met_its_fault(self):
        return (self.cli.folder / "met").exists()


class RedisSettings(Commands):
    NAME, SERVER, STEPS = "redis", "redis", ("memory", "flag")
    PROGRAM, WRITES = "redis-cli", '*" set "* | *" del "*'

    def __init__(self, cli, server, name, existed):
        super().__init__(cli)
        self._ask, cli.env["REDIS_PORT"] = server.ask, str(server.port)
        self._ask("flushall")
        self._ask("config", "set", "maxmemory", "100mb" if existed else "0", "hz", "10")
        if existed:
            self._ask("set", "cache", "small")
        self.wanted = {"memory": str(2 * 1024**3), "flag": ["large"]}

    def state(self):
        words = self._ask("config", "get", "maxmemory", "hz")
        settings = dict(zip(words[::2], words[1::2], strict=True))
        flag = self._ask("get", "cache") if self._ask("keys", "*") else None
        return {"memory": settings["maxmemory"], "flag": flag, "other": settings["hz"]}

    def change(self, what):
        changes = {"memory": "config set maxmemory 3gb", "other": "config set hz 20"}
        self._ask(*changes[what].split())


class PostgresSettings(Commands):
    NAME, SERVER, STEPS = "postgres", "postgres", ("memory", "logging")
    PROGRAM, WRITES = "psql", "*ALTER* | *old=*"
    _NAMES = {"memory": "work_mem", "logging": "log_temp_files", "other": "temp_buffers"}  # noqa: RUF012
    _DEFAULTS = {"memory": "4MB", "logging": "-1", "other": "8MB"}  # noqa: RUF012

    def __init__(self, cli, server, name, existed):
        super().__init__(cli)
        self._url = server.url("postgres")
        cli.env |= {"PGHOST": "127.0.0.1", "PGPORT": str(server.port), "PGDATABASE": "postgres"}
        cli.env |= {"PGUSER": "saga", "PGPASSWORD": server.PASSWORD}
        if existed:
            self._alter("SET work_mem = '8MB'", "SET log_temp_files = '10MB'")
        self.wanted = {"memory": "64MB", "logging": None}

    def _alter(self, *changes):
        for change in changes:
            sql(self._url, f"ALTER SYSTEM {change}")
        sql(self._url, "SELECT pg_reload_conf()")

    def state(self):
        """What ALTER SYSTEM has written, once the server is seen to have loaded it."""
        query = "SELECT name, setting FROM pg_file_settings WHERE sourcefile ~ 'auto.conf$'"
        written = dict(sql(self._url, query))
        state = {what: written.get(name) for what, name in self._NAMES.items()}
        loaded = [tuple(state[what] or self._DEFAULTS[what] for what in state)]
        show = ", ".join(f"current_setting('{name}')" for name in self._NAMES.values())
        wait_until(lambda: sql(self._url, f"SELECT {show}") == loaded, timeout=10)
        return state

    def change(self, what):
        self._alter(f"SET {self._NAMES[what]} = '32MB'")

    def skip_reload(self, step, direction):
        if direction == "forward":
            faults.wrap_program(self.cli, "psql", step, "exit 2", 'echo "$*" | grep -q reload')
        else:
            script = 'grep -v reload | "$real" "$@"; exit 2'
            faults.wrap_program(self.cli, "psql", step, script, self._when(direction))

    def close(self):
        self._alter("RESET ALL")


class Tags(Commands):
    NAME, SERVER, STEPS = "git", None, ("tag", "publish")
    PROGRAM, WRITES = "git", "tag* | push* | update-ref*"

    def __init__(self, cli, server, name, existed):
        super().__init__(cli)
        self._clone, self._origin = cli.folder / "clone", cli.folder / "origin"
        cli.env = {key: value for key, value in cli.env.items() if not key.startswith("GIT_")}
        cli.env |= {"GIT_CONFIG_GLOBAL": os.devnull, "CLONE": str(self._clone)}
        self._program = [find_program("git"), "-c", "user.name=A", "-c", "user.email=a@example.com"]
        self._git("init", "--bare", "--template=", self._origin, at=cli.folder)
        self._git("clone", "--template=", self._origin, self._clone, at=cli.folder)
        for message in ("old", "other", "new"):
            self._git("commit", "--allow-empty", "-m", message)
        if existed:  # An annotated tag, whose message must come back with it.
            self._git("tag", "-m", "The last release", "stable", "HEAD~2")
            self._git("push", "origin", "stable")
        self.wanted = dict.fromkeys(self.STEPS, self._git("rev-parse", "HEAD"))

    def _git(self, *words, at=None):
        options = {"cwd": at or self._clone, "env": self.cli.env, "stderr": subprocess.DEVNULL}
        return subprocess.check_output([*self._program, *words], text=True, **options).strip()

    def state(self):
        def tag(name, at=None):
            return self._git("tag", "--list", "--format=%(objectname)", name, at=at)

        return {"tag": tag("stable"), "publish": tag("stable", self._origin), "other": tag("beta")}

    def change(self, what):
        self._git("tag", "--force", "beta" if what == "other" else "stable", "HEAD~1")


UPDATES = (Policies, RedisSettings, PostgresSettings, Tags)
