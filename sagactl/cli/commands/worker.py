"""`sagactl worker`."""

from sagactl.cli.batches import BatchReporter, tune_gc_for_many_runs
from sagactl.cli.options import Concurrency, Drain, seconds
from sagactl.cli.session import Session, with_session
from sagactl.engine.protocol import USUAL_CONCURRENCY


@with_session(without={"accept_env", "as_json"}, max_wait="1m")
def worker(session: Session, concurrency: Concurrency = None, drain: Drain = "20s") -> None:
    """On a signal it starts no more runs, lets those under way end, and exits with 0.

    \b
    Examples:
      sagactl worker --journal postgresql://sagactl@db/ops
      sagactl worker --temporal localhost:7233
      sagactl worker --step-functions
    """
    session.has_many_runs = True
    drain_s, at_once = seconds("--drain", drain), concurrency or USUAL_CONCURRENCY
    reporter = BatchReporter(session, is_sweep=True)
    tune_gc_for_many_runs()
    session.perform(lambda engine: engine.serve(at_once, drain_s, reporter))
