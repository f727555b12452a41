"""The checks on a `shell` script."""

import re
from collections.abc import Iterator
from contextlib import suppress

from sagactl.core.plan import ExpressionError
from sagactl.errors import did_you_mean
from sagactl.spec.expressions import expression
from sagactl.spec.problems import Finding, Path
from sagactl.spec.request_templates import input_variable

_PLACEHOLDER = re.compile(r"\$\{\{\s*(.*?)\s*(?:\}\}|$)", re.MULTILINE)
_STOPS_EARLY = re.compile(
    r"^[^#\n]*?(?<!\|)\|\s*([ef]?grep(?: +[^\s|;&]+)*? +"
    r"(?:-[A-Za-z]*q[A-Za-z]*|--quiet|--silent))\b",
    re.MULTILINE,
)
# `${INPUT_X:-default}` and its kin allow for a variable that is not set.
_INPUT_READ = re.compile(r"\$(INPUT_\w+)|\$\{(INPUT_\w+)\}")


def _variable_for(source: str) -> str:
    """A name for it, after the first thing that it reads."""
    with suppress(ExpressionError):
        for reference in expression(source).references():
            names = [str(key) for key in reference if str(key).isidentifier()]
            return names[-1].upper()
    return "VALUE"


def check_script(
    script: str, path: Path, scalar_inputs: list[str], env: set[str]
) -> Iterator[Finding]:
    for source in dict.fromkeys(_PLACEHOLDER.findall(script)):
        name = source.removeprefix("inputs.")
        if name in scalar_inputs:
            fix = f'write "${input_variable(name)}"'
        else:
            variable = _variable_for(source)
            fix = f'add `{variable}: ${{{{ {source} }}}}` under env, and write "${variable}"'
        yield Finding(path, f"a placeholder in a script would run data as code; {fix}")

    if early := _STOPS_EARLY.search(script) if "+o pipefail" not in script else None:
        message = (
            f"`{early[1]}` stops reading at its first match, which fails the command before it if "
            "that has more to write, and under pipefail the whole pipeline; leave out -q and write "
            "`| grep PATTERN > /dev/null`"
        )
        yield Finding(path, message, is_warning=True)

    variables = [input_variable(name) for name in scalar_inputs]
    for name in dict.fromkeys(bare or braced for bare, braced in _INPUT_READ.findall(script)):
        is_set_by_script = re.search(rf"(?<![$\w{{]){name}\b", script)
        if name not in variables and name not in env and not is_set_by_script:
            suggestion = did_you_mean(name[6:], [variable[6:] for variable in variables])
            message = f"${name} is not a scalar input" + suggestion.replace("'", "'$INPUT_", 1)
            # With nothing like it declared, it may well come from the environment.
            yield Finding(path, message, is_warning=not suggestion)
