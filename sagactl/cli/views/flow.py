"""Shows the plan of a choreography."""

from itertools import zip_longest

from sagactl.choreography.flow import EventFlow, problems_in
from sagactl.core.values.json_types import Fields
from sagactl.reports.lines import Line, Row, Span, columns

_VERBS = {"start": "starts", "compensate": "undoes"}


def flow_lines(flows: list[EventFlow]) -> list[Line]:
    rows: list[Row] = [[(word, "dim") for word in ("SENT BY", "", "EVENT", "", "WHICH")]]
    for event, sent_by, heard_by in flows:
        senders = [f"{saga} ({when})" for saga, when, _ in sent_by] or ["nobody here"]
        hearers = [f"{_VERBS[role]} {saga}" for saga, role, _ in heard_by] or ["nobody here"]
        arrows_in = _fork(len(senders), "───>", "─┬─>", "─┤", "─┘")
        arrows_out = _fork(len(hearers), "───>", "─┬─>", " ├─>", " └─>")
        cells: list[Row] = [[*senders], arrows_in, [(event, "bold")], arrows_out, [*hearers]]
        rows += map(list, zip_longest(*cells, fillvalue=""))
    traps: list[Line] = [[("trap: ", "yellow"), problem] for problem in problems_in(flows)]
    return [*columns(rows), [], *(traps or [[("No traps found.", "green")]])]


def _fork(count: int, only: str, first: str, middle: str, last: str) -> list[Span]:
    pieces = [only] if count == 1 else [first, *[middle] * (count - 2), last]
    return [(piece, "dim") for piece in pieces]


def flow_json(flows: list[EventFlow]) -> Fields:
    events: list[Fields] = [
        {
            "event": event,
            "sent_by": [s._asdict() for s in sent],
            "heard_by": [h._asdict() for h in heard],
        }
        for event, sent, heard in flows
    ]
    return {"events": events, "traps": list(problems_in(flows))}
