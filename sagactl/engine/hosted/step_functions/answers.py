"""Reads what came back for an approval's token, which anyone who reads the queue may have sent."""

from typing import cast

from msgspec.structs import replace

from sagactl.core.notices import Answer
from sagactl.core.steps import StepState
from sagactl.core.values.json_types import Fields
from sagactl.core.values.model import Number, from_json, to_json
from sagactl.engine.hosted.step_functions import wire
from sagactl.errors import UsageError
from sagactl.secrets.masking.vault import ChangedSecretError, Vault
from sagactl.spec.inputs.approvals import inputs_asked_by
from sagactl.upgrades.step_functions_answers import older_answer

_TYPES = {"approved": bool, "by": str, "note": str, "inputs": dict}
_UNREADABLE = 'it must be like {"approved": true}, and may have only by, note and inputs besides'
_NAMELESS = "the holder of its token"
# JSONata rounds a number to this many digits.
_EXACT_DIGITS = 15
_SHOWN_CHARS = 1000


def answer_in(turn: wire.Turn, step: StepState, vault: Vault, now: float) -> Answer:
    """The answer in a turn. An unusable one counts as a rejection, since its token is used up."""
    at = turn["sent_at_ms"] / 1000 if "sent_at_ms" in turn else now
    try:
        return _read(turn, step, vault, at)
    except UsageError as error:
        why = str(error)
    except ChangedSecretError as error:
        why = f"it holds a value of secret {error} that this worker does not have"
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        why = _UNREADABLE
    note = vault.mask(f"the answer sent with its token cannot be taken: {why}")[:_SHOWN_CHARS]
    return Answer(step.path, False, "sagactl", at, note)


def _read(turn: wire.Turn, step: StepState, vault: Vault, at: float) -> Answer:
    if len(turn.get("sent", "")) >= wire.MOST_SENT_CHARS:
        raise UsageError(wire.LONG_ANSWER)
    sent = older_answer(turn) or from_json(turn["sent"])
    if "failure" in sent:
        raise UsageError(f"it is a task's failure, {to_json(sent['failure'])}")
    given = _object(sent["output"])
    if given.keys() == {"answer"}:  # From `approve` or `reject`.
        given = _object(from_json(str(given["answer"])))
        if (given.pop("type"), given.pop("step")) != ("Answer", step.path):
            raise UsageError(f"it is no answer to {step.path}")
        typed_at = float(str(given.pop("at")))
        at = typed_at if 0 < typed_at < at else at
    elif _may_be_rounded(given.get("inputs")):
        raise UsageError(f"a number of {_EXACT_DIGITS} digits or more must be sent as text")
    given = {name: value for name, value in given.items() if value is not None}
    if any(type(value) is not _TYPES[name] for name, value in given.items()):
        raise UsageError(_UNREADABLE)
    by, note = vault.mask(given.get("by") or _NAMELESS), str(given.get("note", ""))
    sealed = Answer(step.path, bool(given["approved"]), by, at, note)
    answer = cast(Answer, vault.unseal_request(sealed))
    if not answer.approved:
        return answer
    return replace(answer, inputs=_inputs(step, vault.unseal(_object(given.get("inputs", {})))))


def _object(value: object) -> Fields:
    if not isinstance(value, dict):
        raise UsageError(_UNREADABLE)
    return value


def _may_be_rounded(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_may_be_rounded, value.values() if isinstance(value, dict) else value))
    if type(value) not in (int, Number):
        return False
    number = Number(str(value))
    return max(len(number.as_tuple().digits), number.adjusted() + 1) >= _EXACT_DIGITS


def _inputs(step: StepState, given: Fields) -> Fields:
    asked = inputs_asked_by(step.plan)
    # `approve` sends the defaults too, which need not fit their own schemas.
    defaults = asked.resolve({}, {}, {})[0]
    given = {k: v for k, v in given.items() if k not in defaults or defaults[k] != v}
    inputs, faults = asked.resolve(*asked.as_arguments(given), environ={})
    if faults:
        raise UsageError("; ".join(f"input {name}: {why}" for name, why in faults))
    return inputs
