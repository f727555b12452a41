"""The journal in PostgreSQL, for several machines at once."""

import os
import re
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from hashlib import sha256
from itertools import count, islice
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from sagactl.errors import JournalError, UsageError
from sagactl.journal.store import (
    ConnectionLostError,
    refuse_if_newer,
    state_folder,
    steady_time,
    without_password,
)
from sagactl.journal.workspace import Workspace

LEASE_S = float(os.environ.get("SAGACTL_LEASE", "15"))
LONGEST_OUTAGE_S = 3600.0
_WRITE_LOCK = int.from_bytes(b"SAGA")
_ROWS_PER_INSERT = 1000
# A link that has gone silent is given up in seconds, not in the system's two hours.
_CONNECTION_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
# The tables start empty, and a plan made for them then would go on reading them whole.
_SESSION = """SET search_path = sagactl; SET enable_seqscan = off; SET jit = off;
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'"""
_EXPIRY = f"clock_timestamp() + interval '{LEASE_S} seconds'"
# A process that was frozen in the middle of a transaction must not hold up the others for ever.
_EVICT = f"""SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
JOIN owners ON application_name = 'sagactl ' || right(owners.id, 12)
WHERE locktype = 'advisory' AND objid = {_WRITE_LOCK} AND granted
AND expires_at < clock_timestamp()"""


class Postgres:
    is_shared = True

    def __init__(self, url: str) -> None:
        self.name = without_password(url)
        try:
            self._settings: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
            if re.search("[@/]", str(self._settings.get("dbname", ""))) or url.count("@") > 1:
                raise psycopg.ProgrammingError
        except psycopg.Error:
            # Its own words may quote the password.
            message = (
                "the journal's URL is not valid; percent-encode any @ : / ? or % in its password"
            )
            raise UsageError(message) from None
        self._settings["application_name"] = "sagactl"
        place = [self._settings.get(name) for name in ("host", "port", "dbname")]
        digest = sha256(repr(place).encode()).hexdigest()[:16]
        self.workspace = Workspace(os.path.join(state_folder(), f"postgres-{digest}"))
        self.in_transaction = False
        self._site = self.workspace.site(create=False)
        with self._failures():
            self._connection = self._connect()
            self._exists = self._format() > 0

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(
            autocommit=True, cursor_factory=psycopg.RawCursor, **self._settings
        )
        connection.execute(_SESSION)
        return connection

    def _format(self) -> int:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = 'sagactl'"
        tables = self._connection.execute(sql).fetchall()
        if tables and ("format",) not in tables:
            raise JournalError(
                f"the schema sagactl of {self.name} is not a journal; it was left untouched"
            )
        [(version,)] = self._connection.execute("TABLE format").fetchall() if tables else [(0,)]
        refuse_if_newer(self.name, version)
        return int(version)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, OSError) as error:
            raise JournalError(f"journal {self.name}: {' '.join(str(error).split())}") from None

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        if not self._exists:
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
                    self._reconnect()

    def _reconnect(self) -> None:
        """Everything waits meanwhile: with no journal, nothing could start anyway."""
        give_up_at, pause_s = time.monotonic() + LONGEST_OUTAGE_S, 0.05
        with _stoppable(self.name):
            while True:
                try:
                    self._connection = self._connect()
                    return
                except psycopg.OperationalError:
                    if time.monotonic() > give_up_at:
                        raise
                time.sleep(pause_s)
                if pause_s < 1 <= (pause_s := min(pause_s * 2, 1.0)):
                    with suppress(OSError):
                        os.write(2, f"waiting for the journal {self.name} to come back\n".encode())

    def is_alive(self, owner: str) -> bool:
        """By its lease. On this machine its file lock also tells, at once, if it has died."""
        sql = "SELECT site FROM owners WHERE id = ? AND expires_at > clock_timestamp()"
        for (site,) in self.rows(sql, [owner]):
            return site is None or site != self._site or self.workspace.is_alive(owner)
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
            if not self._exists:
                self._create()
            self._connection.execute(
                "DELETE FROM owners WHERE expires_at < now() - interval '1 day'"
            )
            self._connection.execute(self._renewal())
        self._closed = threading.Event()
        threading.Thread(target=self._keep_lease, daemon=True).start()

    def _create(self) -> None:
        from sagactl.journal.migrations import postgres_schema

        with self._connection.transaction():
            self._connection.execute(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")
            if not self._format():
                # `IF NOT EXISTS` would need the right to create one even where there is one.
                if not self._connection.execute("SELECT current_schema").fetchall()[0][0]:
                    self._connection.execute("CREATE SCHEMA sagactl")
                self._connection.execute(postgres_schema())
        self._exists = True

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
                connection.execute(_EVICT)
                connection.execute(
                    f"UPDATE owners SET expires_at = {_EXPIRY} WHERE id = $1", [self.owner]
                )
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
                if not self._connection.closed:
                    with suppress(psycopg.Error):
                        self._connection.execute("ROLLBACK")
                    raise
                if not isinstance(error, psycopg.Error):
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
        """Rows to insert go in one statement, as a round trip for each would cost more than all."""
        marks = re.search(r"(?<=VALUES )\([?, ]+\)", sql)
        remaining = iter(rows)
        while chunk := list(islice(remaining, _ROWS_PER_INSERT if marks else 1)):
            wide = sql.replace(marks[0], ", ".join([marks[0]] * len(chunk))) if marks else sql
            values = [value for row in chunk for value in row]
            self._connection.execute(
                _numbered(wide), values, prepare=None if len(chunk) < 9 else False
            )

    def insert(self, sql: str, parameters: Sequence[Any]) -> int:
        return int(self.execute(f"{sql} RETURNING number", parameters).fetchall()[0][0])


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()


@contextmanager
def _stoppable(name: str) -> Iterator[None]:
    """The event loop's own handlers cannot run while it is blocked here."""

    def stop(number: int, _: object) -> None:
        error = JournalError(f"stopped while waiting for the journal {name}")
        error.exit_code = 128 + number
        raise error

    is_main = threading.current_thread() is threading.main_thread()
    handlers = {n: signal.signal(n, stop) for n in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
