"""The variables that a shell must have to carry a run on."""

from typing import NamedTuple

from sagactl.core.transitions import RunStatus
from sagactl.journal import environments
from sagactl.journal.reader import Reader
from sagactl.journal.records import RunRecord
from sagactl.secrets.environment.kept import needs_of
from sagactl.spec.definition import Definition


class Needed(NamedTuple):
    """The names of the variables, never their values."""

    secrets: list[str]
    # Other variables that the run depends on, and that were not saved with it.
    others: list[str]


def needed_by(reader: Reader, record: RunRecord, definition: Definition) -> Needed:
    others = {"SAGACTL_BROKER"} if definition.publishes else set()
    is_queued = record.status == RunStatus.QUEUED
    stamp_of = environments.queued_stamp if is_queued else environments.recorded_stamp
    if (needs := needs_of(definition)) and (stamp := stamp_of(reader, record)):
        saved = environments.load(reader.workspace, stamp.get("file", "")) or {}
        used = filter(needs.chooses_target, {*stamp["targets"], *saved} - needs.secrets)
        others |= {name for name in used if saved.get(name) is None}
    return Needed(sorted(definition.secrets), sorted(others))
