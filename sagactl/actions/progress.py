"""Tells a script that failed halfway from one that failed before it could change anything.

Bash notes each command as it comes to it, as written and not as expanded, so the notes hold no
secret. Whatever is not known to be harmless is taken to change something.
"""

import re
import shlex
from contextlib import suppress
from functools import lru_cache

# A script that runs more commands than this has got somewhere, and is no longer slowed by notes.
_MOST_NOTED = 200
_FIRST_NOTE = "sagactl-notes"
_HARMLESS = frozenset(
    """: . [ [[ (( basename break case cat cd cmp continue cut date declare diff dirname echo exit
    export false for getopts grep head hostname id jq let local ls mapfile popd printf pushd pwd
    read readlink readonly realpath return seq set shift shopt sleep source stat tail test tr trap
    true type typeset ulimit umask uname unset wait wc which whoami""".split()
)
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(?<!\S)#[^\n]*""", re.DOTALL)
_HERE_DOCUMENT = re.compile(r"""(<<-?\s*['"]?(\w+)['"]?[^\n]*).*?\n\s*\2(?=\n|$)""", re.DOTALL)
# Its own commands get notes of their own.
_SUBSTITUTION = re.compile(r"[$<>]\((?:[^()]|\([^()]*\))*\)|`[^`]*`")
_TO_FILE = r">[>|]?\s*(?![>|\s]|&\s*[\d-]|/dev/(?:null|stdout|stderr|tty)\b)"
_GROUP_TO_FILE = r"(?:[})]|\bdone|\bfi|\besac)\s*[\d&]?" + _TO_FILE
_ASSIGNMENTS = re.compile(r"(?:\w+(?:\[[^]]*\])?\+?=(?:\([^)]*\)|\S*)\s*)*")
_FUNCTION = re.compile(r"(\w+)\s*\(\s*\)|\bfunction\s+(\w+)")


@lru_cache
def is_traced(script: str, shell: str) -> bool:
    # Noting the commands of functions would upset a script's own traps of these kinds.
    has_traps = re.search("DEBUG|RETURN", script)
    return shell.endswith("bash") and not (has_traps or is_one_command(script))


def traced(script: str, shell: str, file: str) -> str:
    """The script with a prelude, on its first line so that its errors keep their line numbers."""
    if not is_traced(script, shell):
        return script
    # The last word puts `$_` back, and the redirection keeps all this out of `set -x`.
    file = shlex.quote(file)
    note = (
        f'{{ _sagactl_last=$_; printf "%s\\0" "$BASH_COMMAND" >> {file} || true >| {file} || :; '
        f'((++_sagactl_noted < {_MOST_NOTED})) || trap - DEBUG; : "$_sagactl_last"; }} 2>/dev/null'
    )
    # A note that cannot be written empties the file, and notes that lack the first are not whole.
    first = f'{{ printf "%s\\0" {_FIRST_NOTE} >| {file} || :; }} 2>/dev/null'
    return f"{first}; _sagactl_noted=0; set -T; trap {shlex.quote(note)} DEBUG; {script}"


def stopped_halfway(script: str, file: str) -> bool:
    notes = ""
    with suppress(OSError), open(file, errors="replace", newline="") as stream:
        notes = stream.read(2**22)
    return is_halfway(script, notes)


def is_halfway(script: str, notes: str) -> bool:
    """Of a script that has failed. With no notes to go by, it may have, if its text allows."""
    if is_one_command(script):
        return False
    commands = notes.split("\0")[:-1]
    is_whole, commands = commands[:1] == [_FIRST_NOTE], commands[1:]
    if not (is_whole and 0 < len(commands) < _MOST_NOTED):
        return not _changes_only_at_its_end(script)
    bare = _bare(script)
    # A note does not show the redirection of the group or the function that it is in.
    if re.search(_GROUP_TO_FILE, _SUBSTITUTION.sub("", bare)):
        return True
    harmless = _HARMLESS | {a or b for a, b in _FUNCTION.findall(bare)}
    # A substitution is noted after the command that it is in, but has run before it.
    while len(commands) > 1 and _is_inside(commands[-1], commands[:-1]):
        if _can_change(commands[-1], harmless):
            break
        commands.pop()
    return any(_can_change(command, harmless) for command in commands[:-1])


def _changes_only_at_its_end(script: str) -> bool:
    """Whether it is a plain list of commands, all harmless but the last."""
    bare = re.sub(r"[<>]&(?=[\d-])", "<", _bare(script))
    if re.search(r"\$\(|`", script) or re.search(r"[(){}]|&>|>[|&]", bare):
        return False
    *first, last = re.split(r"[;&|\n]+", bare)
    # These run commands that the text does not show.
    harmless = _HARMLESS - {".", "source", "trap", "case"}
    return is_one_command(last) and not any(_can_change(command, harmless) for command in first)


def _is_inside(command: str, earlier: list[str]) -> bool:
    return any(command in found for outer in earlier[-8:] for found in _SUBSTITUTION.findall(outer))


def _bare(text: str) -> str:
    """With what is quoted or commented out made one plain word, or none."""
    text = _HERE_DOCUMENT.sub(r"\1", text)
    return _QUOTED.sub(lambda found: "" if found[0][0] == "#" else "_", text).strip()


def is_one_command(script: str) -> bool:
    joined = re.sub(r"[<>]&|&>", "", _bare(script))
    return not re.search(r"[;&|\n(]|^(?:\.|source|eval)\s", joined) and not re.search(
        r"\$\(|`", script
    )


def _can_change(command: str, harmless: frozenset[str]) -> bool:
    bare = _SUBSTITUTION.sub("_", _bare(command))
    if bare.startswith(("[[", "((")):
        return False
    words = _ASSIGNMENTS.sub("", bare, count=1).split()
    if re.search(_TO_FILE, bare):
        return True
    return bool(words) and words[0] not in harmless and words[:2] != ["command", "-v"]
