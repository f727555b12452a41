"""The simulator's random sagas, less what Step Functions refuses."""

import random

from msgspec.structs import replace

from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.spec.definition import Definition
from sagactl.spec.walking import actions_of, all_steps
from tests.compile.playing import IN_DOUBT, OK, REFUSED, UNREACHABLE
from tests.core import documents as d
from tests.simulation.generator import nested_saga

_TROUBLE = (
    *(REFUSED, REFUSED, UNREACHABLE, UNREACHABLE, IN_DOUBT, IN_DOUBT, LOST, LOST),
    replace(IN_DOUBT, ending=Ending.UNANSWERED),
    replace(IN_DOUBT, ending=Ending.HALFWAY),
    Outcome(Ending.TAKEN, {"status": 409}, "exists"),
    Outcome(Ending.FAILED, {"exit_code": 1}, "exit 1"),
    Outcome(Ending.DONE, {"status": 200, "good": False}),
)


def random_saga(seed, folder, is_sequential):
    documents = nested_saga(seed).documents
    documents[d.FILE]["steps"].append(d.bare("last"))
    for document in documents.values():
        document["inputs"] = {k: {"type": "boolean", "default": v} for k, v in d.INPUTS.items()}
        blocks = [document, *(step for _, step in all_steps(document))]
        for block in blocks:
            block.pop("max_failures", None)
            if block.get("on_failure") == "undo":
                del block["on_failure"]
            if is_sequential and ("foreach" in block or "parallel" in block):
                block["concurrency"] = 1
            if is_sequential and "foreach" in block and "parallel" in block:
                block["steps"] = block.pop("parallel")
            if not is_sequential and block not in documents[d.FILE]["steps"]:
                block.pop("pivot", None)
        if is_sequential:
            document.pop("deadline", None)  # Waits are rounded up there.
            _without_backoff_in_undos(document)
    return Definition(d.FILE, documents, {}, []).moved_to(str(folder))


def _without_backoff_in_undos(document):
    """On a journal, an item's undo that backs off lets the next item's go first."""
    for path, step in all_steps(document):
        for at, action in actions_of(step, path):
            if "compensate" in at:
                action["retry"] = action.get("retry", {}) | {"backoff": 0}


def random_script(seed):
    share = random.Random(seed).choice((0.05, 0.15, 0.4))

    def script(name, number):
        luck = random.Random(f"{seed} {name} {number}")
        if name.startswith("ask "):
            return luck.choice((True, True, True, False, None))
        if name == "last" and seed % 2:
            return REFUSED  # So that many runs are unwound from their very end.
        return luck.choice(_TROUBLE) if luck.random() < share else OK

    return script
