"""Formats 1 and 2 say how an attempt ended with an effect and some flags, and record no facts."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from sagactl.core.events import Event
from sagactl.core.outcomes import EFFECTS, Effect, Ending, Outcome
from sagactl.core.rules.consent import facts_of
from sagactl.core.state import RunState

# For each effect: the first flag that is set gives the ending, and the last ending is for none.
_ENDINGS = {
    Effect.APPLIED: {"late": Ending.LATE, "": Ending.DONE},
    Effect.NONE: {
        "halfway": Ending.HALFWAY,
        "lost": Ending.PUT_OFF,
        "unrendered": Ending.UNBUILT,
        "exists": Ending.TAKEN,
        "refused": Ending.REFUSED,
        "taken": Ending.TAKEN,
        "exited": Ending.FAILED,
        "retryable": Ending.UNAVAILABLE,
        "": Ending.REJECTED,
    },
    Effect.IN_DOUBT: {
        "lost elsewhere": Ending.ELSEWHERE,
        "elsewhere": Ending.UNSTOPPED,
        "lost": Ending.LOST,
        "halfway": Ending.HALFWAY,
        "exists": Ending.MAYBE_TAKEN,
        "unanswered": Ending.UNANSWERED,
        "retryable": Ending.UNCLEAR,
        "": Ending.UNUSABLE,
    },
}


def outcome_of(effect: Effect, data: Mapping[str, Any]) -> Outcome:
    result = data.get("result")
    flags = {
        **data,
        "": True,
        "lost elsewhere": data.get("lost") and data.get("elsewhere"),
        "taken": result and result.get("status") in (409, 412),
        "exited": result and "exit_code" in result,
    }
    ending = next(ending for flag, ending in _ENDINGS[effect].items() if flags.get(flag))
    is_final = effect is Effect.IN_DOUBT and bool(data.get("unrendered"))
    return Outcome(ending, result, data.get("error"), data.get("retry_after_s"), is_final)


def replay_any_format(state: RunState, events: Iterable[Event]) -> RunState:
    # One at a time, since an event's facts depend on the state before it.
    return state.replay(_with_facts(state, event) for event in events)


def _with_facts(state: RunState, event: Event) -> Event:
    effect, data = EFFECTS.get(event.type), event.data
    if effect is None or "ending" in data or (effect is Effect.APPLIED and "late" not in data):
        return event
    facts = facts_of(state.steps[event.step or ""], outcome_of(effect, data))
    if effect is Effect.APPLIED:
        facts["owner"] = "ours"  # These formats never looked before a PUT.
    return replace(event, data=data | facts)
