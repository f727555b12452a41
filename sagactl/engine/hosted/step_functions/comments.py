"""The comments of a state machine, for whoever reviews it or sees it in the console."""

from collections.abc import Iterable

from sagactl.core.plan import Action, ExpressionError, UnknownYetError
from sagactl.core.values.json_types import Fields, Value
from sagactl.secrets.environment.variables import without_credentials
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.kinds.table import KINDS

_MOST_CHARS = 1000
# Headers, bodies and variables are left out: that is where most passwords are written.
_SHOWN = ("method", "url", "host", "command", "event")


class _Unknown(Fields):
    """Stands for a run's values, so that each expression that reads one is shown as its source."""

    def __missing__(self, name: str) -> Value:
        raise UnknownYetError(name)


def comment(vault: Vault, actions: Iterable[Action | None], about: object) -> str:
    """A state's calls and description, masked, with no `${` or `%{` for a template to fill in."""
    calls = (_call(action, vault) for action in actions if action)
    text = "\n".join([*calls, vault.mask(str(about or ""))]).strip()
    return text.replace("${", "$ {").replace("%{", "% {")[:_MOST_CHARS]


def _call(action: Action, vault: Vault) -> str:
    kind = KINDS[action.kind]
    try:
        preview = kind.preview(action.render(_Unknown(inputs=_Unknown())))
    except ExpressionError:
        return kind.key
    lines = kind.lines(vault.mask({name: preview[name] for name in _SHOWN if name in preview}))
    # JSON would spell these two as escapes.
    return without_credentials("\n".join(lines)).replace("‹", "<").replace("›", ">")
