"""Which saga sends each event and which reacts to it, read from their files for `plan`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sagactl.spec.definition import Definition


class Sender(NamedTuple):
    saga: str
    # A step, its undo, or the run's failure.
    when: str
    # The names in its data; None if they are known only when it runs.
    fields: list[str] | None


class Receiver(NamedTuple):
    saga: str
    # start or compensate.
    role: str
    # The inputs that the event's data must hold.
    requires: list[str]


class EventFlow(NamedTuple):
    event: str
    sent_by: list[Sender]
    heard_by: list[Receiver]


def flows_of(definitions: Sequence[Definition]) -> list[EventFlow]:
    flows: dict[str, EventFlow] = {}

    def flow(event: str) -> EventFlow:
        return flows.setdefault(event, EventFlow(event, [], []))

    for definition in definitions:
        name, trigger = definition.name, definition.trigger
        if "start" in trigger:
            inputs = definition.inputs
            required = [n for n in inputs.required if "env" not in inputs.declared[n].schema]
            flow(trigger["start"]).heard_by.append(Receiver(name, "start", required))
        for event, step_id, is_undo, fields in definition.publications():
            when = f"undo of {step_id}" if is_undo else step_id
            flow(event).sent_by.append(Sender(name, when, fields))
    for definition in definitions:
        name, trigger = definition.name, definition.trigger
        if "failed" in trigger:
            flow(trigger["failed"]).sent_by.append(Sender(name, "on failure", ["saga", "error"]))
        if "compensate" in trigger:
            flow(trigger["compensate"]).heard_by.append(Receiver(name, "compensate", []))
    return _in_order(list(flows.values()))


def _in_order(flows: list[EventFlow]) -> list[EventFlow]:
    """As they would happen, whatever the order of the files, and cancellations last."""
    ordered, left = [], sorted(flows, key=lambda flow: "compensate" in _roles(flow))
    while left:
        unstarted = {h.saga for flow in left for h in flow.heard_by if h.role == "start"}
        ready = (
            flow
            for flow in left
            if "compensate" not in _roles(flow)
            and unstarted.isdisjoint(s.saga for s in flow.sent_by)
        )
        ordered.append(next(ready, left[0]))
        left.remove(ordered[-1])
    return ordered


def _roles(flow: EventFlow) -> set[str]:
    return {receiver.role for receiver in flow.heard_by}


def problems_in(flows: Sequence[EventFlow]) -> Iterator[str]:
    for event, sent_by, heard_by in flows:
        if not heard_by:
            yield f"nobody here hears {event}, which {sent_by[0].saga} sends"
        if not sent_by:
            yield f"nobody here sends {event}, which {heard_by[0].saga} waits for"
        for receiver in heard_by:
            for saga, when, fields in sent_by:
                if missing := [
                    n for n in receiver.requires if fields is not None and n not in fields
                ]:
                    yield (
                        f"{receiver.saga} requires {', '.join(missing)} of {event}, "
                        f"which {saga} ({when}) does not send"
                    )


def flowchart(flows: Sequence[EventFlow]) -> list[str]:
    names = [who[0] for _, sent_by, heard_by in flows for who in (*sent_by, *heard_by)]
    sagas = {name: f"saga{number}" for number, name in enumerate(dict.fromkeys(names))}
    lines = ["flowchart LR", *(f'  {node}["{_label(name)}"]' for name, node in sagas.items())]
    for number, (event, sent_by, heard_by) in enumerate(flows):
        lines.append(f'  event{number}(["{event}"])')
        lines += [f"  {sagas[s.saga]} -->|{s.when}| event{number}" for s in sent_by]
        for saga, role, _ in heard_by:
            lines.append(
                f"  event{number} {'-->' if role == 'start' else '-.->'}|{role}| {sagas[saga]}"
            )
    return lines


def _label(text: str) -> str:
    return "".join(c if c.isalnum() or c in " -_." else f"#{ord(c)};" for c in text)
