"""One connection to PostgreSQL, direct or through a pooler."""

import os
import select
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

import psycopg
from psycopg.conninfo import conninfo_attempts
from psycopg.pq import ExecStatus, PipelineStatus

from sagactl.journal.store import Row

# These overrule what the server or the role may have set.
_SETTINGS = {
    "search_path": "sagactl",
    # The tables start empty, and a plan made for them then would go on reading them whole.
    "enable_seqscan": "off",
    "jit": "off",
    "default_transaction_isolation": "read committed",
    "extra_float_digits": "3",
    "statement_timeout": "0",
    "lock_timeout": "0",
    "client_min_messages": "warning",
}
_WAIT_FOR_STANDBYS = """set_config('synchronous_commit',
CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END,"""
# By `target_session_attrs`: what rules a server out. It is asked, because libpq would go by the
# greeting, and a pooler repeats that of the first server it met.
_IS_UNFIT = {
    "primary": "pg_is_in_recovery()",
    "read-write": "current_setting('transaction_read_only')::boolean",
}
_UNFIT = "the server is a standby, or is read-only"

# Says whether the server has answered, waiting up to so many seconds for that.
Answered = Callable[[float | None], bool]


class Link:
    def __init__(self, options: dict[str, Any], settings: dict[str, str]) -> None:
        self._is_unfit = _IS_UNFIT.get(options["target_session_attrs"], "false")
        self.connection, self.backend = _connect(options, self._is_unfit)
        # Whether the server warned of anything during the last script.
        self.was_warned = False
        self.connection.add_notice_handler(self._note_warning)
        try:
            # A pooler greets its client with a number of its own making. It may hand each
            # transaction to another session, so nothing may be left in one or expected of one.
            self.is_pooled = self.backend != self.connection.info.backend_pid
            if self.is_pooled:
                self.connection.prepare_threshold = None
            self.connection.prepared_max = 256
            self.configure(settings)
        except BaseException:
            self.connection.close()
            raise

    def _note_warning(self, _: object) -> None:
        self.was_warned = True

    def configure(self, settings: dict[str, str]) -> None:
        calls = [f"set_config('{name}', '{v}'," for name, v in (_SETTINGS | settings).items()]
        calls.append(_WAIT_FOR_STANDBYS)
        setting = ", ".join(f"{call} {self.is_pooled})" for call in calls)
        # A pooler can be pointed at a standby between any two transactions.
        self._set_up = f"SELECT {self._is_unfit} AS is_unfit, {setting}"
        if not self.is_pooled:
            self.connection.execute(self._set_up.encode())

    def rows(self, sql: bytes, parameters: Sequence[object] = ()) -> list[Row]:
        """One statement as a transaction of its own, in one round trip."""
        connection = self.connection
        if not self.is_pooled:
            return connection.execute(sql, parameters).fetchall()
        try:
            with connection.pipeline():
                set_up = connection.execute(self._set_up.encode())
                cursor = connection.execute(sql, parameters)
            if set_up.fetchall()[0][0]:
                self._leave_unfit()
            return cursor.fetchall()
        finally:
            # Cut off in a pipeline, it is unusable and yet looks open.
            if not connection.closed and connection.pgconn.pipeline_status != PipelineStatus.OFF:
                connection.close()

    def _leave_unfit(self) -> NoReturn:
        """Hangs up on a standby. Callers take that for a lost connection, which they wait out."""
        self.connection.close()
        raise psycopg.OperationalError(_UNFIT)

    def with_set_up(self, script: str) -> str:
        """For the first script of a transaction: behind a pooler, it has to bring the settings."""
        if self.is_pooled:
            return f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {self._set_up}; {script}"
        return script

    def run(self, script: str, wait: Callable[[Answered], object] = lambda ask: ask(None)) -> int:
        """Sends statements in one round trip, and counts the rows that the last one gives.

        Unlike psycopg's own calls, it leaves the waiting to the caller.
        """
        server, results = self.connection.pgconn, []
        self.was_warned = False

        def has_answered(timeout_s: float | None) -> bool:
            while True:
                is_sending = server.flush()
                while not server.is_busy():
                    if (result := server.get_result()) is None:
                        return True
                    results.append(result)
                poll = select.poll()
                poll.register(server.socket, select.POLLIN | (select.POLLOUT if is_sending else 0))
                if not poll.poll(None if timeout_s is None else timeout_s * 1000):
                    return False
                server.consume_input()

        try:
            server.send_query(script.encode())
            wait(has_answered)
        except BaseException as error:
            self.connection.close()
            # A server that hangs up says why first, and that is the better message.
            if not (isinstance(error, psycopg.Error) and _failures(results)):
                raise
        if any(map(_says_unfit, results)):
            self._leave_unfit()
        if failures := _failures(results):
            raise psycopg.OperationalError(failures[0])
        return results[-1].ntuples

    def roll_back(self) -> None:
        with suppress(psycopg.Error):
            self.connection.execute("ROLLBACK")
            return
        # Cut off amid `executemany`, it can be stuck in a pipeline and look open.
        self.connection.close()


def _connect(options: dict[str, Any], is_unfit: str) -> tuple[psycopg.Connection[Row], int]:
    """Connects to the first host that is fit. Also gives the number of the session there."""
    is_asked = options["target_session_attrs"] in _IS_UNFIT
    ways: list[Any] = (
        conninfo_attempts(options | {"target_session_attrs": "any"}) if is_asked else []
    )
    # Only libpq can go through the hosts of a service file.
    if not is_asked or options.get("service", os.environ.get("PGSERVICE")):
        ways.append(options)
    errors = []
    for way in ways:
        try:
            with ExitStack() as stack:
                connection = psycopg.connect(
                    autocommit=True, cursor_factory=psycopg.RawCursor, **way
                )
                stack.callback(connection.close)
                question = f"SELECT pg_backend_pid(), {is_unfit}"
                [(backend, is_ruled_out)] = connection.execute(question.encode()).fetchall()
                if not is_ruled_out:
                    stack.pop_all()
                    return connection, backend
                errors.append(f"{connection.info.host}:{connection.info.port}: {_UNFIT}")
        except psycopg.OperationalError as error:
            errors.append(str(error))
    raise psycopg.OperationalError("; ".join(dict.fromkeys(errors)))


def _says_unfit(result: psycopg.pq.abc.PGresult) -> bool:
    is_set_up = result.ntuples > 0 and result.fname(0) == b"is_unfit"
    return is_set_up and result.get_value(0, 0) == b"t"


def _failures(results: list[psycopg.pq.abc.PGresult]) -> list[str]:
    return [r.get_error_message() for r in results if r.status == ExecStatus.FATAL_ERROR]
