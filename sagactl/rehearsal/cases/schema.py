"""The JSON Schema of a file of test cases."""

from enum import StrEnum

from sagactl.spec.checking.schema_parts import TEXT, WORDS, Schema, hinted, list_of, map_of, record


class Word(StrEnum):
    """The answers that are written as a word, and not as the fields of a reply."""

    OK = "ok"
    REFUSED = "refused"
    NEVER_SENT = "never sent"
    LOST_REPLY = "lost reply"
    TIMEOUT = "timeout"
    HALFWAY = "halfway"
    APPROVE = "approve"
    REJECT = "reject"
    EXPIRE = "expire"
    ABSENT = "absent"
    UNREADABLE = "unreadable"
    UNCHANGED = "unchanged"
    CHANGED_LATER = "changed later"


def _one_or_list(one: Schema) -> Schema:
    return {"if": {"type": "array"}, "then": list_of(one), "else": one}


_MAPPING: Schema = {"type": "object"}
_ANSWER: Schema = {
    "if": _MAPPING,
    # Which fields there may be depends on the step's kind.
    "then": {
        "properties": {
            "status": {"type": "integer", "minimum": 200, "maximum": 599},
            "exit_code": {"type": "integer", "minimum": 0, "maximum": 255},
            "size": {"type": "integer", "minimum": 0},
            "headers": map_of(TEXT),
            "inputs": _MAPPING,
            **{key: hinted(TEXT, "for data, use json") for key in ("text", "stdout", "stderr")},
        }
    },
    "else": {"enum": list(map(str, Word))},
}
_SENT: Schema = {
    "if": {"type": "integer"},
    "then": {"minimum": 0},
    "else": _one_or_list(hinted(_MAPPING, "write the request's fields, or how often it is sent")),
}
_NAMES: Schema = {"type": "array", "items": {"type": "string", "minLength": 1}}
_EXPECT = record(
    {
        "status": {"enum": ["completed", "compensated", "paused", "stuck", "waiting"]},
        "error": WORDS,
        "calls": _NAMES,
        "undone": _NAMES,
        "at_once": {"type": "integer", "minimum": 1},
        "sent": map_of(_SENT),
        "outputs": _MAPPING,
    },
    "status",
    hint="write it as {status: …}",
)
# At the top of the file these hold for every case.
_SETTING: Schema = {
    "inputs": _MAPPING,
    "secrets": map_of(WORDS),
    "given": map_of(_one_or_list(_ANSWER)),
}
_CASE = record(
    {
        "name": WORDS,
        **_SETTING,
        "then": _one_or_list({"enum": ["resume", "compensate"]}),
        "expect": _EXPECT,
    },
    "name",
    "expect",
)
SCHEMA = record({"saga": WORDS, **_SETTING, "cases": list_of(_CASE)}, "saga", "cases") | {
    "patternProperties": {"^x-": {}}
}
