"""Derives and looks up the ids of runs that a service keeps.

A service has no table of keys, but it keeps ids unique. So the id of a run with a key is a hash of
the key, and the id of a rerun is a hash of the id of the run that it repeats.
"""

import re
from collections.abc import Sequence
from hashlib import sha256

from msgspec.structs import replace

from sagactl.core.identity import ALPHABET, ID_LENGTH, id_in_hex, spell_id
from sagactl.core.values.model import to_json
from sagactl.errors import NoSuchRunError, UsageError
from sagactl.journal.records import RunRecord

WHOLE_ID = re.compile(f"[{ALPHABET}]{{{ID_LENGTH}}}")


def id_for(place: str, *names: str) -> str:
    """The id that these names have in one namespace or activity, which is `place`.

    Idempotency keys follow from the id, so two places must not share one.
    """
    return spell_id(int.from_bytes(sha256(to_json([place, *names]).encode()).digest()))


def with_derived_id(record: RunRecord, place: str) -> RunRecord:
    """Replaces the random id of a rerun, or of a run that has a key."""
    if record.rerun_of:
        run_id = id_for(place, record.rerun_of)
    elif record.key is not None:
        run_id = id_for(place, record.saga, record.key)
    else:
        return record
    trace_id = record.trace_id.replace(id_in_hex(record.id), id_in_hex(run_id))
    return replace(record, id=run_id, trace_id=trace_id)


def one_found(reference: str, ids: Sequence[str], place: str) -> str:
    if not ids:
        raise NoSuchRunError(f"no run '{reference}' in {place}; see `sagactl history`")
    if len(ids) > 1:
        raise UsageError(f"'{reference}' starts several ids ({', '.join(ids)}); type more of it")
    return ids[0]
