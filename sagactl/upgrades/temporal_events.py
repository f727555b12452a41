"""Gets the events of a history that holds none, by replaying it here as a worker would."""

from collections.abc import Sequence

from temporalio import workflow
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHistory
from temporalio.runtime import Runtime
from temporalio.worker import Replayer

from sagactl.engine.hosted.temporal import wire
from sagactl.engine.hosted.temporal.workflow import Saga
from sagactl.errors import JournalError

_made: dict[str, Saga] = {}


@workflow.defn(name=wire.WORKFLOW, sandboxed=False)
class _Watched(Saga):
    @workflow.init
    def __init__(self, start: str) -> None:
        super().__init__(start)
        _made[workflow.info().workflow_id] = self

    @workflow.run
    async def run(self, start: str) -> str:
        return await super().run(start)


async def replayed(
    workflow_id: str, entries: Sequence[HistoryEvent], runtime: Runtime | None = None
) -> Saga | None:
    """The workflow as the last worker left it. None if no worker has seen it."""
    # What no worker has acted on is left out, or this replay would be the first to decide on it.
    end = max((n for n, entry in enumerate(entries, 1) if _is_a_workers_doing(entry)), default=0)
    if not end:
        return None
    name = f"{workflow_id} {id(entries)}"
    # In debug mode a slow decision is not taken for a deadlock.
    replayer = Replayer(workflows=[_Watched], runtime=runtime, debug_mode=True)
    history = WorkflowHistory(name, entries[:end])
    result = await replayer.replay_workflow(history, raise_on_replay_failure=False)
    saga = _made.pop(name, None)
    if result.replay_failure is not None:
        raise JournalError(f"the history of {workflow_id} is unreadable: {result.replay_failure}")
    return saga


def _is_a_workers_doing(entry: HistoryEvent) -> bool:
    kind = entry.WhichOneof("attributes")
    about = getattr(entry, kind) if kind else None
    is_command = getattr(about, "workflow_task_completed_event_id", 0)
    return bool(is_command) or kind == "workflow_task_completed_event_attributes"
