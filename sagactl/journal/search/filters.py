"""What a search asks for. It is apart from the search, which a run does not load."""

from msgspec import Struct

from sagactl.journal.records import RunRecord


class Filters(Struct, frozen=True):
    statuses: frozenset[str] = frozenset()
    saga: str | None = None
    # When the run was created. With `step`, the days on which that happened to the step.
    since: float | None = None
    inputs: tuple[tuple[str, str], ...] = ()
    # Whatever a person has pasted.
    text: str | None = None
    batch: int | None = None
    until: float | None = None
    # A step, named with no loop index, and one of `TROUBLES`.
    step: tuple[str, str] | None = None
    has_drills: bool = True
    # The last run of the page before.
    before: RunRecord | None = None
