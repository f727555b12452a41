"""What a request that `restore` can invert makes of the thing that it is sent to."""

from sagactl.core.plan import Step
from sagactl.spec.kinds.http import method_of
from sagactl.spec.undoing import written


def is_patch(step: Step) -> bool:
    return method_of(written(step).get("http", {})) == "PATCH"


def merged(old: object, patch: object) -> object:
    """As RFC 7396 has it: mappings are merged at any depth, and null removes a field."""
    if not isinstance(patch, dict):
        return patch
    fields = dict(old) if isinstance(old, dict) else {}
    for key, part in patch.items():
        if part is None:
            fields.pop(key, None)
        else:
            fields[key] = merged(fields.get(key), part)
    return fields
