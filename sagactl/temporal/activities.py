"""Makes attempts for workflows. Secrets are read here, and sealed before anything goes back."""

import asyncio
import json
from collections import OrderedDict
from functools import partial

from temporalio import activity
from temporalio.exceptions import ApplicationError

from sagactl.actions.dispatch import Actions
from sagactl.core import action_rules
from sagactl.core.calls import Call, Outcome
from sagactl.core.ledger import Ledger
from sagactl.core.vault import Vault
from sagactl.errors import UsageError
from sagactl.runtime.observer import Observer
from sagactl.runtime.run import Run, check_machine, replay
from sagactl.runtime.secrets import read_secrets
from sagactl.spec.definition import Definition
from sagactl.temporal import wire

_MOST_RUNS_KEPT = 256
_HEARTBEAT_EVERY_S = 1.0
# Until then a command's files may be needed again, if its outcome never reached Temporal.
_KEEP_TRACES_S = 60.0


class Activities:
    def __init__(self, actions: Actions, observer: Observer) -> None:
        self._actions, self._observer = actions, observer
        self._runs: OrderedDict[str | None, Run] = OrderedDict()
        self._ended: dict[tuple[str, int], Call] = {}

    @activity.defn(name=wire.READ_EARLIER)
    async def read_earlier(self, execution: str, after: int) -> str:
        return (await _page(execution, after))._replace(start=None).encode()

    @activity.defn(name=wire.ATTEMPT)
    async def attempt(self, text: str) -> str:
        order = wire.Order(**json.loads(text))
        beating = asyncio.create_task(_beat())
        try:
            run, call = await self._prepare(order)
            assert run.vault is not None
            shows_output = self._observer.wants_output and not call.action.sensitive
            on_output = partial(self._observer.printed, run, call) if shows_output else None
            outcome = await self._actions.attempt(call, run.vault, on_output)
        finally:
            beating.cancel()
        self._observer.note(
            f"{run.record.id} {call.step}: {call.role} {run.mask(outcome.error) or 'ok'}"
        )
        self._ended[key := (run.record.id, call.seq)] = call
        asyncio.get_running_loop().call_later(_KEEP_TRACES_S, self._forget, key)
        return _encoded(outcome, run.vault, order.most_bytes)

    def _forget(self, key: tuple[str, int]) -> None:
        if call := self._ended.pop(key, None):
            self._actions.forget(call)

    def close(self) -> None:
        for key in list(self._ended):
            self._forget(key)

    async def _prepare(self, order: wire.Order) -> tuple[Run, Call]:
        try:
            run = await self._up_to_date()
            step = run.state.steps[order.step]
            assert run.vault is not None and step.track is not None
            if step.track.open_attempt is None or step.track.open_attempt.seq != order.seq:
                raise UsageError("the workflow has given this attempt up")
            ledger = Ledger(run.state, run.vault.secrets, None)
            action_rules.adopt(ledger, step)
            return run, ledger.calls[0]._replace(adopted=order.adopted, timeout_s=order.timeout_s)
        except Exception as error:
            self._runs.pop(activity.info().workflow_run_id, None)
            self._observer.note(f"left {activity.info().workflow_id} alone: {error}")
            raise ApplicationError(str(error), type=wire.UNFIT) from None

    async def _up_to_date(self) -> Run:
        """The run, rebuilt here with its secrets from the workflow's own events."""
        execution = activity.info().workflow_run_id
        while True:
            known = self._runs.get(execution)
            page = await _page(execution, known.state.seq if known else 0)
            # Another attempt of the same run may have got further meanwhile.
            run = self._runs.pop(execution, None) or known or _begin(page)
            self._runs[execution] = run
            if len(self._runs) > _MOST_RUNS_KEPT:
                self._runs.popitem(last=False)
            assert run.vault is not None
            if known and read_secrets(run.definition.secrets) != run.vault.secrets:
                del self._runs[execution]  # One has been rotated.
                continue
            new = [event for event in page.events if event.seq > run.state.seq]
            run.state.replay(map(run.vault.unseal_event, new))
            if not page.has_more:
                return run


def _begin(page: wire.Page) -> Run:
    start = wire.Start.decode(page.start or "")
    definition = Definition.from_json(start.definition)
    check_machine(definition)
    return replay(start.record, definition, [], Vault(read_secrets(definition.secrets)))


async def _page(execution: str | None, after: int) -> wire.Page:
    handle = activity.client().get_workflow_handle(
        activity.info().workflow_id or "", run_id=execution
    )
    return wire.Page.decode(await handle.query("page", after))


async def _beat() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(_HEARTBEAT_EVERY_S)


def _encoded(outcome: Outcome, vault: Vault, most_bytes: int) -> str:
    """Only secrets are sealed: the workflow judges sensitive results, and so needs their echoes."""
    secrets = Vault(vault.secrets)
    sealed = outcome._replace(
        result=secrets.seal(outcome.result), error=secrets.seal(outcome.error)
    )
    if outcome.result is None or len(wire.encode_fields(sealed)) <= most_bytes:
        return wire.encode_fields(sealed)
    result = dict(sealed.result or {})
    why = f"it is over the limit of {most_bytes // 2**10} KiB for a result on Temporal"
    for name in ("text", "stdout", "stderr"):
        if len(result.get(name, "")) > most_bytes // 32:
            result[name] = secrets.head(outcome.result[name], most_bytes // 32)
            result["incomplete"] = result.get("incomplete", {}) | {name: why}
    return wire.encode_fields(sealed._replace(result=result))
