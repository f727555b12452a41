"""Which of a script's commands are proved to change nothing outside the shell."""

from sagactl.actions.script.readers import READERS, has_harmless_arguments
from sagactl.actions.script.syntax import Command, Word, commands_in, extends_path

_SETTERS = frozenset("declare export getopts let local mapfile read readonly typeset unset".split())
_BUILTINS = _SETTERS | frozenset(
    """: break cd command continue echo exec exit false popd printf pushd pwd return set shift shopt
    test true type ulimit umask wait""".split()
)
_SHELLS = frozenset("ash bash dash ksh sh zsh".split())
# These run commands that the text does not show, or change what a name means.
_RUNNERS = frozenset(". alias builtin enable eval hash source trap".split())
_RUN_ONCE = ("simple", "case_statement", "compound_statement", "if_statement", "subshell")
_DEEPEST = 3


class Script:
    def __init__(self, commands: list[Command], depth: int) -> None:
        self.commands, self._depth = commands, depth
        self._functions = {c.name for c in commands if c.kind == "function_definition"}
        self._own = self._surely_defined()
        self._moves_readers = any(map(_may_change_path, commands))
        self._inner: dict[str, Script | None] = {}

    @classmethod
    def read(cls, text: str, depth: int = 0) -> "Script | None":
        commands = commands_in(text) if depth <= _DEEPEST else None
        return None if commands is None else cls(commands, depth)

    def _surely_defined(self) -> set[str | None]:
        """The functions that are defined by the time that anything can call them."""
        defined: set[str | None] = set()
        early: set[str | None] = {None}
        in_bodies: set[str | None] = set()
        for command in self.commands:
            if command.kind == "function_definition":
                groups = list(command.ancestors())
                is_plain = all(
                    g.kind == "compound_statement" and not g.may_not_start for g in groups
                )
                if is_plain and all(map(_always_runs_here, [command, *groups])):
                    defined.add(command.name)
            elif command.name == "unset":
                names = {word.value for word in command.words}
                early |= self._functions if None in names else names
            elif command.name in self._functions and is_in_function(command):
                in_bodies.add(command.name)
            elif command.name in self._functions:
                early |= (in_bodies | {command.name}) - defined
                in_bodies.clear()
        return defined - early

    def is_builtin(self, command: Command) -> bool:
        return command.name in _BUILTINS and command.name not in self._functions

    def changes(self) -> list[Command]:
        return [c for c in self.commands if c.writes or not self.runs_nothing_harmful(c)]

    def runs_nothing_harmful(self, command: Command) -> bool:
        """Leaves out its redirections and the commands within it, which are judged separately."""
        name, arguments = command.name, command.words[1:]
        if command.kind != "simple" or not command.words:
            return True
        if name in self._functions:
            return name in self._own
        if name == "trap" or name in _SHELLS:
            inner = self.inner_script(command)
            if inner is None or self._moves_readers or inner._moves_readers:
                return False
            is_shadowed = any(each.name in self._functions for each in inner.commands if each.name)
            return not (inner.changes() or inner._functions or is_shadowed)
        is_known = name in _BUILTINS or (name in READERS and not self._moves_readers)
        return is_known and has_harmless_arguments(name, arguments)

    def inner_script(self, command: Command) -> "Script | None":
        """What `trap` or `sh -c` is given to run, if that is written out."""
        values = [word.value for word in command.words]
        if command.name == "trap":
            text = "" if values[1:2] in (["-"], []) else values[1]
            if None in values:
                return None
        else:
            values = _shell_arguments(command) or []
            flags = next((n for n, value in enumerate(values) if _has_c(value)), len(values))
            is_plain = all(v == "pipefail" or _is_flags(v, "ceoux") for v in values[: flags + 1])
            text = values[flags + 1] if is_plain and len(values) > flags + 1 else None
        if text is not None and text not in self._inner:
            self._inner[text] = Script.read(text, self._depth + 1)
        return None if text is None else self._inner[text]

    def is_one_program(self, command: Command) -> bool:
        """Whether it runs a single program, which is taken at its word if it fails."""
        words = command.words
        while words[1:] and words[0].value in ("command", "exec"):
            words = words[1:]
        if command.kind != "simple" or command.writes or not words:
            return False
        name = _program_name(words[0])
        if not name or name[0] == "-" or name in _RUNNERS | _BUILTINS or name in self._functions:
            return False
        arguments = _shell_arguments(command)
        if arguments is None:
            return True
        if not any(map(_has_c, arguments)):
            # With no file to run, a shell takes its script from its input.
            is_given_file = bool(arguments) and (arguments[0] or "-")[0] != "-"
            return is_given_file or (name not in _SHELLS and not _may_have_input(command))
        inner = self.inner_script(command)
        return inner is not None and inner.is_all_or_nothing()

    def is_all_or_nothing(self) -> bool:
        """Whether the text shows that it can fail only before or in its one change."""
        changes = self.changes()
        if len(changes) > 1 or any(command.needs_bash for command in self.commands):
            return False
        if not changes:
            return True
        [change] = changes
        path = [change, *change.ancestors()]
        for command in path:
            if command.kind not in _RUN_ONCE or command.is_background:
                return False
            others = [each for each in command.pipeline if each is not command]
            if command.pipeline[0].is_negated or not all(map(self._cannot_fail, others)):
                return False
        can_fail_later = any(self._can_fail_after(change, each) for each in self.commands)
        return not can_fail_later and self.is_one_program(change)

    def _can_fail_after(self, change: Command, command: Command) -> bool:
        if command.name == "trap":
            handler = self.inner_script(command)
            return not handler or not all(map(handler._cannot_fail, handler.commands))
        if command.name == "exec" and command.may_not_start and command is not change:
            return True  # It may leave `echo` nowhere to write to.
        return command.start > change.start and not self._cannot_fail(command)

    def _cannot_fail(self, command: Command) -> bool:
        if any(each.kind == "substitution" for each in (command, *command.ancestors())):
            return True  # Only the command that it is in can make the script fail.
        values = [word.value for word in command.words]
        if command.may_not_start or command.is_negated or not self.is_builtin(command):
            return False
        if command.name == "printf" and values[1:] and values[1]:
            return values[1][0] != "-" and "%" not in values[1].replace("%s", "")
        is_echo = command.name in (":", "echo", "true") and not command.assigns
        return command.kind == "simple" and (is_echo or values == ["exit", "0"])


def is_in_function(command: Command) -> bool:
    return any(each.kind == "function_definition" for each in command.ancestors())


def _always_runs_here(command: Command) -> bool:
    return len(command.pipeline) == 1 and not (command.is_background or command.is_conditional)


def _program_name(word: Word) -> str | None:
    """The name without its folder, which may be a variable."""
    name = (word.value or word.text).rpartition("/")[2]
    if word.value is not None:
        return name
    name = name.removesuffix('"')
    is_written_out = all(character.isalnum() or character in "._-" for character in name)
    return name if "/" in word.text and is_written_out else None


def _shell_arguments(command: Command) -> list[str | None] | None:
    """The arguments of the shell that it starts, if any, even by way of another program."""
    for number, word in enumerate(command.words):
        if _program_name(word) in _SHELLS:
            return [word.value for word in command.words[number + 1 :]]
    return None


def _may_have_input(command: Command) -> bool:
    return command.has_input or command.pipeline[0] is not command


def _is_flags(value: str | None, letters: str) -> bool:
    return value is not None and value[:1] == "-" and set(value[1:]) <= set(letters)


def _has_c(value: str | None) -> bool:
    return value is not None and value[:1] == "-" and value[:2] != "--" and "c" in value


def _may_change_path(command: Command) -> bool:
    """Whether it may set PATH, or another variable that decides what a program's name runs."""
    names, words = list(command.assigns), command.words[1:]
    if command.name == "printf":
        words = words[:2] if words and words[0].text.lstrip("'\"").startswith("-v") else []
    for word in words if command.name in _SETTERS or command.name == "printf" else ():
        name = word.value or word.text.partition("=")[0]
        is_reference = command.name in ("declare", "local", "typeset") and _is_flags(name, "gnrx")
        if (word.value is None and not name.isidentifier()) or (is_reference and "n" in name):
            return True
        names += [] if extends_path(word.text) else [name.removeprefix("-v")]
    return any(
        name.startswith(("PATH", "BASH", "LD_", "DYLD_")) and _is_special(name) for name in names
    )


def _is_special(name: str) -> bool:
    return not name.startswith("PATH") or not (name[4:5].isalnum() or name[4:5] == "_")
