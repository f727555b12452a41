"""The five-step saga on this checkout and on the last release, in turns."""

from tests.benchmarks import servers
from tests.benchmarks.workloads import TOKEN, show
from tests.support.cli import SAGACTL

COMMANDS = SAGACTL, servers.PEERS / "release/bin/sagactl"


def release(bench, nginx):
    def compare(work, arguments, journals, times, rows=0):
        def through(command, journal):
            return lambda: bench.timed(
                [command, "run", *arguments, "--journal", journal()], env=TOKEN
            )

        ours, theirs = bench.medians_ms(*map(through, COMMANDS, journals), times=times)
        figures = [
            f"{1000 * rows / ms:.0f} a second" if rows else f"{ms:.0f} ms" for ms in (ours, theirs)
        ]
        show(work, f"{figures[0]}; the release {figures[1]} ({theirs / ours:.2f}x)")

    def batch(work, rows, concurrency, times, journal=lambda: bench.fresh(".db")):
        saga = bench.five_guarded_steps(nginx.url)
        arguments = saga, "--batch", bench.rows(rows), "--concurrency", concurrency
        compare(work, arguments, [journal] * 2, times, bench.sized(rows))

    for kind, api in (("shell", None), ("http", nginx.url)):
        ours, theirs = bench.fresh(".db"), bench.fresh(".db")
        compare(f"One run, {kind}", [bench.five_steps(api)], [lambda: ours, lambda: theirs], 31)
    # In more turns, as the time that a sync takes drifts.
    batch("Batch, 1 at a time", 2000, 1, 11)
    batch("Batch, 64 at a time", 10_000, 64, 3)
    with servers.postgres() as server:
        batch("Batch on PostgreSQL, 64 at a time", 10_000, 64, 3, server.new_database)
