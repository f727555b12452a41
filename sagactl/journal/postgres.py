"""The journal in PostgreSQL, for several machines at once."""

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

from sagactl.errors import JournalError
from sagactl.journal.address import BadUrlError, without_password
from sagactl.journal.outage import Outages
from sagactl.journal.store import (
    FORMAT_VERSION,
    ConnectionLostError,
    refuse_if_newer,
    state_folder,
    steady_time,
)
from sagactl.journal.workspace import Workspace

LEASE_S = float(os.environ.get("SAGACTL_LEASE", "15"))
_WRITE_LOCK = int.from_bytes(b"SAGA")
_MOST_ROWS, _ROWS_STEP = 256, 16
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
# The tables start empty, and a plan made for them then would go on reading them whole. The rest
# overrules what the server or the role may have set. The idle timeout is for whom `_EVICT` misses.
_SESSION = f"""SET search_path = sagactl; SET enable_seqscan = off; SET jit = off;
SET default_transaction_isolation = 'read committed'; SET extra_float_digits = 3;
SET statement_timeout = 0; SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = {int(LEASE_S * 4000)};
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'"""
# A process that was frozen in the middle of a transaction must not hold up the others for ever.
_EVICT = f"""SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
JOIN owners ON application_name = 'sagactl ' || right(owners.id, 12)
WHERE locktype = 'advisory' AND objid = {_WRITE_LOCK} AND granted
AND expires_at < clock_timestamp()"""
# Nobody can renew a lease while the server is down, so all get a lease's time once it is back.
_IS_LEASED = f"""greatest(expires_at, pg_postmaster_start_time() + interval '{LEASE_S} seconds')
> clock_timestamp()"""
# It warns of a pipeline that a lost connection has cut short, which is dealt with here.
logging.getLogger("psycopg").setLevel(logging.ERROR)


class Postgres:
    is_shared = True

    def __init__(self, url: str) -> None:
        self.name = without_password(url)
        try:
            self._settings: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            raise BadUrlError from None  # Its own words may quote the password.
        self._settings |= {"application_name": "sagactl", "client_encoding": "UTF8"}
        self._outages = Outages(self.name)
        self._trusts_all_until = 0.0
        place = [self._settings.get(name) for name in ("host", "port", "dbname")]
        digest = sha256(repr(place).encode()).hexdigest()[:16]
        self.workspace = Workspace(os.path.join(state_folder(), f"postgres-{digest}"))
        self.in_transaction = False
        self._site = self.workspace.site(create=False)
        with self._failures():
            self._connection = self._connect()
            self._version = self._format()

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(
            autocommit=True, cursor_factory=psycopg.RawCursor, **self._settings
        )
        connection.prepared_max = 256
        connection.execute(_SESSION)
        return connection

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

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        if not self._version:
            return []
        if self.in_transaction:
            return self._connection.execute(_numbered(sql), parameters).fetchall()
        with self._failures():
            while True:
                try:
                    return self._connection.execute(_numbered(sql), parameters).fetchall()
                except psycopg.Error:
                    if not self._connection.closed:
                        raise
                    self._outages.wait_out(self._reconnect)

    def _reconnect(self) -> None:
        self._connection = self._connect()
        # What cut this process off may have kept the others from renewing their leases.
        self._trusts_all_until = steady_time() + LEASE_S

    def is_alive(self, owner: str) -> bool:
        """By its lease. On this machine its file lock also tells, at once, if it has died."""
        sql = f"SELECT site, {_IS_LEASED} FROM owners WHERE id = ?"
        for site, is_leased in self.rows(sql, [owner]):
            is_dead = site is not None and site == self._site and not self.workspace.is_alive(owner)
            return not is_dead and (is_leased or steady_time() < self._trusts_all_until)
        return False

    def close(self) -> None:
        self._connection.close()


class WritablePostgres(Postgres):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.sure_until = 0.0
        self._commits = 0
        with self._failures():
            self.workspace.create()
            with self.workspace.exclusive():
                self.owner = self.workspace.enrol(re.sub(r"[^\w.-]", "", os.uname().nodename))
                self._site = self.site = self.workspace.site()
            self._settings["application_name"] = name = f"sagactl {self.owner[-12:]}"
            self._connection.execute(f"SET application_name = '{name}'")
            self._backend = self._connection.info.backend_pid
            if self._version < FORMAT_VERSION:
                self._migrate()
            self._connection.execute(
                "DELETE FROM owners WHERE expires_at < now() - interval '1 day'"
            )
            self._connection.execute(self._renewal())
        self._closed = threading.Event()
        threading.Thread(target=self._keep_lease, daemon=True).start()

    def _migrate(self) -> None:
        from sagactl.journal.migrations import postgres_migration, postgres_schema, refuse_if_in_use

        with self._connection.transaction():
            self._connection.execute(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")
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
                self._connection.execute(postgres_migration(version))
        self._version = FORMAT_VERSION

    def _reconnect(self) -> None:
        super()._reconnect()
        # The server may not have noticed the cut, and would keep the old session's lock for it.
        self._connection.execute(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE pid = $1 AND application_name = $2 AND pid != pg_backend_pid()""",
            [self._backend, self._settings["application_name"]],
        )
        self._backend = self._connection.info.backend_pid

    def _renewal(self) -> str:
        """It also counts the commits, by which one whose reply was lost is recognised."""
        site = "NULL" if self.site is None else f"'{self.site}'"
        return f"""INSERT INTO owners VALUES ('{self.owner}', {site}, {_EXPIRY}, {self._commits})
        ON CONFLICT (id)
        DO UPDATE SET expires_at = excluded.expires_at, commits = excluded.commits"""

    def _keep_lease(self) -> None:
        connection = None
        while not self._closed.wait(LEASE_S / 5):
            try:
                connection = connection or self._connect()
                connection.execute(
                    f"UPDATE owners SET expires_at = {_EXPIRY} WHERE id = $1", [self.owner]
                )
                # Last, since it fails for a session of another role.
                connection.execute(_EVICT)
            except psycopg.Error:
                if connection is not None and connection.closed:
                    connection = None
        if connection is not None:
            connection.close()

    def is_alive(self, owner: str) -> bool:
        return owner == self.owner or super().is_alive(owner)

    def close(self) -> None:
        self._closed.set()
        with suppress(psycopg.Error):
            self._connection.execute("DELETE FROM owners WHERE id = $1", [self.owner])
        super().close()
        self.workspace.leave(self.owner)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._commits += 1
        with self._failures():
            try:
                self._connection.execute(f"BEGIN; SELECT pg_advisory_xact_lock({_WRITE_LOCK})")
                self.in_transaction = True
                yield
                # Half of the lease, which leaves a call that starts now time to get on its way.
                self.sure_until = steady_time() + LEASE_S / 2
                self._connection.execute(f"{self._renewal()}; COMMIT", prepare=False)
            except BaseException as error:
                self.in_transaction = False
                try:
                    self._connection.execute("ROLLBACK")
                except psycopg.Error:
                    # Cut off amid `executemany`, it can be stuck in a pipeline and look open.
                    self._connection.close()
                if not (self._connection.closed and isinstance(error, psycopg.Error)):
                    raise
                if not self._has_committed():
                    raise ConnectionLostError(
                        f"journal {self.name}: the connection was lost"
                    ) from None
            finally:
                self.in_transaction = False

    def _has_committed(self) -> bool:
        # Once the lock can be had, the transaction that was cut off has ended one way or the other.
        self.rows(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")
        sql = "SELECT 1 FROM owners WHERE id = ? AND commits = ?"
        return bool(self.rows(sql, [self.owner, self._commits]))

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> psycopg.Cursor[Any]:
        return self._connection.execute(_numbered(sql), parameters)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        """Rows to insert go many to a statement, as one for each would cost more than all."""
        rows = list(rows)
        if marks := re.search(r"(?<=VALUES )\([?, ]+\)", sql):
            for chunk in _in_usual_sizes(rows):
                wide = sql.replace(marks[0], ", ".join([marks[0]] * len(chunk)))
                self.execute(wide, [value for row in chunk for value in row])
        elif len(rows) == 1:
            self.execute(sql, rows[0])
        elif rows:
            self._connection.cursor().executemany(_numbered(sql), rows)

    def insert(self, sql: str, parameters: Sequence[Any]) -> int:
        return int(self.execute(f"{sql} RETURNING number", parameters).fetchall()[0][0])


def _in_usual_sizes(rows: list[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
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
