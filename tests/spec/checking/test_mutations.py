"""Whatever is done to a valid saga, it is either refused with a place, or compiles."""

import copy
import json
import os
import random

import pytest
import yaml

from sagactl.spec.loader import load_saga
from sagactl.spec.problems import InvalidFileError
from sagactl.upgrades.definitions import read_definition

MUTATIONS = int(os.environ.get("SAGACTL_MUTATIONS", 1000))
CHILD = """
inputs: {n: {type: integer}}
steps: [{id: a, shell: echo}]
outputs: {said: "${{ steps.a.stdout }}"}
"""
SAGAS = [
    """
    inputs:
      api: {type: string, env: API}
      size: {enum: [s, m], default: s}
    secrets: [KEY]
    key: ${{ inputs.size }}
    lock: db
    deadline: 2h
    defaults:
      timeout: 5
      retry: {attempts: 2, backoff: 1s, factor: 2, max_backoff: 1m}
      headers: {Authorization: "${{ secrets.TOKEN }}"}
    steps:
      - id: a
        http: {url: "${{ inputs.api }}/a", json: {n: 1}, query: {q: [x]}, tls: {ca: ca.pem}}
        ok: [404]
        expect: result.json.id > 0
        probe: {http: {url: "${{ inputs.api }}/a"}, refused: [404]}
        compensate: [{http: {url: "${{ inputs.api }}/${{ steps.a.json.id }}", method: delete}}]
    """,
    """
    on_failure: pause
    steps:
      - id: a
        foreach: [1, 2]
        concurrency: 2
        when: item > 1
        steps:
          - {id: b, saga: child.yaml, with: {n: "${{ item }}"}}
          - {id: c, approval: {prompt: "${{ steps.b.said }}", timeout: 1h}}
      - id: d
        parallel:
          - {id: e, sleep: {until: "2030-01-01T00:00:00Z"}}
          - {id: f, exec: [ls], poll: {until: result.stdout, every: 1s}, pivot: true}
    outputs: {x: "${{ steps.a[0].b.said }}", y: "${{ steps.d.f.stdout }}"}
    """,
    """
    inputs:
      tags: {type: array, items: {type: string, pattern: "^a"}, default: [a]}
      n: {type: integer, minimum: 1, default: 1}
    defaults: {env: {A: b}, cwd: .}
    steps:
      - {id: a, shell: echo $INPUT_N, env: {B: c}, stdin: x, atomic: false, compensate: {shell: ls}}
      - {id: b, saga: child.yaml, with: {n: 1}, on_stuck: continue}
    finally:
      - {id: c, sleep: 1s, when: "run.status == 'completed'"}
    """,
    """
    vars: {url: "http://a.test/x"}
    steps:
      - id: a
        http: {method: PUT, url: "${{ vars.url }}", json: {n: 1}, headers: {A: b}}
        snapshot: {http: {url: "${{ vars.url }}"}, value: result.json.data, absent: not result.json}
        compensate: restore
      - {id: b, http: {method: PATCH, url: "${{ vars.url }}", json: {n: 2}}, compensate: restore}
      - id: c
        when: steps.b.changed
        shell: set
        if_exists: keep
        snapshot: {shell: get, refused: [1], sensitive: false}
        compensate: [{when: steps.c.before.exists, exec: [set, "${{ steps.c.before.value }}"]}]
    """,
]
ODD_VALUES = [
    *(None, True, 0, -1, -0.0, 1e-9, 1.5, 10**30, [], {}, [None], [[]], [{}], {"": None}),
    *("", " ", "\0", "é", "0s", "a", "[", ".", "saga.yaml", "http://[", "http://a:b/", "#"),
    *("${{", "${{ }}", "${{ ( }}", "${{ item }}", "${{ steps }}", "${{ steps.a[0][1] }}"),
    *("${{ steps.d.state.x }}", "${{ secrets[0] }}", "${{ inputs[none] }}", "${{ 1 | nope }}"),
    *({"$ref": "#"}, {"$ref": "#/nowhere"}, {"$ref": "#/default", "default": 1}, {"type": ["x"]}),
]
ODD_TEXT = [*"\t\n:-#&*!|>'\"%@{}[],?", "<<: ", "&a ", "*a", "---\n", "${{", "}}", "\x00", "\ufeff"]


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


DOCUMENTS = [yaml.safe_load(saga) for saga in SAGAS]
ENTRIES = [(key, holder[key]) for holder, key in places(DOCUMENTS) if isinstance(key, str)]


def with_values_changed(chance):
    document = copy.deepcopy(chance.choice(DOCUMENTS))
    for _ in range(chance.choice([1, 1, 2, 4])):
        holder, key = chance.choice(list(places(document)) or [(document, "steps")])
        other_key, other_value = copy.deepcopy(chance.choice(ENTRIES))
        change = chance.choice(["odd", "odd", "borrow", "add", "remove"])
        if change == "odd":
            holder[key] = copy.deepcopy(chance.choice(ODD_VALUES))
        elif change == "add" and isinstance(holder, dict):
            holder[other_key] = other_value
        elif change == "remove" and document:
            del holder[key]
        else:
            holder[key] = other_value
    return json.dumps(document)


def with_text_changed(chance):
    text = chance.choice(SAGAS)
    for _ in range(chance.choice([1, 1, 3])):
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(["", *ODD_TEXT]) + text[at + chance.randrange(4) :]
    return text


@pytest.mark.parametrize("saga", SAGAS, ids=["http", "blocks", "commands", "snapshots"])
def test_the_sagas_to_be_mutated_are_valid(files, saga):
    files.write(CHILD, "child.yaml")
    assert files.steps(saga)


@pytest.mark.parametrize("mutated", [with_values_changed, with_text_changed])
def test_a_mutated_saga_is_refused_with_a_place_or_compiles(files, mutated):
    files.write(CHILD, "child.yaml")
    verdicts = set()
    for seed in range(MUTATIONS):
        text = mutated(random.Random(seed))
        try:
            stored = load_saga("saga.yaml", text.encode())[0].to_json()
            verdicts.add(bool(read_definition(stored).plan.root.children))
        except InvalidFileError as error:
            assert all(p.line > 0 and p.column > 0 and p.message for p in error.problems), text
            verdicts.add("refused")
        except Exception as error:
            error.add_note(f"seed {seed}: {text}")
            raise
    assert verdicts == {True, "refused"}
