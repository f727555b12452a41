"""The promises of `on_failure: undo` and `max_failures`, judged from the journal and the world."""

from tests.simulation.violations import require


class Units:
    """Follows which units have failed. It is told of each durable event, before `Checkers` is."""

    def __init__(self, saga, participants):
        self._saga, self._participants = saga, participants
        self.turned_back = set()
        # They have had a failure that is to undo them, since a person last set the run going.
        self._doomed = set()
        self._seen = set()
        # For each loop with a threshold, the items that have failed and not completed since.
        self._failed_items = {loop: set() for loop in saga.thresholds}
        self._is_in_trouble = False

    def widest_around(self, leaf):
        """The leaves of the widest unit around it that has turned back; none if there is none."""
        around = (self._saga.units[path] for path in leaf.units if path in self.turned_back)
        return max(around, key=len, default=[])

    def check_forward(self, leaf):
        require(not self.widest_around(leaf), "went forward in a unit that is undone", leaf.path)
        for path in self.turned_back:
            for other in self._saga.units[path]:
                if other.undos and leaf.places[leaf.parting(other)].block == "steps":
                    remains = self._participants[other.path].may_hold_effect
                    require(not remains, "went on past a unit that is in place", leaf.path, path)

    def committed(self, event):
        path, data = event.step, event.data
        if event.type in ("run_paused", "run_stuck"):
            self._is_in_trouble = True
        elif event.type == "run_resumed" and self._is_in_trouble:
            self._doomed, self._is_in_trouble = set(), False
        if path is None:
            return
        loop = path.rpartition("[")[0] if path.endswith("]") else None
        if path not in self._seen and loop in self._failed_items:
            require(not self._is_past(loop), "an item started past max_failures", path)
        self._seen.add(path)
        if event.type == "attempt_started" and data["direction"] == "forward":
            is_doomed = self._doomed.intersection(self._saga.leaf(path).units)
            require(not is_doomed, "went forward in a unit that has failed", path)
        elif event.type == "step_failed":
            self._failed(path, data)
        elif event.type in ("step_completed", "step_skipped"):
            self._failed_items.get(loop, set()).discard(path)
            require(path not in self._failed_items or not self._is_past(path), "too many failed")

    def _is_past(self, loop):
        return len(self._failed_items[loop]) > self._saga.thresholds[loop]

    def _failed(self, path, data):
        if (data["error"] or "").startswith("more than"):
            require(self._is_past(path), "a loop gave up within max_failures", path)
        self._count(path)
        leaf = self._saga.leaves.get(path)
        if data["then"] == "undo" and data["tolerated"] and not (leaf and leaf.is_cleanup):
            require(path in self._saga.units, "undone alone without `on_failure: undo`", path)
            self.turned_back.add(path)
        elif data["then"] == "undo" and leaf and leaf.units:
            self._doomed.add(leaf.units[0])
            self._count(leaf.units[0])

    def _count(self, path):
        if path.endswith("]"):
            self._failed_items.get(path.rpartition("[")[0], set()).add(path)
