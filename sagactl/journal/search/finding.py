"""Finds runs by what a person knows of them.

A search counts what each filter's index offers, and starts from the narrowest. Idempotency keys and
a run's own trace id need no index: their first 60 bits are the run's id. A page starts from a run's
number, so a late page costs what the first does.
"""

import heapq
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import NamedTuple

from sagactl.core.identity import spell_id
from sagactl.core.transitions import ACTIVE, RunStatus
from sagactl.errors import UsageError, did_you_mean
from sagactl.journal.reader import Reader
from sagactl.journal.records import (
    LAST,
    RUN_COLUMNS,
    PrunedRun,
    RunRecord,
    ids_starting,
    marks,
    storable,
)
from sagactl.journal.search import indexes
from sagactl.journal.search.filters import Filters
from sagactl.journal.search.indexes import DAY_S, HOUR_S, TROUBLES
from sagactl.journal.search.meanings import Pasted
from sagactl.journal.search.terms import has_input, term, terms_for

# Besides a state, a search can ask for an open approval, or a wait that ended long ago.
ASKING, OVERDUE = "asking", "overdue"
STATES = (*RunStatus, ASKING, OVERDUE)
# Longer than the usual pause between sweeps.
OVERDUE_AFTER_S = 900
IS_ASKING = "number IN (SELECT run FROM questions)"
# Counting this many entries of an index takes a fraction of a millisecond.
_BROAD = 1000
# More distinct errors than this are quicker to find by reading all, newest first.
_MOST_ERROR_TEXTS = 32
_TERMS_AT_ONCE = 500
_LIKE = "text LIKE ? ESCAPE '\\'"


class Span(NamedTuple):
    """Which runs to read, by their numbers, and in which order."""

    first: int = 0
    last: int = LAST
    is_oldest_first: bool = False


class _Source(NamedTuple):
    """Runs that an index offers, in the order of their numbers."""

    table: str
    where: str
    values: Sequence[object] = ()

    @property
    def order(self) -> str:
        return "number" if self.table == "runs" else "lead.run"


_ALL = Span()


def parse_statuses(texts: Iterable[str]) -> frozenset[str]:
    names = frozenset(name.strip().lower() for text in texts for name in text.split(","))
    for name in names - set(STATES):
        known = did_you_mean(name, STATES) or f"; known: {', '.join(STATES)}"
        raise UsageError(f"'{name}' is not a state{known}")
    return names


def parse_step(text: str) -> tuple[str, str]:
    step, _, trouble = text.rpartition("=")
    if not step or trouble not in TROUBLES:
        raise UsageError(f"write STEP=WHAT, where WHAT is one of {', '.join(TROUBLES)}: '{text}'")
    return indexes.pattern_of(storable(step)), trouble


def is_overdue(run: RunRecord, now: float) -> bool:
    return run.status == RunStatus.WAITING and (run.due_at or now) < now - OVERDUE_AFTER_S


def search(
    reader: Reader, filters: Filters, limit: int, span: Span = _ALL
) -> Iterator[tuple[RunRecord, RunStatus]]:
    """Newest first, unless the span says otherwise. A limit of zero is none."""
    found = islice(_Search(reader, filters, span).found(), min(limit, LAST) or None)
    # The first is read now, so that a search is refused before its caller has printed anything.
    return chain(list(islice(found, 1)), found)


def numbers_between(reader: Reader, since: float | None, until: float | None) -> tuple[int, int]:
    """A range of numbers that holds every run created between the two times."""
    if since is None and until is None:
        return 0, LAST
    hours = [int((since or 0) // HOUR_S), LAST if until is None else int(until // HOUR_S)]
    sql = "SELECT min(run), max(last_run) FROM hours WHERE hour BETWEEN ? AND ?"
    return reader.number_range(sql, hours)


def saga_names(reader: Reader) -> list[str]:
    """It skips from each name to the next, and so reads no more than there are names."""
    sql = """WITH RECURSIVE names (name) AS (SELECT min(saga) FROM runs UNION ALL
        SELECT (SELECT min(saga) FROM runs WHERE saga > name) FROM names WHERE name IS NOT NULL)
        SELECT name FROM names WHERE name IS NOT NULL"""
    return [name for (name,) in reader.rows(sql)]


def batches_named(reader: Reader, text: str) -> list[int]:
    return _starting(reader, "batches", Pasted.of(text).ids)


def pruned_named(reader: Reader, text: str) -> list[PrunedRun]:
    pasted = Pasted.of(text)
    keys = pasted.run_keys()
    conditions = [(f"key IN ({marks(keys)})", keys), *map(ids_starting, pasted.ids)]
    return list(dict.fromkeys(run for each in conditions for run in reader.pruned(*each)))


def _has_term(terms: set[int], run: str) -> tuple[str, list[int]]:
    where = f"other.term IN ({marks(terms)}) AND other.run = {run}"
    return f"EXISTS (SELECT 1 FROM terms AS other WHERE {where})", list(terms)


def _starting(reader: Reader, table: str, ids: list[str]) -> list[int]:
    return [
        number
        for where, bounds in map(ids_starting, ids)
        for (number,) in reader.rows(f"SELECT number FROM {table} WHERE {where} LIMIT 500", bounds)
    ]


class _Search:
    def __init__(self, reader: Reader, filters: Filters, span: Span) -> None:
        self._reader, self._filters, self._now = reader, filters, time.time()
        wanted = filters.statuses - {ASKING, OVERDUE}
        self._statuses = sorted(map(str, wanted | ACTIVE if "interrupted" in wanted else wanted))
        self._is_oldest_first = span.is_oldest_first
        bounds = [(span.first, span.last)]
        if filters.before is not None:
            bounds.append((0, filters.before.number - 1))
        if filters.step is None:
            bounds.append(numbers_between(reader, filters.since, filters.until))
        if filters.batch is not None:
            bounds.append(reader.numbers_of_batch(filters.batch))
        self._first, self._last = max(b[0] for b in bounds), min(b[1] for b in bounds)
        self._conditions = list(self._each_condition())

    def found(self) -> Iterator[tuple[RunRecord, RunStatus]]:
        sign, wanted = 1 if self._is_oldest_first else -1, self._filters.statuses
        merged = heapq.merge(*map(self._pages, self._sources()), key=lambda r: sign * r.number)
        for run in (next(same) for _, same in groupby(merged, key=lambda run: run.number)):
            if not all(has_input(run, *pair) for pair in self._filters.inputs):
                continue
            status = self._reader.status(run)
            if (
                not wanted
                or status in wanted
                or (OVERDUE in wanted and is_overdue(run, self._now))
                or (ASKING in wanted and self._has(f"number = ? AND {IS_ASKING}", run.number))
            ):
                yield run, status

    def _has(self, where: str, *values: object) -> bool:
        return bool(self._reader.rows(f"SELECT 1 FROM runs WHERE {where} LIMIT 1", values))

    def _each_condition(self) -> Iterator[tuple[str, Sequence[object]]]:
        """The `|| ''` and `+ 0` keep the planner from using another index than the chosen one."""
        filters = self._filters
        if filters.statuses:
            stored = [*self._statuses, "waiting" if OVERDUE in filters.statuses else ""]
            asking = f" OR {IS_ASKING}" if ASKING in filters.statuses else ""
            yield f"(status || '' IN ({marks(stored)}){asking})", stored
        if filters.saga is not None:
            yield "runs.saga || '' = ?", [storable(filters.saga)]
        if filters.batch is not None:
            yield "batch + 0 = ?", [filters.batch]
        if not filters.has_drills:
            yield "is_drill = 0", []
        for name, text in filters.inputs:
            yield _has_term(terms_for([name], text), "number")
        if filters.step is not None:
            where, values = self._of_step(filters.step)
            its_own = "step_runs.saga = runs.saga AND run = number"
            yield f"EXISTS (SELECT 1 FROM step_runs WHERE {where} AND {its_own})", values
            return
        if filters.since is not None:
            yield "created_at >= ?", [filters.since]
        if filters.until is not None:
            yield "created_at < ?", [filters.until]

    def _of_step(self, step: tuple[str, str]) -> tuple[str, list[object]]:
        since, until = self._filters.since, self._filters.until
        days = [int((since or 0) // DAY_S), LAST if until is None else int(-(-until // DAY_S))]
        return "step = ? AND measure = ? AND day >= ? AND day < ?", [*step, *days]

    def _sources(self) -> list[_Source]:
        filters, choices = self._filters, []
        if filters.text is not None:
            choices.append(self._by_text(Pasted.of(filters.text)))
        if filters.step is not None:
            where, values = self._of_step(filters.step)
            sagas = saga_names(self._reader) if filters.saga is None else [storable(filters.saga)]
            where += " AND lead.saga = ?"
            choices.append([_Source("step_runs", where, [*values, saga]) for saga in sagas])
        if choices:
            # No condition stands for the text, so the search has to start from it.
            return choices[0]
        choices += [self._by_terms([terms_for([name], text)]) for name, text in filters.inputs]
        if filters.statuses:
            choices.append(self._by_status())
        if filters.saga is not None:
            choices.append([_Source("runs", "saga = ?", [storable(filters.saga)])])
        if filters.batch is not None and not choices:
            choices.append([_Source("runs", "batch = ?", [filters.batch])])
        if choices[1:]:
            return min(choices, key=self._breadth)
        return choices[0] if choices else [_Source("runs", "1 = 1")]

    def _by_status(self) -> list[_Source]:
        sources = [_Source("runs", "status = ?", [status]) for status in self._statuses]
        if ASKING in self._filters.statuses:
            sources.append(_Source("questions", "1 = 1"))
        if OVERDUE in self._filters.statuses:
            late = [self._now - OVERDUE_AFTER_S]
            sources.append(_Source("runs", "status = 'waiting' AND due_at < ?", late))
        return sources

    def _breadth(self, sources: list[_Source]) -> float:
        """How many runs they offer. A planner's averages cannot tell rare from common."""
        total = 0.0
        for source in sources:
            sql = f"""SELECT count(*), min(n), max(n) FROM (SELECT {source.order} AS n
                FROM {source.table} AS lead WHERE {source.where} AND {source.order} BETWEEN ? AND ?
                ORDER BY 1 DESC LIMIT {_BROAD}) AS offered"""
            for count, low, high in self._reader.rows(
                sql, [*source.values, self._first, self._last]
            ):
                # The older ones are taken to lie as densely as the newest.
                total += count if count < _BROAD else count * (high - self._first) / (high - low)
        return total

    def _known(self, terms: set[int]) -> set[int]:
        """Those of the terms that some run has."""
        known, remaining = set[int](), iter(terms)
        while chunk := list(islice(remaining, _TERMS_AT_ONCE)):
            sql = f"""WITH wanted (hash) AS (VALUES {", ".join(["(?)"] * len(chunk))})
                SELECT hash FROM wanted WHERE (SELECT min(run) FROM terms WHERE term = hash) > 0"""
            known.update(number for (number,) in self._reader.rows(sql, chunk))
        return known

    def _by_terms(self, sets: list[set[int]]) -> list[_Source]:
        """The runs that have a term of each set."""

        def offered(terms: set[int], where: str = "", *values: int) -> list[_Source]:
            return [_Source("terms", f"term = ?{where}", [number, *values]) for number in terms]

        sets = list(map(self._known, sets))
        if not all(sets):
            return []
        lead, *rest = sorted(sets, key=lambda s: self._breadth(offered(s))) if sets[1:] else sets
        others = [_has_term(terms, "lead.run") for terms in rest]
        where = "".join(f" AND {condition}" for condition, _ in others)
        return offered(lead, where, *(number for _, terms in others for number in terms))

    def _by_text(self, pasted: Pasted) -> list[_Source]:
        reader = self._reader
        numbers = _starting(reader, "runs", pasted.ids)
        choices = pasted.term_choices([name for (name,) in reader.rows(indexes.INPUT_NAMES)])
        for trace in pasted.traces:
            own = [spell_id(int(trace[:15], 16)), trace]
            numbers += [run.number for run in reader.runs("id = ? AND trace_id = ?", own)]
            choices.append([{term("trace", trace)}])
        sources = [_Source("runs", f"number IN ({marks(numbers)})", numbers)] if numbers else []
        sources += [
            _Source("runs", "key = ?", [k]) for k in pasted.run_keys() if self._has("key = ?", k)
        ]
        sources += [
            _Source("runs", "batch = ?", [batch])
            for batch in _starting(reader, "batches", pasted.ids)
        ]
        sources += [source for sets in choices for source in self._by_terms(sets)]
        is_named = self._has("id = ?", pasted.wholes[-1].lower()) or any(
            self._has("key = ?", key) for key in pasted.run_keys(is_whole=True)
        )
        return sources if is_named else sources + self._by_error(pasted)

    def _by_error(self, pasted: Pasted) -> list[_Source]:
        sql = f"SELECT text FROM error_texts WHERE {_LIKE} LIMIT {_MOST_ERROR_TEXTS + 1}"
        for pieces, item_terms in pasted.error_patterns:
            like = "%".join(["", *(re.sub(r"([\\%_])", r"\\\1", piece) for piece in pieces), ""])
            if texts := self._reader.rows(sql, [like]):
                is_few = len(texts) <= _MOST_ERROR_TEXTS
                where, values = ("text = ?", texts) if is_few else (_LIKE, [(like,)])
                terms: list[int] = []
                if item_terms and self._reader.store.has_item_terms:
                    has_item, terms = _has_term(item_terms, "lead.run")
                    where += f" AND {has_item}"
                return [_Source("errors", where, [*value, *terms]) for value in values]
        return []

    def _pages(self, source: _Source) -> Iterator[RunRecord]:
        """Reads a page at a time, so that no read stays open to hold back a checkpoint."""
        tables, order = "runs", source.order
        conditions = [(source.where, source.values), *self._conditions]
        if source.table != "runs":
            tables = f"{source.table} AS lead CROSS JOIN runs"
            conditions.append(("number = lead.run", []))
        sql = f"""SELECT {RUN_COLUMNS} FROM {tables}
            WHERE {" AND ".join(where for where, _ in conditions)} AND {order} BETWEEN ? AND ?
            ORDER BY {order} {"ASC" if self._is_oldest_first else "DESC"} LIMIT ?"""
        values = [value for _, values in conditions for value in values]
        first, last, size = self._first, self._last, 26
        while page := self._reader.rows(sql, [*values, first, last, size]):
            yield from (RunRecord(*row) for row in page)
            if len(page) < size:
                return
            end, size = page[-1][0], min(size * 4, 2048)
            first, last = (end + 1, last) if self._is_oldest_first else (first, end - 1)
