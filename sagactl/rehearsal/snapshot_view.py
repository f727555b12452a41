"""A drill's view of the world through the saga's own snapshots, as lines to compare.

A line says which of the states seen so far a thing is in, and never its value, which is sensitive.
"""

from collections.abc import Container

from sagactl.core.values.changes import ABSENT, ByField, Place, differences
from sagactl.core.values.comparing import named
from sagactl.core.values.json_types import Fields
from sagactl.engine.run import ReadySaga
from sagactl.engine.tally import pattern_of
from sagactl.errors import UsageError, some_of
from sagactl.rehearsal.outline import MAX_STEPS, Outline, OutlineStep
from sagactl.rehearsal.reader import Read, Reader, needs_of_a_run
from sagactl.rehearsal.what_if import leaves_a_mark

_ADVICE = "give --verify CMD, which prints the state of the world"


class SnapshotView:
    def __init__(
        self, saga: ReadySaga, inputs: Fields, drilled: Container[str], is_alone: bool
    ) -> None:
        """If it `is_alone`, with no `--verify`, it refuses a saga that it cannot see all of."""
        self.reader, self._is_alone = Reader(saga.definition, inputs, saga.secrets), is_alone
        leaves = Outline(saga.definition.plan, inputs, MAX_STEPS).leaves
        leaves = [leaf for leaf in leaves if pattern_of(leaf.path) in drilled]
        # For each step, the states that its thing has been seen in.
        self._states: dict[OutlineStep, list[object]] = {
            leaf: [] for leaf in leaves if leaf.plan.snapshot and not needs_of_a_run(leaf)
        }
        unseen = [leaf for leaf in leaves if leaves_a_mark(leaf.plan) and leaf not in self._states]
        if is_alone and unseen:
            raise UsageError(_why_blind(unseen))

    async def take_baseline(self) -> str:
        for node, read in await self._read():
            if read.error and self._is_alone:
                raise UsageError(f"{node.path}: {read.error}; mend it, or {_ADVICE}")
            if read.error:
                del self._states[node]  # It may be readable only once an earlier step has run.
            else:
                self._states[node] = self._states[node] or [read.value]
        first, second = await self._lines(), await self._lines()
        if unsteady := [node.path for node in first if first[node] != second[node]]:
            raise UsageError(
                f"the snapshot of {some_of(unsteady)} reads something else each time, with nothing "
                "run in between; leave that out with `value`"
            )
        return "".join(first.values())

    async def look(self) -> str:
        return "".join((await self._lines()).values())

    async def _read(self) -> list[tuple[OutlineStep, Read]]:
        nodes = list(self._states)
        return list(zip(nodes, await self.reader.read(nodes), strict=True))

    async def _lines(self) -> dict[OutlineStep, str]:
        return {n: f"{n.path}: {self._state(n, read)}\n" for n, read in await self._read()}

    def _state(self, node: OutlineStep, read: Read) -> str:
        if read.error:
            return "its snapshot cannot be read"
        states, value = self._states[node], read.value
        number = next((n for n, old in enumerate(states) if not _changes(node, old, value)), None)
        if number is None:
            number = len(states)
            states.append(value)
        if value is ABSENT or not number:
            return "not there" if value is ABSENT else "as it was at first"
        changes = read.vault.mask(named(_changes(node, states[0], states[number])))
        what = "there" if states[0] is ABSENT else f"differs in {changes}"
        return f"{what} (variant {number})"


def _changes(node: OutlineStep, old: object, new: object) -> list[Place]:
    """As a run does, it overlooks a server's own timestamps and versions only for `restore`."""
    if node.plan.snapshot and node.plan.snapshot.sent:
        # A thing that is made anew may start its versions again, so they may move either way.
        backwards = ByField(new, None).left_in(old, ABSENT)
        return [place for place in ByField(old, None).left_in(new, ABSENT) if place in backwards]
    return list(differences(old, new))


def _why_blind(unseen: list[OutlineStep]) -> str:
    reasons: dict[str, dict[str, None]] = {}
    for leaf in unseen:
        why = "no snapshot"
        if leaf.plan.snapshot:
            why = "a snapshot that needs what only a run can give"
        reasons.setdefault(why, {})[pattern_of(leaf.path)] = None
    steps = " or ".join(f"{some_of(list(paths))} ({why})" for why, paths in reasons.items())
    return f"the drill cannot see what is left by {steps}; {_ADVICE}"
