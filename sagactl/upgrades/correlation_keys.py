"""Finds runs that an earlier release keyed by their event's id alone, without its source."""

from msgspec.structs import replace

from sagactl.errors import UsageError
from sagactl.journal.reader import KeyUsedError, Reader
from sagactl.journal.records import RunRecord


def ran_under_bare_id(journal: Reader, new: RunRecord, bare_key: str) -> bool:
    """Whether that key has started a run, since pruned or not, with the new run's inputs."""
    try:
        return journal.with_same_key(replace(new, key=bare_key)) is not None
    except UsageError as error:
        return isinstance(error, KeyUsedError)
