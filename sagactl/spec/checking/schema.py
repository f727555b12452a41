"""The JSON Schema of a saga file. Each kind of action brings its own part."""

from sagactl.spec.checking.schema_parts import (
    AUTH,
    EVENT,
    HEADERS,
    LOGIN,
    TEXT,
    WORDS,
    Schema,
    about,
    hinted,
    list_of,
    map_of,
    record,
)
from sagactl.spec.kinds.table import KINDS
from sagactl.spec.reading.durations import DURATION_HINT, DURATION_PATTERN, LONGEST_S

NAME_PATTERN = "^[A-Za-z_][A-Za-z0-9_]*$"
# The kinds that can fetch a secret.
SOURCE_KEYS = tuple(key for key, kind in KINDS.items() if kind.output_field)


def _give_one(*keys: str) -> str:
    return f"give it an {', '.join(keys[:-1])} or {keys[-1]}"


_FLAG: Schema = {"type": "boolean"}
_COUNT: Schema = {"type": "integer", "minimum": 1}
_NAME: Schema = {
    "type": "string",
    "pattern": NAME_PATTERN,
    "maxLength": 100,
    "x-hint": "use letters, digits and _, and do not start with a digit",
}
_ID = _NAME | {"pattern": "^[A-Za-z0-9_]+$", "x-hint": "use letters, digits and _"}
_DURATION: Schema = {
    "type": ["string", "number"],
    "pattern": DURATION_PATTERN,
    "minimum": 0,
    "maximum": LONGEST_S,
    "x-hint": DURATION_HINT,
}
_TIMEOUT = _DURATION | {
    "minimum": 0.001,
    "pattern": f"^(?=.*[1-9]){DURATION_PATTERN[1:]}",
    "x-hint": f"{DURATION_HINT}, and more than zero",
}
_CODES: Schema = {
    "type": "array",
    "items": {"type": "integer", "minimum": 0, "maximum": 599},
    "x-hint": "write a list, such as [404]",
}
_VARIABLE = _NAME | {
    "pattern": r"^[^=\s\x00-\x1f]+$",
    "x-hint": "write NAME: VALUE, with no = or space in the name",
}
_ENV = about("Variables for the command.", hinted(map_of(TEXT, _VARIABLE), "write NAME: VALUE"))
_CWD = about("The command's folder, from that of the saga file.", WORDS)
_SETTLE = about("How long a request that timed out is heard out, before its undo.", _DURATION)
_RETRY = record(
    {
        "attempts": about("How many tries in all.", _COUNT),
        "backoff": about("The first wait.", _DURATION),
        "factor": about("How each wait grows.", {"type": "number", "minimum": 1}),
        "max_backoff": about("The longest wait.", _DURATION),
    },
    hint="write it as {attempts: 3}",
)
_INPUTS = map_of(
    {"type": "object", "properties": {"env": _NAME}, "x-hint": "write it as {type: string}"}, _NAME
)
_TRIGGER = record(
    {
        "start": about("Starts a run; its data are the inputs.", EVENT),
        "compensate": about("Undoes the run with the same correlation id.", EVENT),
        "failed": about("Published when a run has failed and unwound.", EVENT),
    }
)
ACTION_PROPERTIES: Schema = {
    **{key: kind.schema for key, kind in KINDS.items()},
    "timeout": about("For one whole attempt.", _TIMEOUT),
    "retry": _RETRY,
    "ok": about("Further statuses or exit codes that mean success.", _CODES),
    "refused": about("Those that mean a final no, and that nothing happened.", _CODES),
    "idempotent": about("Whether it is safe to repeat when in doubt.", _FLAG),
    "sensitive": about("Mask the result wherever it shows.", _FLAG),
    "env": _ENV,
    "cwd": _CWD,
    "host": about("Where its commands and files are: a host that ssh knows, or `local`.", WORDS),
    "sudo": about("Whom they run as: true for root, or a user.", {"type": ["boolean", "string"]}),
    "stdin": about("Text for the command's standard input.", TEXT),
    "atomic": about("Whether a command that fails leaves nothing behind.", _FLAG),
    "expect": about("Must hold of `result`, or the action took effect but failed.", WORDS),
    "poll": about(
        "Repeat until the expression holds of `result`.",
        record({"until": WORDS, "every": _TIMEOUT, "timeout": _TIMEOUT}, "until"),
    ),
}
_UNDO: Schema = {"$ref": "#/$defs/compensation"}
_STEPS = hinted(list_of({"$ref": "#/$defs/step"}), "each step starts with '- id: …'")
_POLICY = about("What a failure leads to.", {"enum": ["compensate", "undo", "pause", "continue"]})

STEP_PROPERTIES: Schema = {
    "id": about("The step's name in expressions and reports.", _ID),
    "description": TEXT,
    **ACTION_PROPERTIES,
    "compensate": {
        "description": "What undoes the step: actions, `restore` for a request, or `none`.",
        "if": {"type": "array"},
        "then": list_of(_UNDO),
        "else": {"if": {"enum": ["none", "restore"]}, "else": _UNDO},
    },
    "compensation_retry": _RETRY,
    "probe": about("Finds out whether the thing is there.", {"$ref": "#/$defs/probe"}),
    "snapshot": about("Reads what the step changes.", {"$ref": "#/$defs/snapshot"}),
    "if_exists": about(
        "What to do if the thing is there before. With `replace`, the undo may remove it.",
        {"enum": ["keep", "fail", "replace"]},
    ),
    "settle": _SETTLE,
    "on_change": about(
        "Runs after a change, and again after that is undone.", {"$ref": "#/$defs/action"}
    ),
    "steps": about("A group, in order.", _STEPS),
    "finally": about("Actions that run once the group has ended, or has been undone.", _STEPS),
    "parallel": about("A group, all at once.", _STEPS),
    "saga": about("The path of a child saga.", WORDS | {"pattern": r"^[^\x00]*$"}),
    "with": about("The child saga's inputs.", {"type": "object"}),
    "sleep": {
        "description": "A durable timer: a duration, or {until: TIME}.",
        **record({"until": WORDS}, "until"),
        "type": ["string", "number", "object"],
    },
    "approval": about(
        "Wait for a person's answer.",
        record(
            {
                "prompt": WORDS,
                "timeout": _TIMEOUT,
                "inputs": about("A JSON Schema for each value that comes with a yes.", _INPUTS),
            },
            hint="write it as {prompt: …}",
        ),
    ),
    "assert": about("Fail unless this holds.", WORDS),
    "when": about("Skip the step unless this holds.", WORDS),
    "foreach": about("Once for each `item`.", {"type": ["string", "array"]}),
    "concurrency": about(
        "How many items or parallel steps at a time. A loop also takes a share, such as 25%.",
        {"type": ["integer", "string"], "minimum": 1},
    ),
    "max_failures": about(
        "How many items may fail: a number, or a share such as 10%.",
        {"type": ["integer", "string"], "minimum": 0, "x-hint": "write 2, or 10%"},
    ),
    "pivot": about("The point of no return.", _FLAG),
    "on_failure": _POLICY,
    "on_stuck": about(
        "Whether earlier steps unwind while this one is stuck.", {"enum": ["stop", "continue"]}
    ),
}

_OF_PROBE = ACTION_PROPERTIES | {"absent": about("Holds of a `result` that means no.", WORDS)}
_OF_SOURCE = ("timeout", "ok", "idempotent", "env", "cwd", "stdin")
_SOURCE = record(
    {
        **{key: ACTION_PROPERTIES[key] for key in (*SOURCE_KEYS, *_OF_SOURCE)},
        "value": about("Picks the secret out of `result`; the stdout or body by default.", WORDS),
        "ttl": about(
            "How long until it is fetched again: a duration, or an expression over `result`.",
            _DURATION | {"pattern": f"{DURATION_PATTERN}|result"},
        ),
    },
    hint=f"write null to read it from the environment, or {_give_one(*SOURCE_KEYS)}",
)
_SECRETS: Schema = {
    "description": "Those that scripts read as $NAME: names, or a mapping to where each is from.",
    **list_of(_NAME),
    "minItems": 0,
    **map_of({"if": {"type": "null"}, "else": _SOURCE}, _NAME),
    "type": ["array", "object"],
}

_LIMITS = record(
    {
        "concurrency": about("How many requests at a time.", _COUNT),
        "breaker": {
            "description": "Holds calls back after so many failures in a row; false for none.",
            **record({"failures": _COUNT, "cooldown": _TIMEOUT}),
            "type": ["object", "boolean"],
        },
    }
)

_FOLDER = hinted(
    {"type": "string", "pattern": "^[^:$]+$"}, "write one folder, with no colon or variable in it"
)
_FOLDERS = hinted(list_of(_FOLDER), "write a list, such as [bin]")

SCHEMA: Schema = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "sagactl saga",
    **record(
        {
            "name": about("The file's stem by default.", WORDS),
            "description": TEXT,
            "inputs": about(
                "A JSON Schema for each input; `env` names a variable to take it from.",
                _INPUTS,
            ),
            "secrets": _SECRETS,
            "defaults": about(
                "For every step; a step's own value wins.",
                record(
                    {
                        "timeout": _TIMEOUT,
                        "settle": _SETTLE,
                        "idempotent": _FLAG,
                        "atomic": _FLAG,
                        "retry": _RETRY,
                        "compensation_retry": _RETRY,
                        "headers": HEADERS,
                        "auth": AUTH,
                        "ssh": record(LOGIN),
                        "env": _ENV,
                        "cwd": _CWD,
                    }
                ),
            ),
            "path": about("Folders to put before PATH, relative to this file.", _FOLDERS),
            "vars": about("Names for values and expressions, as vars.NAME.", map_of({}, _NAME)),
            "trigger": about("Its part in a choreography.", _TRIGGER),
            "steps": _STEPS,
            "outputs": about("What a completed run reports.", {"type": "object"}),
            "expect": about("Must hold of a completed run, or the command exits with 7.", WORDS),
            "on_failure": _POLICY,
            "finally": about("Run once the run has completed or compensated.", _STEPS),
            "escalate": about("Run each time the run becomes stuck or paused.", _STEPS),
            "deadline": about("For all forward work.", _TIMEOUT),
            "limits": about("The bulkhead and the breaker of each HTTP origin.", _LIMITS),
            "key": about("The same key is the same run.", WORDS),
            "lock": about("One unfinished run at a time for this name.", WORDS),
        }
    ),
    "patternProperties": {"^x-": {}},
    "required": ["steps"],
    "$defs": {
        "step": record(STEP_PROPERTIES, "id"),
        "compensation": record(
            ACTION_PROPERTIES | {"when": about("Leave it out unless this holds.", WORDS)},
            hint=_give_one(*KINDS),
        ),
        "action": record(ACTION_PROPERTIES, hint=_give_one(*KINDS)),
        "probe": record(_OF_PROBE, hint=_give_one(*KINDS)),
        "snapshot": record(
            _OF_PROBE | {"value": about("What to compare, out of `result`.", WORDS)},
            hint=_give_one(*KINDS),
        ),
    },
}
