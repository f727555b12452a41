"""docs/reference/keys.md agrees with the JSON Schema of a saga file."""

import re

from sagactl.spec.checking.schema import SCHEMA
from sagactl.spec.kinds.table import KINDS
from tests.docs.key_tables import PAGE, rewritten

TEXT = PAGE.read_text("utf-8")


def keys_of(schema):
    """At any depth, also behind `items`, `else` and `$defs`."""
    for keyword, inner in schema.items():
        if keyword in ("properties", "$defs"):
            yield from inner if keyword == "properties" else ()
            yield from (key for each in inner.values() for key in keys_of(each))
        elif isinstance(inner, dict):
            yield from keys_of(inner)


def named_in(text):
    return {name.rpartition(".")[2] for name in re.findall(r"`([\w.]+)`", text)}


def test_the_tables_are_those_of_the_schema():
    assert rewritten(TEXT) == TEXT, "remake the page with `python -m tests.docs.key_tables`"


def test_every_key_is_in_a_table():
    keys = set(keys_of(SCHEMA))
    assert keys > {"steps", "max_pages", "filename", "ttl", "cooldown"}
    assert keys - named_in("".join(re.findall(r"(?m)^\|.*", TEXT))) == set()


def test_every_key_of_a_kind_of_action_is_in_that_kinds_section():
    sections = dict(re.findall(r"(?ms)^## Inside `(\w+)`$(.*?)(?=^## )", TEXT))
    for name, kind in KINDS.items():
        assert set(keys_of(kind.schema)) - named_in(sections.get(name, "")) == set(), name
