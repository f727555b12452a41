"""Steps that would change one path at the same time are refused, and no others."""

import json

import pytest


def put(id="put", path="conf", **more):
    return {"id": id, "file": {"path": path, "content": ""}, **more}


def loop(**body):
    return {"foreach": ["a", "b"], "concurrency": 2, **body, "id": "all"}


def branches(*steps, **more):
    return {"id": "all", "parallel": steps, **more}


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        (loop(**put()), "remove `concurrency`"),
        (loop(**put(), foreach="['a', 'b']"), "remove `concurrency`"),
        (loop(host="${{ item }}", steps=[put(host="lb1")]), "remove `concurrency`"),
        (branches(put(), {"id": "group", "steps": [put("other")]}), "one after the other"),
    ],
)
def test_what_is_refused(files, step, advice):
    assert advice in files.error(json.dumps({"steps": [step]}))


@pytest.mark.parametrize(
    "step",
    [
        loop(**put(), concurrency=1),
        loop(**put(), foreach=["only"]),
        loop(**put(path="${{ item }}")),
        loop(**put(compensate="none")),
        loop(host="${{ item }}", steps=[put()]),
        loop(host="${{ item }}", steps=[put(foreach=[1])]),
        loop(steps=[put(when="index == 0")]),
        branches(put(), put("other", host="web1")),
        branches(put(when="false"), put("other")),
        branches(put(), put("other"), concurrency=1),
        branches({"id": "group", "steps": [put(), put("again")]}, put("other", "elsewhere")),
    ],
)
def test_what_is_not(files, step):
    assert files.load(json.dumps({"steps": [step]})).plan.root.children
