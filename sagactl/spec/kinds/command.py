"""`shell` and `exec`, and what they share with any kind that runs a process."""

import os
import re
import shlex
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar, cast

from sagactl.core.plan import ExpressionError, Names, UnknownYetError
from sagactl.core.rendered import Command
from sagactl.core.values.json_types import Fields
from sagactl.core.values.model import as_text
from sagactl.core.values.results import AS_PRINTED
from sagactl.errors import did_you_mean
from sagactl.spec import places
from sagactl.spec.checking.schema_parts import TEXT, WORDS, about, hinted, list_of
from sagactl.spec.kinds.base import (
    ActionKind,
    Body,
    Sender,
    Surroundings,
    detail_lines,
    entry_lines,
    place_lines,
)
from sagactl.spec.language.expressions import Expression, expression, look_up
from sagactl.spec.language.templates import split, text_template, texts_template
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import ActionSpec
from sagactl.spec.walking import remote_of

if TYPE_CHECKING:
    from sagactl.actions.command.attempt import Commands

_PLACEHOLDER = r"(?m)\$\{\{\s*(.*?)\s*(?:\}\}|$)"
_STOPS_EARLY = (
    r"(?m)^[^#\n]*?(?<!\|)\|\s*([ef]?grep(?: +[^\s|;&]+)*? +"
    r"(?:-[A-Za-z]*q[A-Za-z]*|--quiet|--silent))\b"
)
# `${INPUT_X:-default}` and its kin allow for a variable that is not set.
_INPUT_READ = r"\$(INPUT_\w+)|\$\{(INPUT_\w+)\}"


class CommandKind(ActionKind[Body, Command]):
    result_fields = ("exit_code", "stdout", "stderr", "json")
    text_fields = ("stdout", "stderr")
    number_fields = ("exit_code",)
    output_field: ClassVar[str | None] = "stdout"
    timeout_s = 3600
    is_command = takes_place = True

    @abstractmethod
    def program_template(self, body: Body) -> Callable[[Names], str | list[str]]:
        """Gives a script for the shell, or a program and its arguments."""

    def template(self, action: ActionSpec, around: Surroundings) -> Callable[[Names], Command]:
        program, folder = self.program_template(self.body(action)), around.folder
        env = texts_template(around.env(action))
        written_cwd = self.written_cwd(action, around)
        cwd = text_template(written_cwd) if written_cwd else None
        stdin = _stdin_template(action["stdin"]) if "stdin" in action else None
        remote = places.remote_template(action, folder) if remote_of(action) else None
        folders = () if remote else around.saga.get("path", ())
        is_here = "host" not in remote_of(action)
        path = tuple(os.path.join(folder, os.path.expanduser(each)) for each in folders)

        def render(names: Names) -> Command:
            place = cwd(names) if cwd else ""
            if is_here:
                place = os.path.join(folder, os.path.expanduser(place)) if cwd else folder
            return Command(
                program(names),
                env(names),
                {
                    _input_variable(name): "" if value is None else as_text(value, name)
                    for name, value in cast("Fields", names["inputs"]).items()
                    if not isinstance(value, dict | list)
                },
                place,
                stdin(names) if stdin else None,
                remote(names) if remote else None,
                path,
            )

        return render

    def written_cwd(self, action: ActionSpec, around: Surroundings) -> str:
        """A folder on this machine means nothing on another host, nor the other way round."""
        step, is_here = around.step, "host" not in remote_of(action)
        is_same_side = ("host" not in remote_of(step)) == is_here
        is_same_side |= "http" in step and "ssh" not in action  # A request has no side.
        usual = around.defaults.get("cwd", "") if is_here else ""
        return action.get("cwd") or (is_same_side and step.get("cwd")) or usual

    def preview(self, request: Command) -> Fields:
        words = request.words()
        env = {name: value for name, value in request.inputs.items() if name in words} | request.env
        place = places.shown(request.remote) if request.remote else {}
        cwd = {"cwd": request.cwd} if request.cwd else {}
        return {**place, "command": request.program, "env": env, **cwd, "stdin": request.stdin}

    def lines(self, preview: Fields) -> list[str]:
        program = preview["command"]
        script = shlex.join(map(str, program)) if isinstance(program, list) else str(program)
        lines = [
            *(("  " if n else "$ ") + line for n, line in enumerate(script.splitlines())),
            *entry_lines(preview.get("env"), "="),
            *detail_lines(preview, "stdin", "cwd"),
        ]
        return place_lines(preview, lines)

    def needs_folder(self, action: ActionSpec) -> bool:
        return places.needs_folder(action)

    def targets(self, undo: ActionSpec, around: Surroundings) -> list[str]:
        """Each argument but the options, since a subcommand looks just like a name."""
        targets = []
        for words in self.commands_in(undo) or ():
            pairs = pairwise(words)
            names = [word for last, word in pairs if word[:1] != "-" and last != "-X"]
            targets += names or [""]
        return [] if "stdin" in undo else targets

    def commands_in(self, action: ActionSpec) -> list[list[str]] | None:
        """The words of each that can change something. None if the script is not understood."""
        from sagactl.actions.script.changes import changing_commands

        return changing_commands(self.program(action))

    def sender(self, commands: "Commands") -> Sender[Command]:
        return commands


class Exec(CommandKind[list[str]]):
    key = "exec"
    schema = about(
        "Runs a list of a program and its arguments, with no shell.",
        hinted(list_of(TEXT), "write [program, argument, …], or use shell"),
    )

    def program_template(self, body: list[str]) -> Callable[[Names], list[str]]:
        arguments = [text_template(argument) for argument in body]
        return lambda names: [argument(names) for argument in arguments]

    def program(self, action: ActionSpec) -> str:
        return shlex.join(filter(None, self.body(action)))

    def commands_in(self, action: ActionSpec) -> list[list[str]]:
        return [self.body(action)]


class Shell(CommandKind[str]):
    key = "shell"
    schema = about(
        "Runs a script.",
        hinted(WORDS, "write | and put the script on the next line"),
    )
    # One would run data as code.
    has_placeholders = False

    def program_template(self, body: str) -> Callable[[Names], str]:
        return lambda names: body

    def program(self, action: ActionSpec) -> str:
        return self.body(action)

    watched_script = program

    def check(self, action: ActionSpec, path: Path, around: Surroundings) -> Iterator[Finding]:
        return check_script(self.body(action), (*path, "shell"), action, around)


def check_script(
    script: str, path: Path, action: ActionSpec, around: Surroundings
) -> Iterator[Finding]:
    env = around.env(action)
    inputs = around.saga.get("inputs", {})
    scalars = [name for name in inputs if inputs[name].get("type") not in ("array", "object")]
    for source in dict.fromkeys(re.findall(_PLACEHOLDER, script)):
        name = source.removeprefix("inputs.")
        if name in scalars:
            fix = f'write "${_input_variable(name)}"'
        else:
            variable = _variable_for(source)
            fix = f'add `{variable}: ${{{{ {source} }}}}` under env, and write "${variable}"'
        yield Finding(path, f"a placeholder in a script would run data as code; {fix}")

    if "+o pipefail" not in script and (early := re.search(_STOPS_EARLY, script)):
        message = (
            f"`{early[1]}` stops reading at its first match, which fails the command before it "
            "if that has more to write, and under pipefail the whole pipeline; leave out -q "
            "and write `| grep PATTERN > /dev/null`"
        )
        yield Finding(path, message, is_warning=True)

    variables = [_input_variable(name) for name in scalars]
    for name in dict.fromkeys(map("".join, re.findall(_INPUT_READ, script))):
        is_set_by_script = re.search(rf"(?<![$\w{{]){name}\b", script)
        if name not in variables and name not in env and not is_set_by_script:
            suggestion = did_you_mean(name[6:], [variable[6:] for variable in variables])
            message = f"${name} is not a scalar input" + suggestion.replace("'", "'$INPUT_", 1)
            # With nothing like it declared, it may well come from the environment.
            yield Finding(path, message, is_warning=not suggestion)


def _input_variable(name: str) -> str:
    return f"INPUT_{name.upper()}"


def _variable_for(source: str) -> str:
    """A name for an expression, after the first thing that it reads."""
    with suppress(ExpressionError):
        for reference in expression(source).references():
            names = [str(key) for key in reference if str(key).isidentifier()]
            return names[-1].upper()
    return "VALUE"


def _stdin_template(text: str) -> Callable[[Names], str]:
    """Output that is passed on gets its last line ending back, or `read` would drop that line."""
    whole, last = text_template(text), (split(text) or [""])[-1]
    path = last.path if isinstance(last, Expression) else None
    if path is None or path[0] != "steps" or path[-1] != "stdout" or "json" in path[2:]:
        return whole

    def render(names: Names) -> str:
        rendered = whole(names)
        try:
            result = cast("Mapping[str, str]", reduce(look_up, path[:-1], names))
            return str(rendered + result[AS_PRINTED][len(result["stdout"]) :])
        except (KeyError, UnknownYetError):
            return str(rendered)  # It is a child saga's output of that name, or not known yet.

    return render
