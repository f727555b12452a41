"""Where the parts of a run's picture go, in a given width.

A saga is a tree of blocks, so each is laid out by itself and no line need cross another. A box's
origin is the middle of its top edge.
"""

from dataclasses import dataclass, field
from itertools import pairwise

from sagactl.core.plan import Kind
from sagactl.web.graph import Part

_HEAD = 44
_NARROWEST, _USUAL, _LOOP_WIDTH = 150, 264, 440
_PAD, _GAP, _LINK = 8, 12, 18
# Room at the side, for a sequence's rollback arrows or the line that joins stacked branches.
_MARGIN = 16
_STRIP, _COUNT_WIDTH, _COUNT_HEIGHT = 22, 136, 20


@dataclass(slots=True, eq=False)
class Box:
    part: Part
    width: int = 0
    height: int = 0
    inside: list[tuple[int, int, "Box"]] = field(default_factory=list)
    # SVG paths, each with its class.
    lines: list[tuple[str, str]] = field(default_factory=list)
    # Where each of the part's `counts` goes.
    counts: list[tuple[int, int]] = field(default_factory=list)

    def add_row(self, boxes: list["Box"]) -> list[int]:
        """Puts the boxes side by side below the present contents. Returns the middle of each."""
        width = sum(box.width + _GAP for box in boxes) - _GAP
        left, middles = -width // 2, []
        for box in boxes:
            middles.append(left + box.width // 2)
            self.inside.append((middles[-1], self.height, box))
            left += box.width + _GAP
        self.width = max(self.width, width)
        self.height += max(box.height for box in boxes)
        return middles


def lay_out(whole: Part, room: int) -> Box:
    box = Box(whole)
    _in_sequence(box, room)
    return box


def _box(part: Part, room: int) -> Box:
    room = max(room - room % 2, _least_width(part))  # Even, so that middles are whole.
    if not part.parts:
        return Box(part, min(room, _USUAL), _HEAD)
    box = Box(part, height=_HEAD + 2)
    least = min(room, _LOOP_WIDTH if part.strip else _USUAL)
    if part.strip:
        _with_counts(box, least - 2 * _GAP)
    arrange = {Kind.PARALLEL: _in_parallel, Kind.LOOP: _in_grid}.get(part.kind, _in_sequence)
    arrange(box, room - 2 * _PAD)
    box.width, box.height = max(box.width + 2 * _PAD, least), box.height + _PAD
    return box


def _least_width(part: Part) -> int:
    if not part.parts:
        return _NARROWEST
    has_margin = part.kind is Kind.PARALLEL or len(part.rollback) > 1
    return max(map(_least_width, part.parts)) + 2 * _PAD + 2 * _MARGIN * has_margin


def _columns(parts: list[Part], room: int) -> int:
    fitting = (room + _GAP) // (max(map(_least_width, parts)) + _GAP)
    return max(min(fitting, len(parts)), 1)


def _with_counts(box: Box, room: int) -> None:
    across = max(room // _COUNT_WIDTH, 1)
    for number in range(len(box.part.counts)):
        row, column = divmod(number, across)
        box.counts.append((column * _COUNT_WIDTH, box.height + _STRIP + row * _COUNT_HEIGHT))
    box.height = box.counts[-1][1] + _COUNT_HEIGHT + 6


def _in_sequence(box: Box, room: int) -> None:
    margin = _MARGIN if len(box.part.rollback) > 1 else 0
    for number, part in enumerate(box.part.parts):
        if number:
            box.lines.append(("forward", f"M0 {box.height}v{_LINK - 1}m-4-5l4 5 4-5"))
            box.height += _LINK
        box.add_row([_box(part, room - 2 * margin)])
    for start, end in pairwise(box.part.rollback):
        passed = box.inside[min(start, end) : max(start, end) + 1]
        side = max(each.width for _, _, each in passed) // 2 + _MARGIN - 1
        (_, top, source), (_, goal_top, goal) = box.inside[start], box.inside[end]
        # An arrow leaves a step above where one arrives, so that the two do not meet.
        path = f"M{source.width // 2} {top + 14}H{side}V{goal_top + 30}H{goal.width // 2 + 2}"
        tip = f"M{goal.width // 2 + 1} {goal_top + 30}l8-5v10z"
        box.lines += [("back", path), ("tip", tip)]
    box.width += 2 * margin


def _in_parallel(box: Box, room: int) -> None:
    parts, top = box.part.parts, box.height
    if _columns(parts, room) < len(parts):
        boxes = [_box(part, room - 2 * _MARGIN) for part in parts]
        rail = -max(each.width for each in boxes) // 2 - _GAP
        for each in boxes:
            branch = f"M{rail} {top}V{box.height + _HEAD // 2}H{-each.width // 2}"
            box.lines.append(("forward", branch))
            box.add_row([each])
            box.height += _PAD
        box.width, box.height = box.width + 2 * _MARGIN, box.height - _PAD
        return
    box.height += _LINK
    boxes = [_box(part, (room + _GAP) // len(parts) - _GAP) for part in parts]
    for middle, each in zip(box.add_row(boxes), boxes, strict=True):
        fork = f"M0 {top + 2}H{middle}V{top + _LINK - 1}m-4-5l4 5 4-5"
        join = f"M{middle} {top + _LINK + each.height}V{box.height + _GAP}H0v{_PAD}"
        box.lines.append(("forward", fork + join))
    box.height += _GAP


def _in_grid(box: Box, room: int) -> None:
    parts = box.part.parts
    across = _columns(parts, room)
    for first in range(0, len(parts), across):
        box.height += _GAP if first else 0
        row = parts[first : first + across]
        box.add_row([_box(part, (room + _GAP) // across - _GAP) for part in row])
