"""A journal that keeps only what JSON can, and the states that are rebuilt from it."""

import json
from operator import attrgetter

from msgspec.structs import astuple

from sagactl.core.events import Event, EventType
from sagactl.core.state import RunState
from sagactl.core.steps import Attempts, Readings, StepState
from tests.core.bench import IDENTITY
from tests.core.documents import INPUTS
from tests.simulation.violations import require

# Links are followed by path instead, and a cursor is only a shortcut.
_ATTEMPTS = ("current", "forward", "undo")
_LINKS = ("plan", "scope", "parent", "children", "closers", "inner")
_LEFT_OUT = {*_LINKS, "cursor", "readings", *_ATTEMPTS}
_of_step = attrgetter(*(name for name in StepState.__struct_fields__ if name not in _LEFT_OUT))
_of_track = attrgetter(*Attempts.__struct_fields__)
_of_readings = attrgetter(*Readings.__struct_fields__)


class Journal:
    def __init__(self, plan):
        self._plan = plan
        self.events = []

    def append(self, events):
        rows = json.loads(json.dumps(list(map(astuple, events)), allow_nan=False))
        stored = [Event(seq, at, EventType(type), *rest) for seq, at, type, *rest in rows]
        self.events += stored
        return stored

    def replay(self):
        return RunState(self._plan, IDENTITY, INPUTS).replay(self.events)

    def check_against(self, live):
        """Returns the replayed state."""
        replayed = self.replay()
        ours, theirs = _snapshot(replayed), _snapshot(live)
        if ours != theirs:
            differing = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
            require(False, "the replayed state differs from the live one", differing)
        return replayed

    def __str__(self):
        return "\n".join(
            f"{e.seq} {e.at:.2f} {e.type} {e.step or ''} {e.data}" for e in self.events
        )


def _snapshot(state):
    """Takes in every field, so that one added later is compared too."""
    snapshot = {name: _plain(value) for name, value in vars(state).items() if name != "steps"}
    for step in (state.root, state.top, *state.steps.values()):
        tracks = [attempts and _of_track(attempts) for attempts in attrgetter(*_ATTEMPTS)(step)]
        tracks.append(step.readings and _of_readings(step.readings))
        snapshot["step", step.path, step is state.root] = _of_step(step), tracks
    return snapshot


def _plain(value):
    if type(value) is StepState:
        return value.path
    if type(value) is dict:
        return [(_plain(key), _plain(item)) for key, item in value.items()]
    return [_plain(item) for item in value] if type(value) in (list, tuple) else value
