"""One connection to PostgreSQL, direct or through a pooler."""

import select
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import psycopg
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

# Says whether the server has answered, waiting up to so many seconds for that.
Answered = Callable[[float | None], bool]


class Link:
    def __init__(self, options: dict[str, Any], settings: dict[str, str]) -> None:
        self.connection = psycopg.connect(
            autocommit=True, cursor_factory=psycopg.RawCursor, **options
        )
        # Whether the server warned of anything during the last script.
        self.was_warned = False
        self.connection.add_notice_handler(self._note_warning)
        try:
            self.backend = self.connection.execute("SELECT pg_backend_pid()").fetchall()[0][0]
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
        self._set_up = "SELECT " + ", ".join(f"{call} {self.is_pooled})" for call in calls)
        if not self.is_pooled:
            self.connection.execute(self._set_up.encode())

    def rows(self, sql: bytes, parameters: Sequence[object] = ()) -> list[Row]:
        """One statement as a transaction of its own, in one round trip."""
        connection = self.connection
        if not self.is_pooled:
            return connection.execute(sql, parameters).fetchall()
        try:
            with connection.pipeline():
                connection.execute(self._set_up.encode())
                cursor = connection.execute(sql, parameters)
            return cursor.fetchall()
        finally:
            # Cut off in a pipeline, it is unusable and yet looks open.
            if not connection.closed and connection.pgconn.pipeline_status != PipelineStatus.OFF:
                connection.close()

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
        if failures := _failures(results):
            raise psycopg.OperationalError(failures[0])
        return results[-1].ntuples

    def roll_back(self) -> None:
        with suppress(psycopg.Error):
            self.connection.execute("ROLLBACK")
            return
        # Cut off amid `executemany`, it can be stuck in a pipeline and look open.
        self.connection.close()


def _failures(results: list[psycopg.pq.abc.PGresult]) -> list[str]:
    return [r.get_error_message() for r in results if r.status == ExecStatus.FATAL_ERROR]
