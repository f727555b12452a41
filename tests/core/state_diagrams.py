"""Draws the transition tables. `python -m tests.core.state_diagrams` rewrites their page."""

import re
from pathlib import Path

from sagactl.core.transitions import RUN_TRANSITIONS, STEP_TRANSITIONS

PAGE = Path(__file__).parents[2] / "docs/contributing/states.md"


def diagram(first, moves):
    """`moves` are triples of an event, the status before it and the status after."""
    arrows, staying = {}, {}
    for event, before, after in moves:
        if before is after:
            staying.setdefault(before, []).append(f"`{event}`")
        else:
            arrows.setdefault((before, after), []).append(event)
    return [
        "```mermaid",
        "stateDiagram-v2",
        f"    [*] --> {first}",
        *(f"    {a} --> {b}: {', '.join(events)}" for (a, b), events in sorted(arrows.items())),
        "```",
        "",
        "| Status | Events that can leave it as it is |",
        "|---|---|",
        *(f"| `{status}` | {', '.join(events)} |" for status, events in sorted(staying.items())),
    ]


def redrawn(page):
    runs = [
        (event, before, after)
        for event, table in RUN_TRANSITIONS.items()
        for before, afters in table.items()
        for after in afters
    ]
    steps = [(event, *move) for event, table in STEP_TRANSITIONS.items() for move in table.items()]
    for name, lines in ("runs", diagram("queued", runs)), ("steps", diagram("pending", steps)):
        start, end = f"<!-- generated: {name} -->", "<!-- end -->"
        page, count = re.subn(f"(?s){start}.*?{end}", "\n".join([start, *lines, "", end]), page)
        assert count == 1, f"the page has no place for the {name}"
    return page


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text()))
