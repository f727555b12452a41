"""What a run can be found by: the hashes of its values, and the texts of its errors.

A term is a hash of a value's name and its text, without letter case or spacing. Terms and texts
come from what people are shown, so a search tells nothing of a secret or a sensitive result.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from hashlib import blake2b
from itertools import islice

from sagactl.core.events import Event
from sagactl.core.events import EventType as E
from sagactl.core.identity import id_in_hex
from sagactl.core.values.json_types import Value
from sagactl.core.values.model import fingerprint_json, from_stored_json, is_number
from sagactl.core.values.stored_text import Losses
from sagactl.journal.records import RunRecord, storable
from sagactl.secrets.masking.tokens import shown

LONGEST_ERROR_CHARS = 500
ITEM = "item"
# Besides those of inputs and outputs.
OWN_NAMES = frozenset({ITEM, "key", "lock"})
WITH_VALUES = (E.STEP_STARTED, E.APPROVAL_ANSWERED, E.RUN_FINALIZING, E.RUN_COMPLETED)
FAILED_ATTEMPTS = (E.ATTEMPT_FAILED, E.ATTEMPT_IN_DOUBT)
# Each part costs a row, and an output is often a whole reply.
_MOST_INPUT_PARTS, _MOST_OUTPUT_PARTS, _MOST_ITEM_PARTS = 1000, 10, 10
# A longer value may be shown cut short, with at least its start.
_NEVER_CUT_CHARS, _START_CHARS = 40, 36
# How a page spells out what it cannot show.
ESCAPE = r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|[nrt])"
_UNSHOWN = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
_shortest = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[]).normalize


def term(kind: str, text: str) -> int:
    digest = blake2b(f"{kind}={text}".encode(errors="backslashreplace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def folded(text: str) -> str:
    """The same in any letter case, and however a terminal or a page has spaced or escaped it."""
    text = text.casefold()
    if "\\" in text or not text.isprintable():
        text = re.sub(f"{ESCAPE}|{_UNSHOWN}", " ", text)
    return " ".join(text.split())


def _exact(value: Value) -> str:
    """The same for equal values, however their JSON is spaced or their numbers are written."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, ArithmeticError, RecursionError):
            value = from_stored_json(value)
    if is_number(value):
        # No folded text has a NUL, so the version "1.10" is not taken for the version "1.1".
        return f"\0{_shortest(Decimal(str(value)))}"
    return value if isinstance(value, str) else fingerprint_json(value)


def _loose(value: Value) -> str:
    return folded(exact) if (exact := _exact(value)) is value else exact


def _start(text: str) -> str:
    return f"{folded(text)[:_START_CHARS]}\0"


def value_term(name: str, value: Value) -> int:
    return term(f"input {name}", _loose(value))


def _meanings(text: str) -> list[Value]:
    with suppress(ValueError, ArithmeticError, RecursionError):
        if is_number(number := from_stored_json(text)):
            return [text, number]
    return [shown(text)]


def terms_for(names: Collection[str], *values: Value) -> set[int]:
    """The terms to look up for these values under these names. A text may stand for any type."""
    spellings = set[str]()
    for value in values:
        if not isinstance(value, str):
            spellings.add(_loose(value))
            continue
        # Formats 1 and 2 have a text as it is.
        spellings |= {value, *map(_loose, _meanings(value))}
        if value.endswith("…"):
            spellings.add(_start(value[:-1]))
    return {term(f"input {name}", text) for name in names for text in spellings}


def has_input(run: RunRecord, name: str, text: str) -> bool:
    """Whether the input has exactly this value. A term ignores case, and matches parts too."""
    try:
        inputs = shown(from_stored_json(run.inputs))
        return name in inputs and _exact(inputs[name]) in map(_exact, _meanings(text))
    except (ValueError, TypeError):
        return True  # Of a damaged run, only its terms can tell.


def _parts(value: Value) -> Iterator[Value]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _parts(inner)
    else:
        yield value


class Terms:
    """Collects runs' terms. A bare value is looked up under every name, so each has a name."""

    def __init__(self) -> None:
        # Each with the number of its run.
        self.rows: set[tuple[int, int]] = set()
        self.names: set[str] = set()

    def note_run(self, run: RunRecord) -> None:
        self._note_fields(run.number, from_stored_json(run.inputs), _MOST_INPUT_PARTS)
        if not run.trace_id.startswith(id_in_hex(run.id)):
            self.rows.add((term("trace", run.trace_id), run.number))
        # A key that is already in its folded form is found by the index of keys.
        if run.key and folded(key := shown(run.key)) != run.key:
            self._note(run.number, "key", key)
        if run.lock:
            self._note(run.number, "lock", shown(run.lock))

    def note_event(self, number: int, event: Event) -> None:
        data = event.data
        if event.type is E.STEP_STARTED:
            for item in data.get("items", ()):
                for part in islice(_parts(shown(item)), _MOST_ITEM_PARTS):
                    self._note(number, ITEM, part)
        elif event.type in WITH_VALUES and (fields := data.get("outputs") or data.get("inputs")):
            self._note_fields(number, fields, _MOST_OUTPUT_PARTS)

    def _note_fields(self, number: int, fields: Mapping[str, Value], most_parts: int) -> None:
        for name, value in shown(fields).items():
            self.names.add(name := storable(name))
            self._note(number, name, value)
            if isinstance(value, dict | list):
                for part in islice(_parts(value), most_parts):
                    self._note(number, name, part)

    def _note(self, number: int, name: str, value: Value) -> None:
        self.rows.add((value_term(name, value), number))
        if isinstance(value, str) and len(value) > _NEVER_CUT_CHARS:
            self.rows.add((term(f"input {name}", _start(value)), number))


def searchable(text: str) -> str:
    return storable(shown(text))[:LONGEST_ERROR_CHARS].lower()


def texts_of(event: Event) -> list[str]:
    """Its error, question or note, and the two ends of what a failed command said."""
    data, step = event.data, f"{event.step}: " if event.step else ""
    texts = [step + data["error"]] if data.get("error") else []
    if data.get("prompt"):
        texts.append(f"{step}asks: {data['prompt']}")
    if data.get("note"):
        texts.append(f"{data.get('by')}: {data['note']}")
    is_command = event.type in FAILED_ATTEMPTS and "exit_code" in data.get("result", ())
    if is_command and not data.get("sensitive"):
        result = Losses().loaded(event).data["result"]
        # Masked before it is cut, since a cut could leave half a token or a password.
        said = shown(result.get("stderr", "").strip() or result.get("stdout", "").strip())
        if said not in data.get("error", ""):
            texts += [said[:LONGEST_ERROR_CHARS], said[-LONGEST_ERROR_CHARS:]]
    return list(map(searchable, texts))
