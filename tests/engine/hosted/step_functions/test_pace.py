"""Listing many runs, under the token buckets that AWS publishes and on a clock that skips waits."""

import asyncio
import json
from collections import Counter
from datetime import UTC, datetime
from functools import partial

import pytest
from msgspec.structs import replace

from sagactl.core.identity import spell_id
from sagactl.engine.hosted.step_functions import wire
from sagactl.engine.observer import Observer
from sagactl.engine.protocol import NO_FILTERS, Settings
from sagactl.engine.run import ReadySaga
from sagactl.spec.loader import load_saga

pytestmark = pytest.mark.slow

PUBLISHED = {
    "describe_execution": (250, 10),
    "get_execution_history": (400, 20),
    "list_executions": (100, 2),
}
NOW = datetime.now(UTC)


class SkippingLoop(asyncio.SelectorEventLoop):
    now = 1000.0

    def __init__(self):
        super().__init__()
        self._selector.select = self._skip

    def _skip(self, seconds):
        self.now += seconds
        return []

    def time(self):
        return self.now


class Account:
    """As a client of boto3's. Each of its runs was stopped before its first task."""

    def __init__(self, definition, count):
        self.loop, self.calls = SkippingLoop(), Counter()
        self.ids = [spell_id(number) for number in range(1, count + 1)]
        self._record, self._saga = ReadySaga(definition).record({}), wire.pack(definition.to_json())
        # When each bucket was empty, or will be.
        self.empty_at = dict.fromkeys(PUBLISHED, 0.0)

    def __getattr__(self, action):
        return partial(self._call, action)

    def _call(self, action, **arguments):
        from botocore.exceptions import ClientError

        if action == "get_caller_identity":
            return {"Arn": "arn:aws:iam::0:root", "Account": "0"}
        size, per_s = PUBLISHED[action]
        then = max(self.empty_at[action], self.loop.now - size / per_s) + 1 / per_s
        if then > self.loop.now:
            self.calls["throttled"] += 1
            raise ClientError({"Error": {"Code": "ThrottlingException"}}, action)
        self.empty_at[action] = then
        self.calls[action] += 1
        if action == "list_executions":
            return {"executions": [{"name": name, "startDate": NOW} for name in self.ids]}
        if action == "get_execution_history":
            return {"events": [{"id": 1, "type": "ExecutionAborted", "timestamp": NOW}]}
        if (name := arguments["executionArn"].rpartition(":")[2]) not in self.ids:
            raise ClientError({"Error": {"Code": "ExecutionDoesNotExist"}}, action)
        given = wire.start(replace(self._record, id=name))
        return {"input": json.dumps({"at": 0, "machine": "m", "given": given, "saga": self._saga})}


@pytest.fixture
def account(tmp_path, monkeypatch):
    from sagactl.engine.hosted.step_functions import service

    async def at_once(call):
        return call()

    (tmp_path / "saga.yaml").write_text("{name: a, steps: [{id: a, exec: ['true']}]}")
    account = Account(load_saga(str(tmp_path / "saga.yaml"))[0], 600)
    account.region_name = "eu-north-1"
    monkeypatch.setattr(service.Service, "_client", lambda *_: account)
    monkeypatch.setattr(service.Service, "_session", account)
    monkeypatch.setattr(service, "_in_thread", at_once)
    yield account
    account.loop.close()


def listed(account, limit=0):
    from sagactl.engine.hosted.step_functions.engine import StepFunctionsEngine

    engine = StepFunctionsEngine(Settings(Observer(), "", 0))
    source = account.loop.run_until_complete(engine.read(limit=limit))
    return [record.id for record, _ in source.search(NO_FILTERS, 0)]


def test_a_long_list_is_never_throttled(account):
    assert listed(account) == account.ids
    assert (account.calls["throttled"], account.calls["describe_execution"]) == (0, 600)
    assert account.loop.now - SkippingLoop.now == pytest.approx(50, abs=1)


def test_it_waits_for_buckets_that_others_have_emptied(account):
    account.empty_at = dict.fromkeys(PUBLISHED, account.loop.now + 20)
    assert listed(account) == account.ids
    assert 0 < account.calls["throttled"] < 100


def test_it_gives_up_after_a_minute(account):
    from sagactl.engine.hosted.step_functions.service import ServiceError

    account.empty_at["list_executions"] = account.loop.now + 3600
    with pytest.raises(ServiceError, match="ThrottlingException"):
        listed(account, 1)
    assert 60 < account.loop.now - SkippingLoop.now < 70
