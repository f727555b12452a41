"""The worker process: it hosts the workflows, and the activities that make their attempts."""

import asyncio
import logging
from datetime import timedelta
from importlib import import_module

from temporalio.worker import Worker

from sagactl.engine.hosted.attempts import HostedAttempts
from sagactl.engine.hosted.encryption import HAS_KEY, read_keys
from sagactl.engine.hosted.temporal.activities import Activities
from sagactl.engine.hosted.temporal.client import connect, task_queue
from sagactl.engine.hosted.temporal.recording import decide
from sagactl.engine.hosted.temporal.workflow import Lock, Saga
from sagactl.engine.protocol import Settings


async def work(
    address: str, settings: Settings, concurrency: int, drain_s: float, stop: asyncio.Event
) -> None:
    """Works until `stop` is set. A command that outlasts the drain is left for the next worker."""
    has_key = read_keys() is not None
    client = await connect(address)
    # Asked first, as it gives a plain error for a namespace that is missing or forbidden.
    await client.count_workflows("WorkflowId = 'sagactl'")
    # Loaded now, as Temporal takes a workflow that stalls for two seconds to be deadlocked.
    import_module("sagactl.spec.language.evaluation")
    import_module("jsonschema")
    # A worker that cannot make an attempt says why in one line, and needs no traceback as well.
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
    observer = settings.observer
    attempts = HostedAttempts("temporal-attempts", observer, settings.broker)
    activities = Activities(attempts, observer)
    async with Worker(
        client,
        task_queue=task_queue(),
        identity=client.identity + HAS_KEY if has_key else None,
        workflows=[Saga, Lock],
        activities=[activities.attempt, activities.read_earlier, activities.read_targets, decide],
        max_concurrent_activities=concurrency,
        graceful_shutdown_timeout=timedelta(seconds=drain_s),
        # So that another worker takes over soon when this one is lost.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
        # Otherwise the workflow's own worker would get every attempt, even one that it cannot make.
        disable_eager_activity_execution=True,
        # By default most heartbeats are dropped, and one that is two seconds late would time out.
        max_heartbeat_throttle_interval=timedelta(seconds=2),
    ):
        observer.note(f"working on task queue {task_queue()} at {address}")
        await stop.wait()
        observer.note(f"stopping: the attempts under way have {drain_s:g}s to end")
    activities.close()
    await attempts.close()
