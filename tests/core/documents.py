"""Short ways to write the saga documents that the engine's tests run."""

FILE = "/sagas/main.yaml"

NEVER = "inputs.no"
ALWAYS = "inputs.yes"
NOT_SECOND_ITEM = "index != 1"
BROKEN = "inputs.yes.missing"
INPUTS = {"yes": True, "no": False}
TWO = "${{ 2 if inputs.yes else 9 }}"
GOOD = "result.good"


def http(verb, **keys):
    return {"http": {"url": f"http://service/{verb}"}, **keys}


def command(verb, **keys):
    return {"exec": [verb], **keys}


def step(id, action=http, **keys):
    """An action with a compensation."""
    return {"id": id, **action("do"), "compensate": action("undo/0"), **keys}


def bare(id, action=http, **keys):
    """An action with none."""
    return {"id": id, **action("do"), **keys}


def saga(*steps, attempts=2, cleanup=(), **keys):
    retry = {"attempts": attempts}
    return {
        "name": "main",
        "defaults": {"retry": retry, "compensation_retry": retry},
        "steps": list(steps),
        **({"finally": list(cleanup)} if cleanup else {}),
        **keys,
    }
