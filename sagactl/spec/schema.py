"""The JSON Schema of a saga file. `x-hint` is what to tell someone who got that value wrong."""

from typing import Any

from sagactl.spec.durations import DURATION_HINT, DURATION_PATTERN, LONGEST_S

Schema = dict[str, Any]

NAME_PATTERN = "^[A-Za-z_][A-Za-z0-9_]*$"
ACTION_KEYS = ("http", "shell", "exec", "publish")
COMMAND_KEYS = ("shell", "exec")
BODY_KEYS = (*ACTION_KEYS, "steps", "parallel", "saga", "sleep", "approval", "assert")


def _object(properties: Schema, *required: str, **more: Any) -> Schema:
    schema = {"type": "object", "properties": properties, "additionalProperties": False, **more}
    return schema | ({"required": list(required)} if required else {})


def _about(description: str, schema: Schema) -> Schema:
    return {"description": description, **schema}


def _list(items: Schema, **more: Any) -> Schema:
    return {"type": "array", "items": items, "minItems": 1, **more}


def _map(values: Schema, names: Schema | None = None) -> Schema:
    schema = {"type": "object", "additionalProperties": values}
    return schema | ({"propertyNames": names} if names else {})


_SCALAR = ["string", "number", "boolean"]
_TEXT = {"type": _SCALAR}
_WORDS = {"type": _SCALAR, "minLength": 1}
_FLAG = {"type": "boolean"}
_COUNT = {"type": "integer", "minimum": 1}
_NAME = {
    "type": "string",
    "pattern": NAME_PATTERN,
    "maxLength": 100,
    "x-hint": "use letters, digits and _, and do not start with a digit",
}
_ID = _NAME | {"pattern": "^[A-Za-z0-9_]+$", "x-hint": "use letters, digits and _"}
_DURATION = {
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
_CODES = {
    "type": "array",
    "items": {"type": "integer", "minimum": 0, "maximum": 599},
    "x-hint": "write a list, such as [404]",
}
_FIELDS = _map({"type": [*_SCALAR, "array"], "items": _TEXT})
_HEADERS = _about(
    "Null leaves out a header that `defaults` sets.",
    _map(
        {"type": [*_SCALAR, "null"]},
        {"pattern": "^[-!#$%&'*+.^_`|~0-9A-Za-z]+$", "x-hint": "it is not a header name"},
    ),
)
_VARIABLE = _NAME | {
    "pattern": r"^[^=\s\x00-\x1f]+$",
    "x-hint": "write NAME: VALUE, with no = or space in the name",
}
_ENV = _about(
    "Variables for the command.", _map(_TEXT, _VARIABLE) | {"x-hint": "write NAME: VALUE"}
)
_CWD = _about("The command's folder, from that of the saga file.", _WORDS)
_SETTLE = _about("How long a request that timed out is heard out, before its undo.", _DURATION)
_RETRY = _object(
    {
        "attempts": _about("How many tries in all.", _COUNT),
        "backoff": _about("The first wait.", _DURATION),
        "factor": _about("How each wait grows.", {"type": "number", "minimum": 1}),
        "max_backoff": _about("The longest wait.", _DURATION),
    },
    **{"x-hint": "write it as {attempts: 3}"},
)
_HTTP = _object(
    {
        "url": _WORDS,
        "method": _about("GET, or POST with a body.", _WORDS),
        "headers": _HEADERS,
        "query": _about("Added to the URL's own query.", _FIELDS),
        "json": _about("A JSON body.", {}),
        "form": _about("A form body.", _FIELDS),
        "body": _about("A text body.", _TEXT | {"x-hint": "for data, use json or form"}),
        "auth": _object({"username": _TEXT, "password": _TEXT}, "username", "password"),
        "tls": _about("PEM files.", _object({"ca": _WORDS, "cert": _WORDS, "key": _WORDS})),
    },
    "url",
    **{"x-hint": "write it as {url: …}"},
)
_EVENT = {
    "type": "string",
    "pattern": r"^[A-Za-z][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*$",
    "maxLength": 100,
    "x-hint": "an event's name is letters, digits, _, - and dots, with no placeholder",
}
_PUBLISH = _object(
    {
        "event": _EVENT,
        "data": _about("The inputs of whoever it starts.", {"type": ["object", "string"]}),
        "correlation": _about("The run's own by default.", _WORDS),
    },
    "event",
    **{"x-hint": "write it as {event: …}"},
)
_TRIGGER = _object(
    {
        "start": _about("Starts a run; its data are the inputs.", _EVENT),
        "compensate": _about("Undoes the run with the same correlation id.", _EVENT),
        "failed": _about("Published when a run has failed and unwound.", _EVENT),
    }
)
ACTION_PROPERTIES: Schema = {
    "http": _about("Send one request.", _HTTP),
    "shell": _about(
        "A script for bash -euo pipefail.",
        _WORDS | {"x-hint": "write | and put the script on the next line"},
    ),
    "exec": _about(
        "A program and its arguments, run with no shell.",
        _list(_TEXT, **{"x-hint": "write [program, argument, …], or use shell"}),
    ),
    "publish": _about("Publish an event, and keep trying until the broker confirms it.", _PUBLISH),
    "timeout": _about("For one whole attempt.", _TIMEOUT),
    "retry": _RETRY,
    "ok": _about("Further statuses or exit codes that mean success.", _CODES),
    "refused": _about("Those that mean a final no, and that nothing happened.", _CODES),
    "idempotent": _about("Whether it is safe to repeat when in doubt.", _FLAG),
    "sensitive": _about("Mask the result wherever it shows.", _FLAG),
    "env": _ENV,
    "cwd": _CWD,
    "stdin": _about("Text for the command's standard input.", _TEXT),
    "atomic": _about("Whether a command that fails leaves nothing behind.", _FLAG),
    "expect": _about("Must hold of `result`, or the action took effect but failed.", _WORDS),
    "poll": _about(
        "Repeat until the expression holds of `result`.",
        _object({"until": _WORDS, "every": _TIMEOUT, "timeout": _TIMEOUT}, "until"),
    ),
}
_UNDO = {"$ref": "#/$defs/compensation"}
_ACTION_HINT = {"x-hint": "give it an http, shell, exec or publish"}
_STEPS = _list({"$ref": "#/$defs/step"}, **{"x-hint": "each step starts with '- id: …'"})
_POLICY = _about("What a failure leads to.", {"enum": ["compensate", "pause", "continue"]})

_STEP = _object(
    {
        "id": _about("The step's name in expressions and reports.", _ID),
        "description": _TEXT,
        **ACTION_PROPERTIES,
        "compensate": {
            "description": "The action or actions that undo the step; `none` if it needs none.",
            "if": {"type": "array"},
            "then": _list(_UNDO),
            "else": {"if": {"const": "none"}, "else": _UNDO},
        },
        "compensation_retry": _RETRY,
        "probe": _about("Finds out whether the thing is there.", {"$ref": "#/$defs/probe"}),
        "if_exists": _about(
            "Probe first, so that what was there before is never undone.",
            {"enum": ["keep", "fail"]},
        ),
        "settle": _SETTLE,
        "steps": _about("A group, in order.", _STEPS),
        "parallel": _about("A group, all at once.", _STEPS),
        "saga": _about("The path of a child saga.", _WORDS | {"pattern": r"^[^\x00]*$"}),
        "with": _about("The child saga's inputs.", {"type": "object"}),
        "sleep": {
            "description": "A durable timer: a duration, or {until: TIME}.",
            **_object({"until": _WORDS}, "until"),
            "type": ["string", "number", "object"],
        },
        "approval": _about(
            "Wait for a person's answer.",
            _object(
                {"prompt": _WORDS, "timeout": _TIMEOUT}, **{"x-hint": "write it as {prompt: …}"}
            ),
        ),
        "assert": _about("Fail unless this holds.", _WORDS),
        "when": _about("Skip the step unless this holds.", _WORDS),
        "foreach": _about("Once for each `item`.", {"type": ["string", "array"]}),
        "concurrency": _about("How many items or parallel steps at a time.", _COUNT),
        "pivot": _about("The point of no return.", _FLAG),
        "on_failure": _POLICY,
        "on_stuck": _about(
            "Whether earlier steps unwind while this one is stuck.", {"enum": ["stop", "continue"]}
        ),
    },
    "id",
)

_SOURCE = _object(
    {
        **{
            key: ACTION_PROPERTIES[key]
            for key in ("http", "shell", "exec", "timeout", "env", "cwd", "stdin")
        },
        "value": _about("Picks the secret out of `result`; the stdout or body by default.", _WORDS),
        "ttl": _about("How long until it is fetched again.", _DURATION),
    },
    **{"x-hint": "write null to read it from the environment, or give it an http, shell or exec"},
)
_SECRETS = {
    "description": "Those that scripts read as $NAME: names, or a mapping to where each is from.",
    **_list(_NAME, minItems=0),
    **_map({"if": {"type": "null"}, "else": _SOURCE}, _NAME),
    "type": ["array", "object"],
}

_LIMITS = _object(
    {
        "concurrency": _about("How many requests at a time.", _COUNT),
        "breaker": {
            "description": "Holds calls back after so many failures in a row; false for none.",
            **_object({"failures": _COUNT, "cooldown": _TIMEOUT}),
            "type": ["object", "boolean"],
        },
    }
)

SCHEMA: Schema = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "sagactl saga",
    **_object(
        {
            "name": _about("The file's stem by default.", _WORDS),
            "description": _TEXT,
            "inputs": _about(
                "A JSON Schema for each input; `env` names a variable to take it from.",
                _map(
                    {
                        "type": "object",
                        "properties": {"env": _NAME},
                        "x-hint": "write it as {type: string}",
                    },
                    _NAME,
                ),
            ),
            "secrets": _SECRETS,
            "defaults": _about(
                "For every step; a step's own value wins.",
                _object(
                    {
                        "timeout": _TIMEOUT,
                        "settle": _SETTLE,
                        "idempotent": _FLAG,
                        "atomic": _FLAG,
                        "retry": _RETRY,
                        "compensation_retry": _RETRY,
                        "headers": _HEADERS,
                        "env": _ENV,
                        "cwd": _CWD,
                    }
                ),
            ),
            "vars": _about("Names for values and expressions, as vars.NAME.", _map({}, _NAME)),
            "trigger": _about("Its part in a choreography.", _TRIGGER),
            "steps": _STEPS,
            "outputs": _about("What a completed run reports.", {"type": "object"}),
            "on_failure": _POLICY,
            "finally": _about("Run once the run has completed or compensated.", _STEPS),
            "escalate": _about("Run each time the run becomes stuck or paused.", _STEPS),
            "deadline": _about("For all forward work.", _TIMEOUT),
            "limits": _about("The bulkhead and the breaker of each HTTP origin.", _LIMITS),
            "key": _about("The same key is the same run.", _WORDS),
            "lock": _about("One unfinished run at a time for this name.", _WORDS),
        },
        "steps",
        patternProperties={"^x-": {}},
    ),
    "$defs": {
        "step": _STEP,
        "compensation": _object(
            ACTION_PROPERTIES | {"when": _about("Leave it out unless this holds.", _WORDS)},
            **_ACTION_HINT,
        ),
        "probe": _object(
            ACTION_PROPERTIES | {"absent": _about("Holds of a `result` that means no.", _WORDS)},
            **_ACTION_HINT,
        ),
    },
}
