"""Sagas of requests to one participant, and the ways in which their runs come to need a person."""

import json
import shlex
import sqlite3
from contextlib import closing

from tests.support.processes import held_pid, kill


class Shop:
    """Step `a` posts to `/a`, and is undone at `/undo/a`. A step called `no` is refused."""

    def __init__(self, cli, server):
        self._cli, self._server = cli, server
        server.on("POST /no", 422)

    def post(self, path):
        return {"http": {"method": "POST", "url": f"{self._server.url}/{path}"}}

    def step(self, id, undo=None, **keys):
        return {"id": id, **self.post(id), "compensate": self.post(undo or f"undo/{id}"), **keys}

    def write(self, *steps, file="saga.yaml", **keys):
        once = {"retry": {"attempts": 1}, "compensation_retry": {"attempts": 1}}
        return self._cli.write(json.dumps({"defaults": once, "steps": steps, **keys}), file)

    def run(self, *steps, code, env=None, **keys):
        return self._cli("run", self.write(*steps, **keys), "--json", code=code, env=env).json

    def get_stuck(self, env=None, **keys):
        """At `b`, with `a` in place."""
        self._server.on("POST /undo/b", 500)
        return self.run(*map(self.step, ["a", "b", "no"]), code=4, env=env, **keys)

    def kill_in(self, *steps, **keys):
        """Kills the runner during a command that is `HELD`, and returns that command's id."""
        process = self._cli.start("run", self.write(*steps, **keys))
        pid = held_pid(self._cli)
        kill(process)
        return pid

    @property
    def paths(self):
        return [seen.path[1:] for seen in self._server.requests]

    def type(self, run, words, code):
        """Types the one suggested command that has these words."""
        [command] = [command for command in run["next"] if words in command]
        return self._cli(
            *shlex.split(command.replace("WHY", "checked"))[1:], "--json", code=code
        ).json

    def sql(self, statement):
        with closing(sqlite3.connect(self._cli.journal)) as db, db:
            return db.execute(statement).fetchall()

    def recorded(self, type):
        """The data of each event of this type."""
        rows = self.sql(f"SELECT data FROM events WHERE type = '{type}' ORDER BY run, seq")
        return [json.loads(data) for (data,) in rows]
