"""Shows the plan of a choreography."""

from typing import Any

from sagactl.choreography.flow import EventFlow, problems_in
from sagactl.reports.lines import Line, Span, columns

_VERBS = {"start": "starts", "compensate": "undoes"}


def flow_lines(flows: list[EventFlow]) -> list[Line]:
    rows: list[list[Span]] = [[(word, "dim") for word in ("SENT BY", "", "EVENT", "", "WHICH")]]
    for event, sent_by, heard_by in flows:
        senders = [f"{saga} ({when})" for saga, when, _ in sent_by] or ["nobody here"]
        hearers = [f"{_VERBS[role]} {saga}" for saga, role, _ in heard_by] or ["nobody here hears"]
        for number in range(max(len(senders), len(hearers))):
            sender, hearer = ("".join(names[number : number + 1]) for names in (senders, hearers))
            rows.append(
                [
                    sender,
                    sender and "->",
                    ("" if number else event, "bold"),
                    hearer and "->",
                    hearer,
                ]
            )
    traps: list[Line] = [[("trap: ", "yellow"), problem] for problem in problems_in(flows)]
    return [*columns(rows), [], *(traps or [[("No traps found.", "green")]])]


def flow_json(flows: list[EventFlow]) -> dict[str, Any]:
    events = [
        {
            "event": event,
            "sent_by": [s._asdict() for s in sent],
            "heard_by": [h._asdict() for h in heard],
        }
        for event, sent, heard in flows
    ]
    return {"events": events, "traps": list(problems_in(flows))}
