"""What a saga's author expects, read from its documents with no help from the engine."""

import re
from typing import NamedTuple

from sagactl.spec.compiler import compile_plan
from sagactl.spec.walking import all_steps
from tests.core.documents import BROKEN, FILE, NEVER, NOT_SECOND_ITEM, TWO
from tests.simulation.ordinary_steps import sort_of
from tests.simulation.update_steps import is_update


class Place(NamedTuple):
    """One level of the way down to a step."""

    block: str  # steps, parallel or foreach
    index: int
    width: int  # How many of the block's children may be busy at once.
    spec: dict


class Leaf:
    """An action, assertion, sleep or approval; a step in a loop is one for each item."""

    def __init__(self, path, places, documents, skipped, is_cleanup):
        self.path, self.places, self.skipped, self.is_cleanup = path, places, skipped, is_cleanup
        self.spec = spec = places[-1].spec
        # The paths of the units around it, innermost first.
        self.units = []
        # For an `on_change` or a step of a group's `finally`: which, its group, and what is in it.
        self.closes, self.group, self.members = None, None, set()
        around = [place.spec for place in places]
        self.sort = "update" if is_update(spec) else sort_of(spec)
        self.is_action = bool(spec.keys() & {"http", "exec", "shell"})
        self.is_false = spec.get("assert") == NEVER
        self.is_pivot = any(block.get("pivot") for block in around)
        may_fail = any(block.get("on_failure") == "continue" for block in (*around, *documents))
        self.is_required = not (skipped or may_fail)
        undo = spec.get("compensate", [])
        self.undos = undo if isinstance(undo, list) else [undo]
        self.undo_needs_result = f"steps.{spec['id']}." in str(undo) and self.sort != "update"

    def parting(self, other):
        """The level at which the ways to the two steps part."""
        pairs = enumerate(zip(self.places, other.places, strict=False))
        return next(level for level, (mine, theirs) in pairs if mine.index != theirs.index)


def _width_of(loop):
    width = loop.get("concurrency", 1)
    if str(width).endswith("%"):
        return max(int(width[:-1]) * len(loop["foreach"]) // 100, 1)
    return 2 if width == TWO else width


class Saga:
    def __init__(self, documents):
        self.documents, self.root = documents, documents[FILE]
        self.plan = compile_plan(documents, FILE)
        self.leaves = {}
        # The leaves of each step that can be undone alone, and how many items of a loop may fail.
        self.units, self.thresholds = {}, {}
        self._saga(self.root, "", (), (), skipped=False)
        others = set(self.leaves)
        for index, spec in enumerate(self.root.get("escalate", ())):
            self._step("", (Place("steps", index, 1, spec),), (), False, True)
        self.alerts = [leaf for path, leaf in self.leaves.items() if path not in others]
        self.closers = [leaf for leaf in self.leaves.values() if leaf.closes]
        self.main = [leaf for leaf in self.leaves.values() if not (leaf.is_cleanup or leaf.closes)]
        self.is_broken = BROKEN in str(documents) or any(leaf.is_false for leaf in self.main)

    def _saga(self, document, prefix, places, documents, skipped):
        documents = (*documents, document)
        for index, spec in enumerate(document["steps"]):
            place = Place("steps", index, 1, spec)
            self._step(prefix, (*places, place), documents, skipped, False)
        for index, spec in enumerate(document.get("finally", ())):
            self._step(prefix, (Place("steps", index, 1, spec),), (), skipped, True)

    def _step(self, prefix, places, documents, skipped, is_cleanup):
        spec = places[-1].spec
        path = prefix + spec["id"]
        skipped = skipped or spec.get("when") == NEVER
        if "foreach" not in spec:
            self._unit(path, prefix, places, documents, skipped, is_cleanup)
        if (most := str(spec.get("max_failures", ""))).endswith("%"):
            self.thresholds[path] = int(most[:-1]) * len(spec["foreach"]) / 100
        elif most:
            self.thresholds[path] = int(most)
        for index in range(len(spec.get("foreach", ()))):
            down = (*places, Place("foreach", index, _width_of(spec), spec))
            left_out = skipped or (spec.get("when") == NOT_SECOND_ITEM and index == 1)
            item = f"{path}[{index}]"
            self._unit(item, f"{item}.", down, documents, left_out, is_cleanup)

    def _unit(self, path, prefix, places, documents, skipped, is_cleanup):
        spec, known = places[-1].spec, len(self.leaves)
        own = path
        if "on_change" in spec and "steps" not in spec:
            own, path = prefix + spec["id"], path if "foreach" in spec else f"{path}+"
        self._body(own, prefix, places, documents, skipped, is_cleanup)
        self._close(path, prefix, places, documents, skipped, list(self.leaves.values())[known:])
        is_top = documents and any(spec is step for step in documents[-1]["steps"])
        is_handed = is_top and documents[-1].get("on_failure") == "undo"
        if spec.get("on_failure", "undo" if is_handed or "max_failures" in spec else "") == "undo":
            inside = list(self.leaves.values())[known:]
            inside = [leaf for leaf in inside if not leaf.is_cleanup]
            self.units[path] = [leaf for leaf in inside if not leaf.closes]
            for leaf in inside:
                leaf.units.append(path)

    def _close(self, group, prefix, places, documents, skipped, inside):
        spec = places[-1].spec
        closers = [("finally", each) for each in spec.get("finally", ())]
        if "on_change" in spec:
            closers.append(("on_change", {"id": f"{spec['id']}.on_change", **spec["on_change"]}))
        actions = [leaf for leaf in inside if leaf.is_action and not leaf.is_cleanup]
        for index, (why, each) in enumerate(closers, 1):
            path, down = prefix + each["id"], (*places, Place("steps", -index, 1, each))
            is_skipped = skipped or each.get("when") == NEVER
            self.leaves[path] = closer = Leaf(path, down, documents, is_skipped, False)
            closer.closes, closer.group = why, group
            # A GET with no undo only reads.
            closer.members = {a for a in actions if not a.closes and (a.undos or "exec" in a.spec)}

    def _body(self, path, prefix, places, documents, skipped, is_cleanup):
        spec = places[-1].spec
        if "saga" in spec:
            self._saga(self.documents[spec["saga"]], f"{path}.", places, documents, skipped)
        elif block := next((key for key in ("steps", "parallel") if key in spec), None):
            width = 1 if block == "steps" else len(spec[block])
            if "foreach" not in spec:
                width = spec.get("concurrency", width)
            for index, child in enumerate(spec[block]):
                down = (*places, Place(block, index, width, child))
                self._step(prefix, down, documents, skipped, is_cleanup)
        else:
            self.leaves[path] = Leaf(path, places, documents, skipped, is_cleanup)

    def is_of_escalation(self, path):
        first = re.match(r"\w+", path)[0]
        return any(spec["id"] == first for _, spec in all_steps({"steps": self.root["escalate"]}))

    def leaf(self, path):
        """Each later pass of `finally` or `escalate` has paths of its own."""
        return self.leaves[re.sub(r"#\d+", "", path)]
