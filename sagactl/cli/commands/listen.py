"""`sagactl listen`."""

from typing import Annotated

import typer

from sagactl.cli.batches import BatchReporter, tune_gc_for_many_runs
from sagactl.cli.options import Concurrency, Drain, seconds
from sagactl.cli.session import Session, with_session
from sagactl.engine.protocol import USUAL_CONCURRENCY
from sagactl.engine.run import ReadySaga, require_broker
from sagactl.errors import UsageError, needing_extra
from sagactl.spec.loader import load_saga


@with_session(without={"accept_env", "as_json", "temporal", "step_functions"}, max_wait="1m")
def listen(
    session: Session,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Sagas with a trigger.")],
    concurrency: Concurrency = None,
    drain: Drain = "20s",
) -> None:
    """It is also a worker for its journal.

    \b
    Example:
      sagactl listen sagas/choreography/*.yaml --broker nats://localhost:4222
    """
    session.has_many_runs = True
    definitions = [load_saga(file)[0] for file in files]
    names = [definition.name for definition in definitions]
    for file, definition in zip(files, definitions, strict=True):
        if not definition.trigger.keys() & {"start", "compensate"}:
            raise UsageError(f"{file} has nothing to listen for: give it a trigger")
        if names.count(definition.name) > 1:
            raise UsageError(f"{file}: another of the files is also named '{definition.name}'")
    broker = require_broker(session.broker)
    with needing_extra("nats"):
        from sagactl.choreography.listener import Listener
    sagas = [ReadySaga(definition, broker=broker) for definition in definitions]
    at_once, drain_s = concurrency or USUAL_CONCURRENCY, seconds("--drain", drain)
    engine, reporter = session.local_engine, BatchReporter(session, is_sweep=True)
    tune_gc_for_many_runs()
    session.perform(
        lambda _: engine.serve(
            at_once, drain_s, reporter, lambda *both: Listener(broker, *both).listen(sagas)
        )
    )
