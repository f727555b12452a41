"""Holds back a call that the first release would have aimed elsewhere.

Nothing that is stored says which release made a step, so neither reading can be taken as right.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from sagactl.core.calls import Call, Role
from sagactl.core.plan import ExpressionError, Names
from sagactl.core.values.model import as_text
from sagactl.journal.records import RunRecord
from sagactl.secrets.masking.vault import Vault

_MOST_SHOWN_CHARS = 200


def guarded(call: Call, record: RunRecord, vault: Vault) -> Call:
    """If it follows up a step of such a run, it can be built only where both readings agree."""
    # Every later release says who started a run.
    is_first_releases = record.started_by is None
    follows_up = call.in_doubt or (call.role is not Role.FORWARD and not call.action.is_look)
    if not (is_first_releases and follows_up) or call.adopted:
        return call
    from sagactl.upgrades.expressions import as_first_released

    def render(names: Names) -> object:
        request = call.action.render(names)
        try:
            with as_first_released(or_as_now=True):
                then = call.action.render(names)
        except ExpressionError:
            then = None
        for name, old, new in _differences("request", then, request):
            # The old reading of a secret is a text that the vault does not know.
            is_fit_to_show = then is not None and vault.mask(new) == new
            how = f"was {_shown(old)} and is now {_shown(new)}" if is_fit_to_show else "differs"
            raise ExpressionError(
                f"held back: the run began under sagactl 0.1.0, which read its expressions "
                f"otherwise; its {name} {how}, so check what the step acted on"
            )
        return request

    return replace(call, action=replace(call.action, render=render))


def _differences(name: str, old: object, new: object) -> Iterator[tuple[str, object, object]]:
    if isinstance(new, tuple) and isinstance(old, tuple) and hasattr(new, "_fields"):
        for each in zip(new._fields, old, new, strict=True):
            yield from _differences(*each)
    elif isinstance(new, dict) and isinstance(old, dict) and old.keys() == new.keys():
        for key in new:
            yield from _differences(f"{name}.{key}", old[key], new[key])
    elif old != new and not callable(new):
        yield name, old, new


def _shown(value: object) -> str:
    text = "null" if value is None else as_text(value)
    return f"'{text[:_MOST_SHOWN_CHARS]}{'…' * (len(text) > _MOST_SHOWN_CHARS)}'"
