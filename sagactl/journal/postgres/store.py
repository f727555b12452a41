"""Reads and writes a journal in PostgreSQL.

Writers take turns at an advisory lock, and a lease shows that an owner is alive. Each commit renews
the lease and raises a count, by which a commit whose reply was lost is recognised. A call is
launched only within half a lease of the commit that recorded it.
"""

import logging
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from hashlib import sha256
from itertools import count
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from sagactl.errors import JournalError, UsageError
from sagactl.journal.address import BadUrlError, without_password
from sagactl.journal.postgres.link import Answered, Link
from sagactl.journal.postgres.lock import AT_LOCK, IS_OWNERS_SESSION, TAKE_LOCK, Lookout
from sagactl.journal.postgres.outage import Outages
from sagactl.journal.store import (
    FORMAT_VERSION,
    ConnectionLostError,
    Row,
    refuse_if_in_use,
    refuse_if_newer,
    state_folder,
    steady_time,
)
from sagactl.journal.workspace import Workspace


def _lease_s() -> float:
    text = os.environ.get("SAGACTL_LEASE") or "15"
    with suppress(ValueError):
        if 0.1 <= float(text) <= 86_400:
            return float(text)
    raise UsageError(
        f"SAGACTL_LEASE must be a number of seconds from 0.1 to 86400, such as 30, not {text!r}"
    )


LEASE_S = _lease_s()
# In leases. The server ends a transaction that `_EVICT` misses before its waiters give up.
_LONGEST_IDLE, _LONGEST_STALL = 4, 5
_MOST_ROWS, _ROWS_STEP = 256, 16
# A cursor that is kept holds on to its last values.
_MOST_KEPT_PARAMETERS = 32
# A link that has gone silent is given up in seconds, not in the system's two hours.
_CONNECTION_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
    # Of several hosts, or after a failover, never a standby.
    "target_session_attrs": "primary",
}
_EXPIRY = f"clock_timestamp() + interval '{LEASE_S} seconds'"
# For writes on which no call depends: they commit even while a standby is away.
_UNREPLICATED = "SELECT set_config('synchronous_commit', 'local', true)"
# A process that was frozen in the middle of a transaction must not hold up the others for ever.
_EVICT = f"""SELECT pg_terminate_backend(pid) FROM {AT_LOCK} JOIN owners ON {IS_OWNERS_SESSION}
WHERE granted AND expires_at < clock_timestamp() AND wait_event IS DISTINCT FROM 'SyncRep'"""
# Nobody can renew a lease while the server is down, so all get a lease's time once it is back.
_IS_LEASED = f"""greatest(expires_at, pg_postmaster_start_time() + interval '{LEASE_S} seconds')
> clock_timestamp()"""
# A promotion leaves that time as it was, and no role but the server's own is told when it came.
# So a lease that was running at the old primary's last commit holds until a writer extends it.
_IS_CUT_OFF = f"""(NOT pg_is_in_recovery() AND pg_last_xact_replay_timestamp()
BETWEEN expires_at - interval '{LEASE_S} seconds' AND expires_at)"""
# psycopg warns of a pipeline that a lost connection has cut short, which is dealt with here.
logging.getLogger("psycopg").setLevel(logging.ERROR)


class Postgres:
    is_shared = has_item_terms = True

    def __init__(self, url: str) -> None:
        self.name = without_password(url)
        try:
            self._settings: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            raise BadUrlError from None  # psycopg's message may quote the password.
        self._settings |= {"application_name": "sagactl", "client_encoding": "UTF8"}
        self._outages = Outages(self.name)
        self._trusts_all_until = 0.0
        # A cursor that repeats its statement need not work out again how to convert the values.
        self._cursor_for = lru_cache(maxsize=16)(_new_cursor)
        place = [self._settings.get(name) for name in ("host", "port", "dbname")]
        digest = sha256(repr(place).encode()).hexdigest()[:16]
        self.workspace = Workspace(os.path.join(state_folder(), f"postgres-{digest}"))
        self.in_transaction = False
        self._site = self.workspace.site(create=False)
        with self._failures():
            self._link = self._connect()
            self.version = self._format()
            self._is_cut_off = _IS_CUT_OFF if self._tells_of_promotion() else "false"

    @property
    def _connection(self) -> psycopg.Connection[Row]:
        return self._link.connection

    def _connect(self) -> Link:
        return Link(self._settings, self._session())

    def _session(self) -> dict[str, str]:
        return {
            "application_name": self._settings["application_name"],
            "idle_in_transaction_session_timeout": f"{LEASE_S * _LONGEST_IDLE * 1000:.0f}",
        }

    def _tells_of_promotion(self) -> bool:
        """A hosted server may lack the function, or keep it from this role."""
        try:
            self._connection.execute("SELECT pg_last_xact_replay_timestamp()")
        except (psycopg.NotSupportedError, psycopg.ProgrammingError):
            return False
        return True

    def _format(self) -> int:
        connection = self._connection
        if connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
            raise JournalError(f"{self.name} cannot hold every text; use a database in UTF8")
        sql = "SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace('sagactl')"
        if not (tables := {name for (name,) in connection.execute(sql)}):
            return 0
        versions = []
        if {"format", "owners"} <= tables:
            versions = connection.execute("SELECT version FROM sagactl.format").fetchall()
        if not versions:
            raise JournalError(
                f"the schema sagactl of {self.name} is not a journal; it was left untouched"
            )
        refuse_if_newer(self.name, versions[0][0])
        return int(versions[0][0])

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, OSError) as error:
            raise JournalError(f"journal {self.name}: {' '.join(str(error).split())}") from None

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        if not self.version:
            return []
        if self.in_transaction:
            return self.execute(sql, parameters).fetchall()
        with self._failures():
            while True:
                try:
                    return self._link.rows(_numbered(sql), parameters)
                except psycopg.Error:
                    if not self._connection.closed:
                        raise
                    self._outages.wait_out(self._reconnect)

    def execute(self, sql: str, parameters: Sequence[object] = (), /) -> psycopg.Cursor[Row]:
        """Only inside a transaction."""
        if len(parameters) > _MOST_KEPT_PARAMETERS:
            return self._connection.execute(_numbered(sql), parameters)
        return self._cursor_for(self._connection, sql).execute(_numbered(sql), parameters)

    def _reconnect(self) -> None:
        self._link = self._connect()
        # What cut this process off may have kept the others from renewing their leases.
        self._trusts_all_until = steady_time() + LEASE_S

    def is_alive(self, owner: str) -> bool:
        """By its lease. On this machine its file lock also tells, at once, if it has died."""
        sql = f"SELECT site, {_IS_LEASED} OR {self._is_cut_off} FROM owners WHERE id = ?"
        for site, is_leased in self.rows(sql, [owner]):
            is_dead = site is not None and site == self._site and not self.workspace.is_alive(owner)
            return not is_dead and (is_leased or steady_time() < self._trusts_all_until)
        return False

    def close(self) -> None:
        self._connection.close()


class WritablePostgres(Postgres):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.lease_valid_until = 0.0
        self._commits = 0
        with self._failures():
            self.workspace.create()
            with self.workspace.exclusive():
                self.owner = self.workspace.enrol(re.sub(r"[^\w.-]", "", os.uname().nodename))
                self._site = self.site = self.workspace.site()
            self._settings["application_name"] = f"sagactl {self.owner[-12:]}"
            self._link.configure(self._session())
            if self._link.is_pooled:
                # A pooler that allows no transactions says so now.
                self._link.run("BEGIN")
                self._link.run("ROLLBACK")
            if self.version < FORMAT_VERSION:
                self._migrate()
            forget = "DELETE FROM owners WHERE expires_at < now() - interval '1 day'"
            script = f"{_UNREPLICATED}; {forget}; {self._grace()}; {self._renewal()}"
            self._link.run(self._link.with_set_up(script))
        self._closed = threading.Event()
        threading.Thread(target=self._keep_lease, daemon=True).start()

    def _migrate(self) -> None:
        from sagactl.journal.migrations import postgres_schema, upgrade_postgres

        try:
            self._begin()
            # Another process may have done it while this one waited for the lock.
            version = self._format()
            if not version:
                # `IF NOT EXISTS` would need the right to create one even where there is one.
                if not self._connection.execute("SELECT current_schema").fetchall()[0][0]:
                    self._connection.execute("CREATE SCHEMA sagactl")
                self._connection.execute(postgres_schema())
            elif version < FORMAT_VERSION:
                owners = [owner for (owner,) in self.rows("SELECT id FROM owners")]
                refuse_if_in_use(self.name, filter(self.is_alive, owners))
                upgrade_postgres(self, version)
            self._link.run("COMMIT", self._wait)
        except BaseException:
            self._link.roll_back()
            raise
        finally:
            self.in_transaction = False
        self.version = FORMAT_VERSION

    def _begin(self) -> None:
        self._link.run(f"BEGIN; {self._link.with_set_up(TAKE_LOCK)}", self._wait)
        self.in_transaction = True

    def _wait(self, has_answered: Answered) -> None:
        self._outages.wait_for_answer(
            has_answered, lambda: Lookout(self._connect), LEASE_S * _LONGEST_STALL
        )

    def _reconnect(self) -> None:
        backend = self._link.backend
        super()._reconnect()
        # The server may not have noticed the cut, and would keep the old session's lock for it.
        sql = f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE (pid = $1 OR pid IN (SELECT pid FROM {AT_LOCK}))
        AND application_name = $2 AND pid != pg_backend_pid()"""
        # A pooler's session may be serving another client by now.
        old = 0 if self._link.is_pooled else backend
        self._link.rows(sql.encode(), [old, self._settings["application_name"]])

    def _renewal(self) -> str:
        """Renews the lease and records the count of commits, which `_confirm` checks."""
        site = "NULL" if self.site is None else f"'{self.site}'"
        return f"""INSERT INTO owners VALUES ('{self.owner}', {site}, {_EXPIRY}, {self._commits})
        ON CONFLICT (id)
        DO UPDATE SET expires_at = excluded.expires_at, commits = excluded.commits"""

    def _extension(self) -> str:
        return f"UPDATE owners SET expires_at = {_EXPIRY} WHERE id = '{self.owner}'"

    def _grace(self) -> str:
        """Gives the owners that a failover cut off one lease from now."""
        return f"""UPDATE owners SET expires_at = {_EXPIRY}
        WHERE id IN (SELECT id FROM owners WHERE {self._is_cut_off} FOR UPDATE SKIP LOCKED)"""

    def _keep_lease(self) -> None:
        link = None
        while not self._closed.wait(LEASE_S / 5):
            try:
                link = link or self._connect()
                link.run(link.with_set_up(f"{_UNREPLICATED}; {self._extension()}; {self._grace()}"))
                # Last, since it fails for a session of another role.
                link.run(link.with_set_up(_EVICT))
            except psycopg.Error:
                if link is not None and link.connection.closed:
                    link = None
        if link is not None:
            link.connection.close()

    def is_alive(self, owner: str) -> bool:
        return owner == self.owner or super().is_alive(owner)

    def close(self) -> None:
        self._closed.set()
        with suppress(psycopg.Error):
            leave = f"DELETE FROM owners WHERE id = '{self.owner}'"
            self._link.run(self._link.with_set_up(f"{_UNREPLICATED}; {leave}"))
        super().close()
        self.workspace.leave(self.owner)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._commits += 1
        with self._failures():
            try:
                self._begin()
                yield
                # Half of the lease, which leaves a call that starts now time to get on its way.
                self.lease_valid_until = steady_time() + LEASE_S / 2
                self._link.run(f"{self._renewal()}; COMMIT", self._wait)
                # A commit whose wait for a standby is cancelled succeeds, with only a warning.
                is_confirmed = not self._link.was_warned
            except BaseException as error:
                self._link.roll_back()
                if not (self._connection.closed and isinstance(error, psycopg.Error)):
                    raise
                is_confirmed = False
            finally:
                self.in_transaction = False
            if not (is_confirmed or self._confirm()):
                raise ConnectionLostError(f"journal {self.name}: the connection was lost")

    def _confirm(self) -> bool:
        """Whether the last transaction has committed, on the synchronous standbys too.

        Seeing it proves too little: the primary shows a commit that a failover would lose. So the
        question is itself a write, which a standby can confirm only after all that came before.
        """
        # Once the lock can be had, the transaction that was cut off has ended one way or the other.
        question = f"{TAKE_LOCK}; {self._extension()} AND commits = {self._commits} RETURNING 1"
        while True:
            if self._connection.closed:
                self._outages.wait_out(self._reconnect)
            try:
                found = self._link.run(self._link.with_set_up(question), self._wait)
                if not self._link.was_warned:
                    return bool(found)
            except psycopg.Error:
                if not self._connection.closed:
                    raise

    def executemany(self, sql: str, rows: Iterable[Sequence[object]], /) -> None:
        """Inserts many rows with each statement, which is much quicker than one at a time."""
        rows = list(rows)
        if marks := re.search(r"(?<=VALUES )\([?, ]+\)", sql):
            for chunk in _in_usual_sizes(rows):
                wide = sql.replace(marks[0], ", ".join([marks[0]] * len(chunk)))
                self.execute(wide, [value for row in chunk for value in row])
        elif len(rows) == 1:
            self.execute(sql, rows[0])
        elif rows:
            self._connection.cursor().executemany(_numbered(sql), rows)

    def insert(self, sql: str, parameters: Sequence[object]) -> int:
        return int(self.execute(f"{sql} RETURNING number", parameters).fetchall()[0][0])


def _new_cursor(connection: psycopg.Connection[Row], sql: str) -> psycopg.Cursor[Row]:
    return connection.cursor()


def _in_usual_sizes(rows: list[Sequence[object]]) -> Iterator[list[Sequence[object]]]:
    """Planning an insert costs as much as running it, so few sizes are used, and stay prepared."""
    start = 0
    while left := min(len(rows) - start, _MOST_ROWS):
        size = left - left % _ROWS_STEP or left
        yield rows[start : start + size]
        start += size


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()
