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
_ENV = about(
    "More variables for its commands.", hinted(map_of(TEXT, _VARIABLE), "write NAME: VALUE")
)
_CWD = about("A command's folder, relative to the saga's, which is the default.", WORDS)
_SETTLE = about("How long to keep listening after a request times out; 10s by default.", _DURATION)
_RETRY = record(
    {
        "attempts": about("How many tries it gets in all.", _COUNT),
        "backoff": about("The first wait; 500ms by default.", _DURATION),
        "factor": about("Multiplies each wait; 2 by default.", {"type": "number", "minimum": 1}),
        "max_backoff": about("The longest wait; 30s by default.", _DURATION),
    },
    hint="write it as {attempts: 3}",
)
_INPUTS = map_of(
    {"type": "object", "properties": {"env": _NAME}, "x-hint": "write it as {type: string}"}, _NAME
)
_TRIGGER = record(
    {
        "start": about("The event that starts a run; its data are the inputs.", EVENT),
        "compensate": about("The event that undoes the run with its correlation id.", EVENT),
        "failed": about("The event to publish when a run has failed and been undone.", EVENT),
    }
)
ACTION_PROPERTIES: Schema = {
    **{key: kind.schema for key, kind in KINDS.items()},
    "timeout": about("The time limit of one attempt.", _TIMEOUT),
    "retry": about("How the action is tried again.", _RETRY),
    "ok": about("More statuses or exit codes that mean success.", _CODES),
    "refused": about("The codes that mean that nothing happened, and not to try again.", _CODES),
    "idempotent": about("Whether it is safe to repeat after it may have taken effect.", _FLAG),
    "sensitive": about("Masks the result, also where later steps echo it.", _FLAG),
    "env": _ENV,
    "cwd": _CWD,
    "host": about("Where its commands and files are: a host that ssh knows, or `local`.", WORDS),
    "sudo": about("Whom they run as: true for root, or a user.", {"type": ["boolean", "string"]}),
    "stdin": about("A command's standard input; empty by default.", TEXT),
    "atomic": about("Whether a command that fails leaves nothing behind.", _FLAG),
    "expect": about("A condition on `result`; if false, the action took effect but fails.", WORDS),
    "poll": about(
        "Repeats the action `until` a condition holds. `every` is 5s and `timeout` 10m by default.",
        record({"until": WORDS, "every": _TIMEOUT, "timeout": _TIMEOUT}, "until"),
    ),
}
_UNDO: Schema = {"$ref": "#/$defs/compensation"}
_UNDO_WORD = hinted({"enum": ["none", "restore"]}, f"or {_give_one(*KINDS)}")
_STEPS = hinted(list_of({"$ref": "#/$defs/step"}), "each step starts with '- id: …'")
_POLICY = about("What a failure leads to.", {"enum": ["compensate", "undo", "pause", "continue"]})

STEP_PROPERTIES: Schema = {
    "id": about("The step's name, of letters, digits and `_`, and unique in its file.", _ID),
    "description": about("Shown while the step keeps the run stuck or paused.", TEXT),
    **ACTION_PROPERTIES,
    "compensate": {
        "description": "The undo: an action, a list of them, `restore` or `none`.",
        "if": {"type": "array"},
        "then": list_of(_UNDO),
        "else": {"if": {"type": "string"}, "then": _UNDO_WORD, "else": _UNDO},
    },
    "compensation_retry": about("Like `retry`, for the undo.", _RETRY),
    "probe": about("An action that finds out whether it took effect.", {"$ref": "#/$defs/probe"}),
    "snapshot": about("An action that reads what the step changes.", {"$ref": "#/$defs/snapshot"}),
    "if_exists": about(
        "What to do if the thing that the step makes is there already.",
        {"enum": ["keep", "fail", "replace"]},
    ),
    "settle": _SETTLE,
    "on_change": about(
        "An action to run after a change, and again after its undo.", {"$ref": "#/$defs/action"}
    ),
    "steps": about("A group of steps, run in order.", _STEPS),
    "finally": about("With `steps`: actions that run once, however the group ends.", _STEPS),
    "parallel": about("A group of steps, run at once.", _STEPS),
    "saga": about("The path of a child saga.", WORDS | {"pattern": r"^[^\x00]*$"}),
    "with": about("With `saga`: the child's inputs.", {"type": "object"}),
    "sleep": {
        "description": "Waits for a duration, or `until` a time.",
        **record({"until": WORDS}, "until"),
        "type": ["string", "number", "object"],
    },
    "approval": about(
        "Shows a `prompt`, and waits up to its `timeout` for an answer, which can carry `inputs`.",
        record(
            {
                "prompt": WORDS,
                "timeout": _TIMEOUT,
                "inputs": about("A JSON Schema for each value that comes with a yes.", _INPUTS),
            },
            hint="write it as {prompt: …}",
        ),
    ),
    "assert": about("Fails unless this condition holds.", WORDS),
    "when": about("Skips the step unless this condition holds.", WORDS),
    "foreach": about("Runs the step for each `item` of this list.", {"type": ["string", "array"]}),
    "concurrency": about(
        "How many items or parallel steps run at once. A loop also takes a share, such as 25%.",
        {"type": ["integer", "string"], "minimum": 1},
    ),
    "max_failures": about(
        "How many items may fail: a number, or a share such as 10%.",
        {"type": ["integer", "string"], "minimum": 0, "x-hint": "write 2, or 10%"},
    ),
    "pivot": about("Makes the step the point of no return.", _FLAG),
    "on_failure": _POLICY,
    "on_stuck": about(
        "Whether earlier steps are undone if its undo gives up.", {"enum": ["stop", "continue"]}
    ),
}

_OF_PROBE = ACTION_PROPERTIES | {"absent": about("A condition on `result` that means no.", WORDS)}
_OF_SOURCE = ("timeout", "ok", "idempotent", "env", "cwd", "stdin")
_SOURCE = record(
    {
        **{key: ACTION_PROPERTIES[key] for key in (*SOURCE_KEYS, *_OF_SOURCE)},
        "value": about("Picks the secret out of `result`; the stdout or body by default.", WORDS),
        "ttl": about(
            "How long it is used: a duration, or an expression over `result` that gives one.",
            _DURATION | {"pattern": f"{DURATION_PATTERN}|result"},
        ),
    },
    hint=f"write null to read it from the environment, or {_give_one(*SOURCE_KEYS)}",
)
_SECRETS: Schema = {
    "description": "A list of the secrets' names, or a mapping to where each comes from.",
    **list_of(_NAME),
    "minItems": 0,
    **map_of({"if": {"type": "null"}, "else": _SOURCE}, _NAME),
    "type": ["array", "object"],
}

_LIMITS = record(
    {
        "concurrency": about("How many requests are in flight at once.", _COUNT),
        "breaker": {
            "description": "Waits for `cooldown` after so many `failures`; `false` for none.",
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
            "name": about("The saga's name; the file's stem by default.", WORDS),
            "description": about("What the saga is for.", TEXT),
            "inputs": about(
                "A JSON Schema for each input; `env` names a variable to take it from.",
                _INPUTS,
            ),
            "secrets": _SECRETS,
            "defaults": about(
                "Values for every action that has none of its own.",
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
            "path": about("Folders, relative to this file, to put before `PATH`.", _FOLDERS),
            "vars": about("Names for values and expressions, as `vars.NAME`.", map_of({}, _NAME)),
            "trigger": about("Its part in a choreography.", _TRIGGER),
            "steps": about("The steps, in order.", _STEPS),
            "outputs": about("What a completed run prints.", {"type": "object"}),
            "expect": about(
                "A condition on the completed run; if false, the exit code is 7.", WORDS
            ),
            "on_failure": _POLICY,
            "finally": about("Steps to run once the run has completed or been undone.", _STEPS),
            "escalate": about("Steps to run each time the run becomes stuck or paused.", _STEPS),
            "deadline": about("The time limit of the run, apart from undos.", _TIMEOUT),
            "limits": about("Limits on the requests to each server.", _LIMITS),
            "key": about("Makes `run` safe to repeat: the same key is the same run.", WORDS),
            "lock": about("Allows one unfinished run at a time with this name.", WORDS),
        }
    ),
    "patternProperties": {"^x-": {}},
    "required": ["steps"],
    "$defs": {
        "step": record(STEP_PROPERTIES, "id"),
        "compensation": record(
            ACTION_PROPERTIES
            | {"when": about("Skips this undo unless the condition holds.", WORDS)},
            hint=_give_one(*KINDS),
        ),
        "action": record(ACTION_PROPERTIES, hint=_give_one(*KINDS)),
        "probe": record(_OF_PROBE, hint=_give_one(*KINDS)),
        "snapshot": record(
            _OF_PROBE | {"value": about("The part of `result` to compare.", WORDS)},
            hint=_give_one(*KINDS),
        ),
    },
}
