"""How a shell is given a script, and how bash notes the commands that it comes to.

The script travels in a variable, so that its text is in no process's arguments, where `pgrep -f`
would find it. Commands are noted as written and not as expanded, so the notes hold no secret.
"""

import re
import shlex
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

# The script sees neither variable.
PRELUDE, SCRIPT = "_SAGACTL_PRELUDE", "_SAGACTL_SCRIPT"
_RUN = 'eval "$_sagactl_script"'
# What the shell is given after `-c`.
STARTER = f'eval "${PRELUDE}"; {_RUN}'
_TAKE = f"_sagactl_script=${SCRIPT}; unset {PRELUDE} {SCRIPT}"
_FIRST, _STOPPED = "sagactl-notes", "stopped"
# A loop that has gone round this often is no longer slowed by notes. Log lines are not counted.
_MOST_TURNS = 200
MOST_BYTES = 2**24
FAILED, EXITING = "1", "2"

# A note that cannot be written empties the file, which then lacks its first note and is ignored.
# Tracing stops before a command that would show it, or that it would upset. A script's own ERR
# trap is not passed on to functions, unless the script has asked for that.
# The traps' last words keep `$_` as it was, and their redirections keep them out of `set -x`.
_TRACE = rf"""
_sagactl_note() {{
  builtin printf '%s\0' "${{BASHPID-$BASH_SUBSHELL}},$_sagactl_trap,$1,$BASH_COMMAND" \
    >>"$_sagactl_notes" || builtin : >|"$_sagactl_notes" || builtin :
  case $BASH_COMMAND in
    echo\ *|printf\ *|set\ --*|ulimit\ -[cn]\ *[0-9][0-9][0-9]) return 0;;
    set\ *[vT]*|set\ *functrace*|ulimit*|trap*\ DEBUG*|trap*\ RETURN*) _sagactl_stop;;
    set\ -*E*|set\ -*errtrace*) _sagactl_inherit=-E;;
    trap*\ ERR*|trap*\ err*|trap*\$*[!A-Z]) set $_sagactl_inherit;;
  esac
  _sagactl_at=$(((${{BASH_LINENO[1]-0}} * 65536 + ${{2:-0}}) * 1024 + ${{#BASH_COMMAND}}))
  (((_sagactl_turns[_sagactl_at] = ${{_sagactl_turns[_sagactl_at]-0}} + 1) < {_MOST_TURNS})) ||
    _sagactl_stop
}}
_sagactl_stop() {{
  builtin printf '{_STOPPED}\0' >>"$_sagactl_notes" || builtin : >|"$_sagactl_notes" || builtin :
  trap - DEBUG; set +T $_sagactl_inherit
  case $(trap -p ERR) in *_sagactl_trap*) trap - ERR; esac
  case $(trap -p EXIT) in *_sagactl_trap*) trap - EXIT; esac
}}
_sagactl_trap=0 _sagactl_inherit=+E _sagactl_turns=()
{{ printf '{_FIRST}\0' >|"$_sagactl_notes" || :; }} 2>/dev/null
trap '{{ ((_sagactl_trap={FAILED})); ((_sagactl_trap=0, 1)); }} 2>/dev/null' ERR
trap '{{ ((_sagactl_trap={EXITING})); ((_sagactl_trap=0, 1)); }} 2>/dev/null' EXIT
set -ET
trap '{{ _sagactl_note "${{PIPESTATUS[*]-}}" "$LINENO" "$_"; }} 2>/dev/null' DEBUG"""

# Tracing adds a third to a short script's time. A script that is one plain pipeline starts all of
# its commands, so its text gives their notes, and it need write only if it fails.
_VARIABLE = r"\$(?:\w|\{\w+\})"
# A command with nothing in it that could run another, or that could give a `|` another meaning.
_PLAIN_COMMAND = rf"""(?ax)(?:
    [\w\ \t%+,./:=@~*?^-] | {_VARIABLE} | >&\d | >(?!\|) | <(?!<)
  | '[^']*'
  | "(?:[^"\\`$] | \\. | {_VARIABLE})*"
)+"""
_LONGEST_PIPELINE_CHARS = 4096


class Note(Struct, frozen=True):
    process: str
    # `FAILED` or `EXITING` if no command is about to run, and `text` is that of the last one.
    trap: str
    # The exit codes of the pipeline that ran last in this process.
    codes: list[int]
    # Empty for what is not a simple command of the script's.
    text: str


def is_worth_tracing(script: str) -> bool:
    """The notes of a single command would say no more than its text."""
    return any(map(script.strip().__contains__, ";&|(`\n"))


def variables(
    script: str, notes_file: str | None = None, may_skip_tracing: bool = False
) -> dict[str, str]:
    """The variables for a shell that runs `STARTER`. Only bash can be given a `notes_file`.

    Whoever sets `may_skip_tracing` must use `pipeline_notes` if the file is never made.
    """
    prelude = _TAKE
    if notes_file:
        trace = (may_skip_tracing and _failure_trap(script)) or _TRACE
        prelude += f"; _sagactl_notes={shlex.quote(notes_file)}{trace}"
    return {PRELUDE: prelude, SCRIPT: script}


def pipeline_notes(script: str) -> str:
    """What tracing would note as a plain pipeline starts. Empty for any other script."""
    script = script.strip(" \t\n")
    if "|" not in script or len(script) > _LONGEST_PIPELINE_CHARS:
        return ""
    commands = re.findall(_PLAIN_COMMAND, script)
    if len(commands) < 2 or "|".join(commands) != script:
        return ""
    return f"{_FIRST}\0" + "".join(f"0,0,,{command.strip()}\0" for command in commands)


@lru_cache
def _failure_trap(script: str) -> str | None:
    """Has a plain pipeline that fails write its notes, with the exit codes."""
    if not (notes := pipeline_notes(script)):
        return None
    records = shlex.join(notes.split("\0")[:-1]) + f' "0,0,${{PIPESTATUS[*]}}," 0,{FAILED},,'
    write = rf"""builtin printf '%s\0' {records} >|"$_sagactl_notes" || : >|"$_sagactl_notes" """
    return f"; trap {shlex.quote(f'{{ {write}; }} 2>/dev/null')} ERR"


def parse_notes(text: str) -> list[Note] | None:
    """None unless the notes cover all that the script did."""
    first, *records = text.split("\0")
    if first != _FIRST or records[-1:] != [""] or len(text) >= MOST_BYTES:
        return None
    notes: list[Note] = []
    latest: dict[str, int] = {}
    try:
        for record in records[:-1]:
            process, trap, codes, command = record.split(",", 3)
            if trap != "0":
                # Each of the traps has two commands, and the first has the exit codes.
                notes[latest[process]] = replace(notes[latest[process]], trap=trap)
                continue
            is_subshell = command.startswith("( ")
            numbers = "".join(digit if digit.isdigit() else " " for digit in codes).split()
            latest[process] = len(notes)
            command = "" if is_subshell or command == _RUN else command
            notes.append(Note(process, "", list(map(int, numbers)), command))
    except (ValueError, KeyError):
        return None
    return notes or None
