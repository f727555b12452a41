"""What the summary of a finished run says, held against what the participants have."""

from sagactl.reports.summary import Summary
from tests.simulation.advice import report_of
from tests.simulation.violations import require

_FOR_NO_UNDO = {"no_undo", "in_doubt", "halfway"}


def check_summary(world, state, units):
    if units.turned_back and state.status == "completed":
        listed = report_of(state).as_json()["rolled_back"]
        paths = {unit["id"] for unit in listed if unit["error"]}
        shown = {path.removesuffix("+") for path in units.turned_back}
        require(paths >= shown, "a unit is not listed with its error", listed)
    ordinary = {path: p for path, p in world.participants.items() if p.leaf.sort}
    if not ordinary:
        return
    report = report_of(state)
    effects = report.as_json()["effects"]
    is_anything_left = False
    for path, participant in ordinary.items():
        said = {heading for heading, paths in effects.items() if path in paths}
        if "existed" in said:
            require(participant.has_theirs, "the run's own thing is said to have existed", path)
        if participant.was_doubled and len(participant.ours) > 1:
            require("repeated" in said, "a double is not named", path, said)
        is_undone = state.status == "compensated" or units.widest_around(participant.leaf)
        if not is_undone or participant.leaf.is_cleanup:
            continue
        for thing in participant.ours:
            is_anything_left = True
            true = participant.reasons_for(thing)
            if not participant.leaf.undos:
                true |= _FOR_NO_UNDO
            require(said & true, "an effect is left and not named", path, said, true)
    if is_anything_left:
        lines = Summary(report).lines()
        is_denied = any(_words(line) == ["in", "place:", "nothing"] for line in lines)
        require(not is_denied, "the summary says that nothing is in place")


def _words(line):
    return " ".join(span if isinstance(span, str) else span[0] for span in line).split()
