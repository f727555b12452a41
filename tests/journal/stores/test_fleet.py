"""Three workers finish 5,000 sagas while they are killed and frozen and the database restarts."""

import signal
import threading
from collections import Counter, defaultdict

import pytest

from tests.journal.stores.journals import SHORT_LEASE, runs_in, sql
from tests.support.cli import wait_until
from tests.support.services import Postgres

WAVES, SAGAS_PER_WAVE = 20, 250
STEP = """
  - id: NAME
    idempotent: true
    http: {url: 'URL/do', json: {n: '${{ inputs.n }}'}}
    compensate: {http: {url: 'URL/undo', method: POST}}"""
# The database itself notes each event that comes from any session but that of the run's owner.
WITNESS = """
CREATE TABLE stale (run BIGINT);
CREATE FUNCTION witness() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO stale SELECT number FROM runs WHERE number = NEW.run
    AND right(owner, 12) IS DISTINCT FROM right(current_setting('application_name'), 12);
    RETURN NEW;
END $$;
CREATE TRIGGER witness BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION witness()"""


@pytest.fixture
def postgres():
    """Its own, since recovery syncs every database that other tests have left."""
    server = Postgres()
    yield server
    server.stop()


class Participant:
    """It honours keys, has a barrier, and refuses the last step of every fifth saga."""

    def __init__(self, server):
        self.effects = defaultdict(list)
        self._lock, self._applied, self._barred = threading.Lock(), {}, set()
        server.on("POST /do", self._do)
        server.on("POST /undo", self._undo)

    def _do(self, handler):
        key, step = handler.headers["Idempotency-Key"], handler.headers["Saga-Step"]
        n = handler.seen.json["n"]
        with self._lock:
            if key in self._barred or (step == "c" and n % 5 == 0):
                return 422
            if key not in self._applied:
                self._applied[key] = n
                self.effects[n].append(f"do {step}")
        return 201

    def _undo(self, handler):
        key = handler.headers["Saga-Forward-Key"]
        with self._lock:
            if key in self._applied and key not in self._barred:
                self.effects[self._applied[key]].append(f"undo {handler.headers['Saga-Step']}")
            self._barred.add(key)
        return 204


class Fleet:
    def __init__(self, cli, postgres):
        self._cli, self._postgres, self._address = cli, postgres, cli.journal
        self.workers = [self._start(machine) for machine in range(3)]

    def _start(self, machine):
        env = SHORT_LEASE | {"XDG_STATE_HOME": str(self._cli.folder / f"machine{machine}")}
        with (self._cli.folder / "log").open("a") as log:
            worker = self._cli.start("worker", "--quiet", env=env, stdout=log, stderr=log)
        enrolled = f"SELECT 1 FROM owners WHERE id LIKE '{worker.pid}@%'"
        wait_until(lambda: sql(self._address, enrolled), timeout=60)
        return worker

    def _busy_pids(self):
        owners = "SELECT DISTINCT owner FROM runs WHERE status IN ('running', 'compensating')"
        return {int(owner.partition("@")[0]) for (owner,) in sql(self._address, owners) if owner}

    def is_done(self):
        unfinished = "status NOT IN ('completed', 'compensated')"
        return not sql(self._address, f"SELECT 1 FROM runs WHERE {unfinished} LIMIT 1")

    def _victim(self):
        wait_until(lambda: self._busy_pids() or self.is_done(), timeout=60)
        busy = self._busy_pids()
        return max(self.workers, key=lambda worker: worker.pid in busy)

    def kill(self):
        victim = self._victim()
        victim.kill()
        victim.wait()
        machine = self.workers.index(victim)
        self.workers[machine] = self._start(machine)

    def freeze(self, meanwhile=None):
        victim = self._victim()
        victim.send_signal(signal.SIGSTOP)
        if meanwhile:
            meanwhile()
        lapsed = f"SELECT 1 FROM owners WHERE id LIKE '{victim.pid}@%' AND expires_at < now()"
        wait_until(lambda: sql(self._address, lapsed), timeout=60)
        wait_until(lambda: victim.pid not in self._busy_pids(), timeout=60)
        victim.send_signal(signal.SIGCONT)

    def restart_database(self):
        self._victim()
        self._postgres.crash()
        self._postgres.start()

    def freeze_and_restart_database(self):
        self.freeze(self.restart_database)


@pytest.mark.slow
def test_no_effect_is_lost_or_doubled_and_no_stale_owner_appends(cli, address, postgres, server):
    participant = Participant(server)
    steps = "".join(STEP.replace("NAME", name).replace("URL", server.url) for name in "abc")
    saga = cli.write(f"inputs: {{n: {{type: integer}}}}\nsteps:{steps}")
    cli("import", "/dev/null", code=0)
    sql(address, WITNESS)
    fleet = Fleet(cli, postgres)
    faults = [fleet.kill, fleet.freeze, fleet.restart_database, fleet.freeze_and_restart_database]
    for wave in range(WAVES):
        numbers = range(wave * SAGAS_PER_WAVE, (wave + 1) * SAGAS_PER_WAVE)
        rows = cli.write("\n".join(["n", *map(str, numbers)]), "rows.csv")
        cli("run", saga, "--batch", rows, "--detach", code=0)
        faults[wave % len(faults)]()
    wait_until(fleet.is_done, timeout=180)
    for worker in fleet.workers:
        worker.terminate()
    assert [worker.wait(60) for worker in fleet.workers] == [0] * 3

    done, undone = ["do a", "do b", "do c"], ["do a", "do b", "undo b", "undo a"]
    numbers = range(WAVES * SAGAS_PER_WAVE)
    assert participant.effects == {n: done if n % 5 else undone for n in numbers}
    statuses = [run.status for run in runs_in(address)]
    assert statuses == ["completed" if n % 5 else "compensated" for n in numbers]
    assert sql(address, "TABLE stale") == []

    [(taken_over,)] = sql(address, "SELECT count(*) FROM events WHERE type = 'run_resumed'")
    refused = sum("another process has taken" in line for line in cli.lines("log"))
    keys = Counter(seen.headers["Idempotency-Key"] for seen in server.requests)
    repeats = keys.total() - len(keys)
    print(f"{taken_over} takeovers, {refused} appends refused, {repeats} of {keys.total()} repeats")
    assert taken_over and refused and repeats
