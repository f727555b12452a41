"""Checks an execution's input in its first task, and makes the run's record from it."""

import re

from msgspec.structs import replace

from sagactl.core.values.model import from_stored_json
from sagactl.engine.hosted.ids import WHOLE_ID
from sagactl.engine.hosted.step_functions import budget, wire
from sagactl.engine.run import ReadySaga
from sagactl.errors import UsageError
from sagactl.journal.records import RunRecord
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.definition import Definition


class BadStartError(UsageError):
    """The execution's input is at fault, so no other worker would do better."""


def first_record(definition: Definition, start: object, vault: Vault) -> RunRecord:
    if isinstance(start, dict) and "record" in start:
        record = _given_record(definition, start["record"], vault)
    else:
        record = _new_record(definition, start, vault)
    budget.refuse_large_inputs(record, BadStartError)
    return record


def _given_record(definition: Definition, text: str, vault: Vault) -> RunRecord:
    """Checks a record like any other input, since whoever starts an execution may write one."""
    try:
        record = wire.read_record(text)
        inputs = dict(from_stored_json(record.inputs))
        if not re.fullmatch(f"{WHOLE_ID.pattern} [0-9a-f]{{32}}", f"{record.id} {record.trace_id}"):
            raise ValueError
    except (TypeError, ValueError):
        raise BadStartError("`record` is not as `sagactl run` writes it") from None
    defaults = definition.inputs.resolve({}, {}, {})[0]
    given = {k: v for k, v in inputs.items() if k not in defaults or defaults[k] != v}
    _refuse(definition.inputs.resolve(vault.unseal(given), {}, {})[1], vault)
    return record


def _new_record(definition: Definition, start: object, vault: Vault) -> RunRecord:
    if definition.plan.key or definition.plan.lock:
        raise BadStartError("only `sagactl run --step-functions` keeps this saga's key or lock")
    is_plain = isinstance(start, dict) and start.keys() <= {"inputs"}
    given = start.get("inputs", {}) if is_plain and isinstance(start, dict) else None
    if not isinstance(given, dict):
        raise BadStartError('give the execution an input such as {"inputs": {"NAME": "VALUE"}}')
    inputs, faults = definition.inputs.resolve(*definition.inputs.as_arguments(given), environ={})
    _refuse(faults, vault)
    try:
        # The worker has already checked its secrets and its broker.
        record = ReadySaga(definition, is_for_elsewhere=True).record(inputs)
        return replace(record, started_by="Step Functions")
    except UsageError as error:
        raise BadStartError(str(error)) from None


def _refuse(faults: list[tuple[str, str]], vault: Vault) -> None:
    if faults:
        raise BadStartError(vault.mask("; ".join(f"input {name}: {why}" for name, why in faults)))
