"""Random sagas."""

import random
from copy import deepcopy
from itertools import count

from sagactl.spec.walking import all_actions
from tests.core import documents as d
from tests.simulation import ordinary_steps as o
from tests.simulation import update_steps as u
from tests.simulation.expectations import Saga

_POLICIES = ("compensate", "pause", "continue", "undo")
_REMARKS = '# By $SAGA_FORWARD_KEY > log\necho "DEBUG: $SAGA_FORWARD_KEY; rm $SAGA_ID" >&2\n'


def long_saga(seed, length=40):
    """A chain of actions of every sort."""
    generator = _Generator(seed)
    return Saga({d.FILE: d.saga(*(generator.action(f"s{n}") for n in range(length)), attempts=3)})


def fleet_saga(seed):
    """A nesting with many loops, thresholds and steps that are undone alone."""
    return nested_saga(seed, is_fleet=True)


def update_saga(seed):
    """A nesting in which most steps change what may exist."""
    return nested_saga(seed, is_fleet=seed % 2, update_share=0.7)


def closing_saga(seed):
    """A nesting with `on_change`, groups that have a `finally`, and widths that are worked out."""
    return nested_saga(seed, is_fleet=seed % 2, has_closers=True)


def reloading_saga(seed):
    """Both of those at once, as in a rollout of files."""
    return nested_saga(seed, is_fleet=seed % 2, update_share=0.6, has_closers=True)


def with_remarks(saga):
    """The same saga, with comments and log lines in every script."""
    documents = deepcopy(saga.documents)
    for document in documents.values():
        for _, action in all_actions(document):
            if "shell" in action:
                action["shell"] = f"{_REMARKS}{action['shell']}  # rm -rf $SAGA_ID; timeout"
    return Saga(documents)


def nested_saga(seed, is_fleet=False, update_share=0.0, has_closers=False):
    """Any nesting of the runbook features."""
    generator = _Generator(seed, is_fleet, update_share, has_closers)
    root = generator.saga(depth=3)
    if generator.chance(0.15):
        root["deadline"] = generator.pick("2s", "45s", "2h")
    if generator.chance(0.5):
        root["escalate"] = generator.escalation()
    return Saga({d.FILE: root, **generator.children})


class _Generator:
    def __init__(self, seed, is_fleet=False, update_share=0.0, has_closers=False):
        self._is_fleet, self._update_share = is_fleet, update_share
        self._random = random.Random(f"saga {seed}")
        self._numbers = count()
        self._has_pivots = self.chance(0.4)
        self._has_closers = has_closers
        self._ordinary_share = 0.0 if has_closers else self.pick(0.0, 0.3, 0.7)
        self._may_wait = True
        self.children = {}

    def chance(self, probability):
        return self._random.random() < probability

    def pick(self, *options):
        return self._random.choice(options)

    def _maybe(self, probability, **keys):
        return keys if self.chance(probability) else {}

    def saga(self, depth):
        return d.saga(
            *self._steps(depth),
            attempts=self.pick(1, 2, 3),
            cleanup=self._steps(1, is_cleanup=True) if self.chance(0.3) else (),
            **self._maybe(0.3, on_failure=self.pick(*_POLICIES)),
        )

    def escalation(self):
        self._may_wait = False
        return self._steps(1, is_cleanup=True)

    def _steps(self, depth, is_cleanup=False):
        return [self._step(depth, is_cleanup) for _ in range(self.pick(1, 2, 2, 3))]

    def _step(self, depth, is_cleanup):
        spec = self._body(f"s{next(self._numbers)}", depth, is_cleanup)
        spec |= self._maybe(0.12, when=self.pick(d.NEVER, d.NEVER, d.ALWAYS))
        if depth and self.chance(0.35 if self._is_fleet else 0.2):
            spec["foreach"] = list(range(self.pick(0, 1, 2, 2, 3, 3)))
            spec |= self._maybe(0.5, concurrency=self.pick(2, 3))
            spec |= self._maybe(0.2, when=d.NOT_SECOND_ITEM)
        if is_cleanup:
            return spec | self._maybe(0.15, on_failure="continue")
        if self._has_closers:
            spec |= self._closers(spec)
        spec |= self._maybe(0.4 * self._is_fleet, on_failure="undo")
        spec |= self._maybe(0.2, on_failure=self.pick(*_POLICIES))
        if "foreach" in spec and spec.get("on_failure") != "compensate":
            most = self.pick(0, 1, 1, 2, "34%", "50%", "100%")
            spec |= self._maybe(0.6 if self._is_fleet else 0.2, max_failures=most)
        return (
            spec
            | self._maybe(0.01, when=d.BROKEN)
            | self._maybe(0.12, on_stuck="continue")
            | self._maybe(0.12 * self._has_pivots, pivot=True)
        )

    def _closers(self, spec):
        keys, call = {}, self.pick(d.http, d.command)
        if spec.keys() & {"steps", "parallel", "saga", "compensate", "exec"}:
            keys |= self._maybe(0.5, on_change=call("do"))
        if "steps" in spec and self.chance(0.7):
            keys["finally"] = [
                d.bare(f"s{next(self._numbers)}", call, **self._maybe(0.1, when=d.NEVER))
                for _ in range(self.pick(1, 1, 2))
            ]
        if "foreach" in spec:
            keys |= self._maybe(0.5, concurrency=self.pick("1%", "67%", "100%", d.TWO))
        return keys | self._maybe(0.15, on_failure="continue")

    def _body(self, id, depth, is_cleanup):
        if depth and self.chance(0.45):
            kind = self.pick("steps", "parallel", "parallel" if is_cleanup else "saga")
            if kind == "saga":
                self.children[f"/sagas/{id}.yaml"] = self._child(depth - 1)
                return {"id": id, "saga": f"/sagas/{id}.yaml"}
            limit = self._maybe(0.3 * (kind == "parallel"), concurrency=self.pick(1, 2))
            return {"id": id, kind: self._steps(depth - 1, is_cleanup), **limit}
        if self._may_wait and self.chance(0.08):
            return {"id": id, "sleep": self.pick("0s", "3s", "1h")}
        if self._may_wait and self.chance(0.1):
            return {"id": id, "approval": self._maybe(0.5, timeout=self.pick("10s", "1h"))}
        if self.chance(0.08):
            # A false one in `finally` would leave the run stuck for good.
            holds = is_cleanup or self.chance(0.7)
            return {"id": id, "assert": d.ALWAYS if holds else d.NEVER}
        return self.action(id, may_undo=not is_cleanup)

    def _child(self, depth):
        inputs = {name: {"type": "boolean", "default": value} for name, value in d.INPUTS.items()}
        return self.saga(depth) | {"inputs": inputs}

    def action(self, id, may_undo=True):
        if may_undo and self._update_share and self.chance(self._update_share):
            return self._update(id)
        if self.chance(self._ordinary_share):
            return self._ordinary(id) if may_undo else o.with_no_undo(o.numbered(id))
        spec = {"id": id, **self._call("do")}
        spec |= self._maybe(0.2, probe=d.http("probe", refused=[404]))
        if may_undo and self.chance(0.04):
            spec["compensate"] = d.http(f"undo/0?id=${{{{ steps.{id}.good }}}}")
        elif may_undo and self.chance(0.8):
            spec["compensate"] = [self._call(f"undo/{n}") for n in range(self.pick(1, 1, 1, 2))]
        return spec

    def _update(self, id):
        world = self.pick("", "", "", "absent", "as-wanted")
        if self.chance(0.4):
            undos = self.pick("all", "size rest", "all reload")
            keys = self._maybe(0.3, idempotent=True)
            return u.setting(id, undos, world, has_value=self.chance(0.5), **keys)
        world += self.pick("", " etag", " versioned")
        method = self.pick("PUT", "PUT", "PATCH", "DELETE")
        return u.restored(id, method, world, **self._maybe(0.2, idempotent=self.chance(0.5)))

    def _ordinary(self, id):
        requests = (o.numbered, o.named, o.named_and_numbered, o.guarded, o.put)
        make = self.pick(*requests, o.script, o.program)
        spec = make(id)
        if self.chance(0.4):
            spec["probe"] = self.pick(o.LOOKUP, o.SEARCH) if make in requests else o.TEST
            spec |= self._maybe(0.6, if_exists=self.pick("keep", "fail"))
        if make not in requests:
            spec |= self._maybe(0.2, atomic=self.chance(0.5))
        elif make is o.named:
            spec |= self._maybe(0.3, idempotent=True)
        elif make is o.put:
            spec |= self._maybe(0.2, if_exists="replace")
        if make is o.put and self.chance(0.3):
            return o.undone_when(spec, o.IF_MADE)
        if self.chance(0.1):
            return o.undone_when(spec, self.pick(d.NEVER, d.ALWAYS))
        return o.with_no_undo(spec) if make is not o.program and self.chance(0.15) else spec

    def _call(self, verb):
        spec = self.pick(d.http, d.http, d.command)(verb) | self._maybe(0.15, expect=d.GOOD)
        if self.chance(0.1):
            return spec | {"poll": {"until": d.GOOD, "every": "5s", "timeout": "12s"}}
        spec |= self._maybe(0.25, idempotent=self.chance(0.3))
        if self.chance(0.08):
            # Long enough to park the run. A command's own `retry` would imply idempotence.
            spec |= {"retry": {"attempts": 3, "backoff": "10m"}, "idempotent": self.chance(0.7)}
        return spec
