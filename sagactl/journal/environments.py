"""Where the environments of runs are kept.

The journal holds a *stamp* of each: the name of a file, and hashes. Only that file, in the work
folder, holds values. Runs that start in the same environment share one.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any

from sagactl.core.events import EventType
from sagactl.core.values.model import to_json
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord, unreadable_event
from sagactl.journal.workspace import Workspace
from sagactl.journal.writer import Writer, atomic

Stamp = dict[str, Any]
# A run that has no event yet has its stamp, or its batch's, among the definitions.
_QUEUED = "environment of "
_MAY_HAVE_STAMP = """step IS NULL AND data LIKE '%"environment":{"salt":%'"""
# The JSON is not parsed, so that a damaged event neither stops a prune nor loses its file.
_FILE = r'"file":"(\w+)"'
_RUNS_PER_QUERY = 2000


def _folder(workspace: Workspace) -> str:
    return os.path.join(workspace.folder, "environments")


def _name_of(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def save(workspace: Workspace, variables: Mapping[str, str | None]) -> str:
    """Returns the file's name, once it is durable."""
    content = json.dumps(variables, sort_keys=True, indent=0).encode()
    folder, name = _folder(workspace), _name_of(content)
    path = os.path.join(folder, name)
    if load(workspace, name) is not None:
        os.utime(path)  # So that a prune leaves it to the run that is about to name it.
        return name
    os.makedirs(folder, 0o700, exist_ok=True)
    with open(f"{path}.{os.urandom(4).hex()}", "wb", opener=partial(os.open, mode=0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)
    entries = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(entries)
    finally:
        os.close(entries)
    return name


def load(workspace: Workspace, name: str) -> dict[str, str | None] | None:
    """None if it is not on this machine, or is not whole."""
    path = os.path.join(_folder(workspace), os.path.basename(name))
    with suppress(OSError), open(path, "rb") as file:
        if _name_of(content := file.read()) == name:
            return dict(json.loads(content))
    return None


@atomic
def create_stamped(writer: Writer, new: RunRecord, stamp: Stamp | None) -> RunRecord:
    """`Writer.create`, for a run that must start in this environment whoever starts it."""
    record = writer.create(new)
    if record.id == new.id:
        stamp_queued(writer, record.id, stamp)
    return record


def stamp_queued(writer: Writer, run_or_batch_id: str, stamp: Stamp | None) -> None:
    if stamp is not None:
        writer.store_definition(_QUEUED + run_or_batch_id, to_json(stamp))


def unstamp_queued(writer: Writer, run_or_batch_ids: list[str]) -> None:
    """Only inside a transaction."""
    sql = "DELETE FROM definitions WHERE fingerprint = ?"
    writer.store.executemany(sql, [(_QUEUED + known_as,) for known_as in run_or_batch_ids])


def queued_stamp(reader: Reader, run: RunRecord) -> Stamp | None:
    known_as = run.id if run.batch is None else reader.batch(run.batch).id
    found = reader.definitions_like(_QUEUED + known_as)
    return _parsed(found[0][1], run) if found else None


def recorded_stamp(reader: Reader, run: RunRecord) -> Stamp | None:
    """The latest stamp in the run's events."""
    sql = f"SELECT data FROM events WHERE run = ? AND {_MAY_HAVE_STAMP} ORDER BY seq DESC"
    stamps = (_parsed(data, run).get("environment") for (data,) in reader.rows(sql, [run.number]))
    return next(filter(None, stamps), None)


def was_amended(reader: Reader, run: RunRecord) -> bool:
    sql = "SELECT 1 FROM events WHERE run = ? AND type = ?"
    return bool(reader.rows(sql, [run.number, EventType.RUN_AMENDED.value]))


def _parsed(text: str, run: RunRecord) -> Stamp:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise unreadable_event(run, error) from None


def remove_unused(reader: Reader, before: float) -> None:
    """Removes the files that no run names, and that none has started with since then."""
    folder = _folder(reader.workspace)

    def is_old(name: str) -> bool:
        with suppress(FileNotFoundError):
            return os.stat(os.path.join(folder, name)).st_mtime < before
        return False

    unused = set(filter(is_old, os.listdir(folder) if os.path.isdir(folder) else ()))
    names = _names_in_use(reader)
    while unused and (name := next(names, None)) is not None:
        unused.discard(name)
    for name in filter(is_old, unused):
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, name))


def _names_in_use(reader: Reader) -> Iterator[str]:
    [(first, last)] = reader.rows("SELECT min(number), max(number) FROM runs")
    sql = f"SELECT data FROM events WHERE run >= ? AND run < ? AND {_MAY_HAVE_STAMP}"
    for start in range(first or 1, (last or 0) + 1, _RUNS_PER_QUERY):
        for (data,) in reader.rows(sql, [start, start + _RUNS_PER_QUERY]):
            yield from re.findall(_FILE, data)
    sql = "SELECT body FROM definitions WHERE fingerprint LIKE ?"
    for (body,) in reader.rows(sql, [f"{_QUEUED}%"]):
        yield from re.findall(_FILE, body)
