"""What a script may have changed. Whatever is not proved harmless may have changed something.

This loads a parser, so it is imported only where there is a question for it.
"""

from sagactl.actions.script.harmless import Script, is_in_function
from sagactl.actions.script.notes import EXITING, FAILED, Note, parse_notes
from sagactl.actions.script.syntax import Command, commands_in

# Whatever these run, or write to, has a note of its own.
_HEADS = ("for ", "case ", "select ", "[[ ", "((")
_LOOPS = ("c_style_for_statement", "for_statement", "while_statement")
_SYNTAX_ERROR = 2


def changing_commands(script: str) -> list[list[str]] | None:
    """The words of each command that may change something. None if it is not understood."""
    if (read := Script.read(script)) is None:
        return None
    found = []
    for command in read.changes():
        if not read.runs_nothing_harmful(command):
            found.append([word.text for word in command.words])
        found += [[">", target] for target in command.writes]
    return found


def can_stop_halfway(script: str) -> bool:
    return stopped_halfway(script, "")


def stopped_halfway(script: str, notes: str) -> bool:
    """Whether a failed script may have done more than read, and fail in one program."""
    if (read := Script.read(script)) is None:
        return True
    if read.is_all_or_nothing():
        return False
    noted = parse_notes(notes) or []
    changes = _changes_noted(read, noted)
    return changes is None or not _changed_nothing(read, noted, changes)


def has_only_read(script: str, notes: str) -> bool:
    """Whether the notes prove that a script which was cut short had changed nothing."""
    noted = parse_notes(notes)
    return bool(noted and (read := Script.read(script)) and _changes_noted(read, noted) == {})


def got_past_a_change(script: str, notes: str) -> bool:
    """Whether a script that was cut short was seen to go on after a possible change."""
    noted = [note for note in parse_notes(notes) or () if not note.trap]
    if not (noted and (read := Script.read(script)) and (changes := _changes_noted(read, noted))):
        return False
    first = next(n for n, note in enumerate(noted) if note.text in changes)
    later = [note for note in noted[first:] if note.process == noted[first].process]
    places = _places_of(read, changes[noted[first].text])
    return len(changes) > 1 or all(len(later) > len(place.pipeline) for place in places)


def _changes_noted(script: Script, notes: list[Note]) -> dict[str, Command] | None:
    """The noted commands that may change something, by their text. None if some may be missing."""
    # No note shows the redirection of a group, a loop or a function.
    if not notes or any(each.writes and each.kind != "simple" for each in script.commands):
        return None
    changes: dict[str, Command] = {}
    for text in {note.text for note in notes if not note.trap}:
        if text.startswith(_HEADS):
            continue
        if (commands := commands_in(text)) is None:
            return None
        for command in commands[:1]:
            if _ends_notes(command):
                return None
            if command.writes or not script.runs_nothing_harmful(command):
                changes[text] = command
    return changes


def _changed_nothing(script: Script, notes: list[Note], changes: dict[str, Command]) -> bool:
    if len(changes) != 1 or any(change.writes for change in changes.values()):
        return not changes
    [(text, change)] = changes.items()
    places = _places_of(script, change)
    first, *others = [n for n, note in enumerate(notes) if note.text == text and not note.trap]
    later = [note for note in notes[first:] if note.process == notes[first].process]
    # The commands of a script's own trap are noted under the name of the one that set it off.
    echoes = next((n for n, note in enumerate(later) if note.text != text), len(later))
    repeats = sum(not note.trap for note in later[1:echoes]) if len(places) == 1 else 0
    is_once = len(others) == repeats and len(places) in range(1, 10)
    return is_once and all(_failed_by_itself(script, place, later) for place in places)


def _places_of(script: Script, noted: Command) -> list[Command]:
    """Where the script has a noted command. Bash changes the spacing, so words are compared."""
    return [each for each in script.changes() if _gist(each) == _gist(noted)]


def _ends_notes(command: Command) -> bool:
    signals = {(word.value or "").upper() for word in command.words[2:]}
    return command.name == "trap" and "DEBUG" in signals


def _gist(command: Command) -> list[str]:
    """Its words, with a blank for each that bash may rewrite in a note."""
    return [
        "" if any(map(word.text.__contains__, ("(", "`", "$'", '$"', "\\\n"))) else word.text
        for word in command.words
    ]


def _failed_by_itself(script: Script, command: Command, notes: list[Note]) -> bool:
    """`notes` are those of the process that started the command, from its note onwards."""
    pipeline = command.pipeline
    rest = pipeline[pipeline.index(command) :]
    is_noted = all(each.kind == "simple" for each in rest) and len(notes) > len(rest)
    if not is_noted or command.is_background or not script.is_one_program(command):
        return False
    before, after = notes[len(rest) - 1 : len(rest) + 1]
    if len(after.codes) != len(pipeline):
        return False
    code = after.codes[-len(rest)]
    if code == 0 or code == 124 or code > 128:
        return False  # It succeeded, or was cut short.
    is_unmoved = after.text == before.text
    if after.trap == FAILED and is_unmoved and len(pipeline) == 1:
        return True
    # Otherwise the code may be that of something later, which failed before it could be noted.
    if code == _SYNTAX_ERROR and is_unmoved and after.trap in ("", EXITING):
        return False
    comes_round = is_in_function(command) or any(c.kind in _LOOPS for c in command.ancestors())
    return not any(
        _fails_unnoted(each) and (comes_round or each.start > command.start or is_in_function(each))
        for each in script.commands
    )


def _fails_unnoted(command: Command) -> bool:
    if command.kind in ("simple", "substitution"):
        return False
    is_forked = command.kind == "subshell" or len(command.pipeline) > 1
    return is_forked or (command.may_not_start and command.kind != "test")
