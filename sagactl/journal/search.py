"""Finds runs by what a person knows of them. Each search starts from its narrowest index."""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import NamedTuple

from sagactl.core.identity import CORRELATION_KEY, spell_id
from sagactl.core.transitions import ACTIVE, RunStatus
from sagactl.errors import UsageError, did_you_mean
from sagactl.journal.indexes import HOUR_S, input_term, term
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, marks, storable

_KEY_OR_TRACE = re.compile(r"(?:00-)?([0-9a-f]{32})(?:-[0-9a-f]{16}-[0-9a-f]{2})?")
_UUID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-8([0-9a-f]{3})-8[0-9a-f]{3}-[0-9a-f]{12}")
_LAST = 2**62
# Counting this many entries of an index takes a few milliseconds.
_BROAD = 60_000


class Filters(NamedTuple):
    statuses: frozenset[str] = frozenset()
    saga: str | None = None
    since: float | None = None
    inputs: tuple[tuple[str, str], ...] = ()
    # An idempotency key, a trace id, a run's id or key, or a piece of an error.
    text: str | None = None
    batch: int | None = None


class _Index(NamedTuple):
    """An index that a search could start from."""

    table: str
    column: str
    values: Sequence[object]


def parse_statuses(texts: Iterable[str]) -> frozenset[str]:
    names = frozenset(name.strip().lower() for text in texts for name in text.split(","))
    for name in names - set(RunStatus):
        known = did_you_mean(name, RunStatus) or f"; known: {', '.join(RunStatus)}"
        raise UsageError(f"'{name}' is not a state{known}")
    return names


def search(reader: Reader, filters: Filters, limit: int) -> Iterator[tuple[RunRecord, RunStatus]]:
    """Newest first. A limit of zero is none."""
    merged = heapq.merge(*_Search(reader, filters).sources(), key=lambda run: -run.number)
    found = ((run, reader.status(run)) for run, _ in groupby(merged))
    wanted, most = filters.statuses, min(limit, _LAST) or None
    return islice((pair for pair in found if not wanted or pair[1] in wanted), most)


def first_run_since(reader: Reader, since: float) -> int:
    """No run that was created since then has a lower number."""
    rows = reader.rows("SELECT min(run) FROM hours WHERE hour >= ?", [int(since // HOUR_S)])
    return (rows and rows[0][0]) or _LAST


class _Search:
    def __init__(self, reader: Reader, filters: Filters) -> None:
        self._reader = reader
        self._filters = filters
        wanted = filters.statuses
        self._statuses = sorted(map(str, wanted | ACTIVE if "interrupted" in wanted else wanted))
        self._terms = [input_term(name, text) for name, text in filters.inputs]
        self._first = 0 if filters.since is None else first_run_since(reader, filters.since)

    def sources(self) -> list[Iterator[RunRecord]]:
        filters = self._filters
        if filters.text is not None:
            return self._by_text(storable(filters.text.strip()))
        indexes = [_Index("terms", "term", [number]) for number in self._terms]
        if self._statuses:
            indexes.append(_Index("runs", "status", self._statuses))
        if filters.saga is not None:
            indexes.append(_Index("runs", "saga", [storable(filters.saga)]))
        if filters.batch is not None:
            indexes.append(_Index("runs", "batch", [filters.batch]))
        if not indexes:
            return [self._pages("1 = 1", [])]
        table, column, values = min(indexes, key=self._breadth) if indexes[1:] else indexes[0]
        if table == "terms":
            return [self._through(table, f"{column} = ?", values)]
        return [self._pages(f"{column} = ?", [value]) for value in values]

    def _breadth(self, index: _Index) -> int:
        """How many runs an index offers. A planner's averages cannot tell rare from common."""
        sql = f"""SELECT count(*) FROM (SELECT 1 FROM {index.table} WHERE {index.column} = ?
            AND {"run" if index.table == "terms" else "number"} >= ? LIMIT {_BROAD}) AS offered"""
        return sum(n for v in index.values for (n,) in self._reader.rows(sql, [v, self._first]))

    def _by_text(self, text: str) -> list[Iterator[RunRecord]]:
        lower = text.lower()
        ids = [lower]
        sources = [self._pages("key = ?", [key]) for key in (text, CORRELATION_KEY + text)]
        if key := _UUID.fullmatch(lower):
            ids.append(spell_id(int("".join(key.groups()), 16)))
        if trace := _KEY_OR_TRACE.fullmatch(lower):
            own = spell_id(int(trace[1][:15], 16))
            sources.append(self._pages("id = ? AND trace_id = ?", [own, trace[1]]))
            sources.append(self._through("terms", "term = ?", [term("trace", trace[1])]))
        sources += [self._pages("id = ?", [run_id]) for run_id in ids]
        firsts = [(next(source, None), source) for source in sources]
        if exact := list[Iterator[RunRecord]](
            chain([first], source) for first, source in firsts if first is not None
        ):
            return exact
        pattern = re.sub(r"([\\%_])", r"\\\1", lower)
        return [self._through("errors", "text LIKE ? ESCAPE '\\'", [f"%{pattern}%"])]

    def _through(self, table: str, where: str, parameters: Sequence[object]) -> Iterator[RunRecord]:
        tables = f"{table} AS lead CROSS JOIN runs"
        return self._pages(f"{where} AND number = lead.run", parameters, tables, "lead.run")

    def _pages(
        self, where: str, parameters: Sequence[object], tables: str = "runs", order: str = "number"
    ) -> Iterator[RunRecord]:
        """Reads a page at a time, so that no read stays open to hold back a checkpoint."""
        filters, clauses, parameters = self._filters, [where], list(parameters)
        # Joined to nothing, a column cannot lure the planner away from the index that was chosen.
        if self._statuses:
            clauses.append(f"status || '' IN ({marks(self._statuses)})")
            parameters += self._statuses
        for clause, value in (
            ("saga || '' = ?", filters.saga and storable(filters.saga)),
            ("created_at >= ?", filters.since),
            ("batch + 0 = ?", filters.batch),
            *(
                ("EXISTS (SELECT 1 FROM terms WHERE term = ? AND run = number)", t)
                for t in self._terms
            ),
        ):
            if value is not None:
                clauses.append(clause)
                parameters.append(value)
        sql = f"""SELECT {self._reader.run_columns} FROM {tables} WHERE {" AND ".join(clauses)}
            AND {order} >= ? AND {order} < ? ORDER BY {order} DESC LIMIT ?"""
        before, size = _LAST, 24
        while page := self._reader.rows(sql, [*parameters, self._first, before, size]):
            yield from (RunRecord(*row) for row in page)
            if len(page) < size:
                return
            before, size = page[-1][0], min(size * 4, 2048)
