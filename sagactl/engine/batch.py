"""Checks every row of a batch before any of it is queued."""

import marshal
import os
import tempfile
import time
from collections.abc import Iterator
from hashlib import sha256

from msgspec.structs import astuple

from sagactl.core.identity import spell_id
from sagactl.core.values.json_types import Fields
from sagactl.engine.run import ReadySaga
from sagactl.errors import UsageError
from sagactl.journal.records import BatchRecord, RunRecord, storable
from sagactl.spec.inputs.patterns import TOO_SLOW
from sagactl.spec.inputs.rows import Row, read_rows

_MOST_FAULTS = 50
_CHUNK_ROWS = 1000


class CheckedRows:
    """The runs of a batch. They wait in a file, so that memory does not grow with the rows."""

    def __init__(
        self, file: str, ready_saga: ReadySaga, values: Fields, texts: dict[str, str]
    ) -> None:
        """`values` and `texts` are the inputs for rows that do not give their own."""
        self.saga = ready_saga
        self._common = values, texts
        self._environ = dict(os.environ)
        self._line_of_key: dict[str, int] = {}
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._digest = sha256(storable(ready_saga.definition.name).encode())
        self._digest.update(ready_saga.definition.root.get("choice", "").encode())
        self._chunks = self.count = 0
        # Tell the user of the parts of the file that are ignored.
        self.notes: list[str] = []

        faults: list[str] = []
        chunk: list[tuple[object, ...]] = []
        for row in read_rows(file, ready_saga.definition.inputs, self.notes):
            try:
                chunk.append(astuple(self._record(row)))
            except UsageError as error:
                faults += [f"{file}:{row.line}: {fault}" for fault in str(error).split("\n")]
            if faults and (len(faults) > _MOST_FAULTS or TOO_SLOW in faults[-1]):
                faults[_MOST_FAULTS:] = [f"{file} was checked no further than line {row.line}"]
                break
            if len(chunk) == _CHUNK_ROWS:
                self._put_aside(chunk)
        self._put_aside(chunk)
        if faults:
            raise UsageError("\n".join([*self.notes, *faults, "no row was started"]))
        if not self.count:
            raise UsageError(f"{file} has no rows")

    def _record(self, row: Row) -> RunRecord:
        if row.fault is not None:
            raise UsageError(row.fault)
        values, texts = self._common
        if texts and row.values:
            texts = {name: text for name, text in texts.items() if name not in row.values}
        inputs = self.saga.definition.inputs
        resolved, faults = inputs.resolve(values | row.values, texts | row.texts, self._environ)
        if faults:
            raise UsageError("\n".join(f"column {name}: {fault}" for name, fault in faults))
        record = self.saga.record(resolved, line=row.line)
        if record.key and self._line_of_key.setdefault(record.key, row.line) != row.line:
            raise UsageError(f"key '{record.key}' is that of line {self._line_of_key[record.key]}")
        self._digest.update(record.inputs.encode())
        return record

    def _put_aside(self, chunk: list[tuple[object, ...]]) -> None:
        try:
            marshal.dump(marshal.dumps(chunk), self._spool)
            self._spool.flush()
        except OSError as error:
            raise UsageError(f"cannot write to {tempfile.gettempdir()}: {error.strerror}") from None
        self._chunks, self.count = self._chunks + 1, self.count + len(chunk)
        chunk.clear()

    def batch(self, concurrency: int) -> BatchRecord:
        batch_id, saga = spell_id(int.from_bytes(os.urandom(8))), self.saga.definition.name
        digest = self._digest.hexdigest()
        return BatchRecord(0, batch_id, storable(saga), digest, concurrency, time.time())

    def runs(self, definition: int = 0) -> Iterator[RunRecord]:
        self._spool.seek(0)
        for _ in range(self._chunks):
            for number, run_id, saga, _, *rest in marshal.loads(marshal.load(self._spool)):
                yield RunRecord(number, run_id, saga, definition, *rest)
