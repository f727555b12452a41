"""Joins BPMN elements into figures, and places them as it does so.

A figure runs from left to right along its main line, at y = 0. A way round goes over the top. A
way out, such as an error, drops straight down to a rail, and so no line need cross another.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element

Point = tuple[int, int]
_GAP, _RAIL, _PAD, _TITLE = 36, 24, 20, 30
_EVENT, _GATEWAY, _TASK_WIDTH, _TASK_HEIGHT = 36, 50, 110, 80
# A label outside a shape has one short line.
_LABEL_WIDTH, _LABEL_HEIGHT, _LETTER = 90, 14, 8
_MERGE = "merge"


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Branch(NamedTuple):
    """The label and the condition of the flow by which a gateway leaves the main line."""

    answer: str
    condition: str


@dataclass(slots=True, eq=False)
class Shape:
    tag: str
    # The start of its id.
    stem: str
    name: str = ""
    documentation: str = ""
    extensions: Sequence[Element] = ()
    # FEEL expressions, by the variable that each sets.
    inputs: Mapping[str, str] = field(default_factory=dict)
    outputs: Mapping[str, str] = field(default_factory=dict)
    # An event's definition, or a subprocess's loop.
    detail: Element | None = None
    branch: Branch | None = None
    attached_to: "Shape | None" = None
    inside: "Figure | None" = None
    box: Box = field(default=Box(0, 0, 0, 0))
    is_named_above: bool = False

    @property
    def middle(self) -> int:
        return self.box.x + self.box.width // 2

    @property
    def right(self) -> int:
        return self.box.x + self.box.width

    @property
    def bottom(self) -> int:
        return self.box.y + self.box.height

    @property
    def label(self) -> Box | None:
        if not self.name or not self.tag.endswith(("Event", "Gateway")):
            return None
        width = _label_width(self.name)
        y = self.box.y - _LABEL_HEIGHT - 6 if self.is_named_above else self.bottom + 6
        return Box(self.middle - width // 2, y, width, _LABEL_HEIGHT * _label_lines(self.name))


@dataclass(slots=True, eq=False)
class Flow:
    source: Shape
    target: Shape
    points: list[Point]
    branch: Branch | None = None

    @property
    def label(self) -> Box | None:
        if self.branch is None:
            return None
        (x, y), (_, next_y) = self.points[:2]
        return Box(x + 5, y + 2 if next_y > y else y - _LABEL_HEIGHT - 2, 24, _LABEL_HEIGHT)


@dataclass(slots=True, eq=False)
class Figure:
    shapes: list[Shape]
    width: int
    above: int
    below: int
    first: Shape
    last: Shape
    flows: list[Flow] = field(default_factory=list)
    # The shapes whose way out leads nowhere yet.
    exits: list[Shape] = field(default_factory=list)

    def walk(self) -> "Iterator[Figure]":
        yield self
        for shape in self.shapes:
            if shape.inside:
                yield from shape.inside.walk()

    def move(self, right: int, down: int, is_mirrored: bool = False) -> None:
        sign = -1 if is_mirrored else 1
        for figure in self.walk():
            for shape in figure.shapes:
                x = -shape.right if is_mirrored else shape.box.x
                shape.box = shape.box._replace(x=x + right, y=shape.box.y + down)
            for flow in figure.flows:
                flow.points = [(sign * x + right, y + down) for x, y in flow.points]

    def take_in(self, other: "Figure", right: int, down: int = 0) -> None:
        other.move(right, down)
        self.shapes += other.shapes
        self.flows += other.flows
        self.exits += other.exits
        self.width = max(self.width, right + other.width)
        self.above = max(self.above, other.above - down)
        self.below = max(self.below, other.below + down)

    def lead_out(self, target: Shape, *points: Point) -> None:
        """Takes each exit down to the height of the first point, and then along the points."""
        for source in self.exits:
            drop = [(source.middle, source.bottom), (source.middle, points[0][1])]
            self.flows.append(Flow(source, target, [*drop, *points], source.branch))
        self.exits = []


def _label_width(name: str) -> int:
    return min(len(name) * _LETTER, _LABEL_WIDTH) // 2 * 2


def _label_lines(name: str) -> int:
    return 1 + len(name) * _LETTER // _LABEL_WIDTH if len(name) > 12 else 1


def single(shape: Shape) -> Figure:
    if shape.tag.endswith("Task"):
        longest = max(map(len, shape.name.split()))
        width, height = max(_TASK_WIDTH, min(longest, 40) * _LETTER + 16), _TASK_HEIGHT
    else:
        width = height = _GATEWAY if shape.tag.endswith("Gateway") else _EVENT
    room = max(width, _label_width(shape.name))
    shape.box = Box((room - width) // 2, -height // 2, width, height)
    label = shape.label or shape.box
    above, below = -min(label.y, shape.box.y), max(label.y + label.height, shape.bottom)
    return Figure([shape], room, above, below, shape, shape)


def with_boundary(task: Shape, event: Shape) -> Figure:
    figure = single(task)
    event.attached_to = task
    event.box = Box(task.right - _EVENT - 8, task.bottom - _EVENT // 2, _EVENT, _EVENT)
    figure.shapes.append(event)
    figure.exits, figure.below = [event], event.bottom
    return figure


def way_out(gateway: Shape) -> Figure:
    gateway.is_named_above = True
    figure = single(gateway)
    figure.exits = [gateway]
    return figure


def row(*figures: Figure | None) -> Figure:
    whole, *others = filter(None, figures)
    for figure in others:
        whole.take_in(figure, whole.width + _GAP)
        points = [(whole.last.right, 0), (figure.first.box.x, 0)]
        whole.flows.append(Flow(whole.last, figure.first, points))
        whole.last = figure.last
    return whole


def _merge() -> Figure:
    return single(Shape("exclusiveGateway", _MERGE))


def way_round(gateway: Shape, figure: Figure) -> Figure:
    whole = row(single(gateway), figure, _merge())
    whole.above += _RAIL
    merge, y = whole.last, -whole.above
    points = [(gateway.middle, gateway.box.y), (gateway.middle, y), (merge.middle, y)]
    whole.flows.append(Flow(gateway, merge, [*points, (merge.middle, merge.box.y)], gateway.branch))
    return whole


def rejoined(figure: Figure) -> Figure:
    """Leads a figure's exits back to the main line after it."""
    if not figure.exits:
        return figure
    whole = figure if figure.last.stem == _MERGE else row(figure, _merge())
    whole.below += _RAIL
    merge = whole.last
    whole.lead_out(merge, (merge.middle, whole.below), (merge.middle, merge.bottom))
    return whole


def ending_in(figure: Figure, end: Shape) -> Figure:
    """Leads a figure's exits to an end of their own, below the main line."""
    if figure.exits:
        y, after = figure.below + _RAIL + _EVENT // 2, figure.exits[-1].middle + _GAP
        exits, figure.exits = figure.exits, []
        figure.take_in(single(end), after, y)
        figure.exits = exits
        figure.lead_out(end, (end.box.x, y))
    return figure


def side_by_side(stem: str, figures: Sequence[Figure]) -> Figure:
    """Runs figures at once, between a fork and a join. They must have no exits."""
    if len(figures) == 1:
        return figures[0]
    fork, join = Shape("parallelGateway", f"fork_{stem}"), Shape("parallelGateway", f"join_{stem}")
    whole = single(fork)
    whole.take_in(single(join), _GATEWAY + 2 * _GAP + max(each.width for each in figures))
    for number, figure in enumerate(figures):
        y = whole.below + _RAIL + figure.above if number else 0
        whole.take_in(figure, _GATEWAY + _GAP, y)
        out = [(fork.middle, fork.bottom), (fork.middle, y)] if y else [(fork.right, 0)]
        back = [(join.middle, y), (join.middle, join.bottom)] if y else [(join.box.x, 0)]
        whole.flows.append(Flow(fork, figure.first, [*out, (figure.first.box.x, y)]))
        whole.flows.append(Flow(figure.last, join, [(figure.last.right, y), *back]))
    whole.last = join
    return whole


def enclosed(subprocess: Shape, figure: Figure) -> Figure:
    start, end = Shape("startEvent", "begin"), Shape("endEvent", "end")
    inside = subprocess.inside = row(single(start), rejoined(figure), single(end))
    inside.move(_PAD, 0)
    above, below = inside.above + _TITLE + _PAD // 2, inside.below + _TITLE + _PAD // 2
    subprocess.box = Box(0, -above, inside.width + 2 * _PAD, above + below)
    return Figure([subprocess], subprocess.box.width, above, below, subprocess, subprocess)


def there_and_back(forward: Figure, back: Figure) -> Figure:
    """The exits of `forward` lead to `back`, which runs below it from right to left."""
    back = row(_merge(), back)
    turn, rail = back.first, forward.below + _RAIL
    back.move(back.width, 0, is_mirrored=True)
    left = max(forward.exits[-1].middle + 2 * _GAP - turn.middle, 0)
    forward.take_in(back, left, rail + _GAP + back.above)
    forward.lead_out(turn, (turn.middle, rail), (turn.middle, turn.box.y))
    return forward
