"""Writes the tables of docs/reference/keys.md from the JSON Schema of a saga file.

Run it with `python -m tests.docs.key_tables`. To change a row, change its `description` there.
"""

import re

from sagactl.spec.checking.schema import ACTION_PROPERTIES, SCHEMA, STEP_PROPERTIES
from sagactl.spec.kinds.table import BODY_KEYS, KINDS
from tests.support.cli import ROOT

PAGE = ROOT / "docs/reference/keys.md"
# Where more is said, and of which keys. `TABLE:KEY` is that key in one table only.
_MORE = {
    "#inputs": "inputs",
    "#defaults": "defaults",
    "actions.md#http": "http",
    "actions.md#sending-files": "body_file multipart",
    "actions.md#saving-a-reply": "save_to",
    "actions.md#pages": "paginate",
    "actions.md#proxies-and-certificates": "tls",
    "actions.md#commands": "shell exec saga:path",
    "actions.md#other-hosts": "ssh step:host sudo",
    "actions.md#connections": "new_login",
    "actions.md#files": "file",
    "actions.md#templates": "template",
    "actions.md#how-an-attempt-ends": "ok refused",
    "expressions.md#vars": "vars",
    "flow.md#retries": "retry timeout idempotent",
    "flow.md#conditions-and-polling": "step:when assert action:expect poll",
    "flow.md#probes": "probe read:absent",
    "flow.md#groups-and-loops": "body:steps parallel foreach concurrency",
    "flow.md#child-sagas": "saga",
    "flow.md#timers-and-approvals": "sleep approval",
    "flow.md#failures": "on_failure on_stuck pivot saga:expect",
    "flow.md#thresholds": "max_failures",
    "flow.md#after-a-change": "on_change",
    "flow.md#cleaning-up": "finally",
    "flow.md#deadlines-keys-and-locks": "deadline key lock",
    "runs.md#bulkheads-and-breakers": "limits",
    "secrets.md": "secrets",
    "secrets.md#masking": "sensitive",
    "secrets.md#default-headers-go-to-one-origin": "auth",
    "undoing.md": "compensate",
    "undoing.md#a-request-that-timed-out": "settle",
    "undoing.md#a-script-that-stopped-halfway": "atomic",
    "undoing.md#what-was-there-before": "if_exists",
    "undoing.md#snapshots": "snapshot read:value",
    "../engines/choreography.md": "trigger publish",
    "../guide/stuck-run.md#escalation": "escalate",
}
_LINKS = {key: link for link, keys in _MORE.items() for key in keys.split()}
# The keys inside these are explained in other tables, or on other pages.
_ONLY_NAMED = ("defaults", "compensation_retry", "trigger")
_ALSO_ON_GROUPS = ("env", "host", "sudo")
_BESIDE_AN_ACTION = [
    *("compensate", "compensation_retry", "probe", "snapshot", "if_exists", "settle"),
    *(key for key in ACTION_PROPERTIES if key not in (*KINDS, *_ALSO_ON_GROUPS)),
]


def listed(names, last="and"):
    *first, final = [f"`{name}`" for name in names]
    return f"{', '.join(first)} {last} {final}" if first else final


def keys_inside(schema):
    """Those of a mapping, or of each of its values."""
    values = schema.get("additionalProperties") or {}
    return schema.get("properties") or values.get("properties", {})


def rows(table, key, schema, is_required=False):
    """A key inside this one has a row of its own if it has a description, or else is named."""
    assert "description" in schema, f"give `{key}` a description in the schema"
    text = schema["description"]
    inside = {} if key in KINDS else keys_inside(schema)
    unsaid = [name for name in inside if f"`{name}`" not in text]
    apart = [name for name in unsaid if "description" in inside[name] and key not in _ONLY_NAMED]
    if named := [name for name in unsaid if name not in apart]:
        text += f" {'It' if 'properties' in schema else 'Each'} takes {listed(named)}."
    if "enum" in schema:
        text = f"{text[:-1]}: {listed(schema['enum'], 'or')}."
    link = _LINKS.get(f"{table}:{key}", _LINKS.get(key))
    name = f"[`{key}`]({link})" if link else f"`{key}`"
    yield f"| {name} | {text}{' Required.' * is_required} |"
    for name in apart:
        yield from rows(table, f"{key}.{name}", inside[name])


def table_of(table, schema, keys=None):
    properties, required = schema["properties"], schema.get("required", ())
    lines = ["| Key | Meaning |", "|---|---|"]
    for key in properties if keys is None else keys:
        lines += rows(table, key, properties[key], key in required)
    return lines


def tables():
    parts = SCHEMA["$defs"]
    step, source = parts["step"], SCHEMA["properties"]["secrets"]["additionalProperties"]["else"]
    anywhere = [key for key in STEP_PROPERTIES if key not in (*BODY_KEYS, *_BESIDE_AN_ACTION)]
    extras = ["| In | Key | Meaning |", "|---|---|---|"]
    for place, table, schema in (
        ("`compensate`", "undo", parts["compensation"]),
        ("`probe`", "read", parts["probe"]),
        ("`snapshot`", "read", parts["snapshot"]),
        ("`secrets`", "source", source),
    ):
        own = [key for key in schema["properties"] if key not in ACTION_PROPERTIES]
        extras += [f"| {place} {row}" for row in table_of(table, schema, own)[2:]]
    kinds = []
    for key, kind in KINDS.items():
        if "properties" in kind.schema:
            kinds += ["", f"## Inside `{key}`", "", *table_of(key, kind.schema)]
    return {
        "saga": table_of("saga", SCHEMA),
        "body": table_of("body", step, BODY_KEYS),
        "step": table_of("step", step, anywhere),
        "action": table_of("action", step, _BESIDE_AN_ACTION),
        "extras": extras,
        "kinds": kinds[1:],
    }


def rewritten(page):
    for name, lines in tables().items():
        start, end = f"<!-- generated: {name} -->", "<!-- end -->"
        found = re.search(f"(?s){start}.*?{end}", page)
        assert found, f"the page has no place for the table `{name}`"
        page = page.replace(found[0], "\n".join([start, *lines, "", end]))
    return page


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text("utf-8")), "utf-8")
