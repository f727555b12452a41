"""Times the installed command against its peers. Name benchmarks to run only those."""

import argparse
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from tests.benchmarks import servers
from tests.benchmarks.against_peers import batch_serial, batch_wide, one_run, postgres
from tests.benchmarks.api import api
from tests.benchmarks.changes import changes
from tests.benchmarks.fleet import fleet
from tests.benchmarks.real_work import commands, journal_size, masking, memory, refusal
from tests.benchmarks.release import release
from tests.benchmarks.templates import CONTENDERS, large_source, templates
from tests.benchmarks.workloads import Bench, http_step, show


def long_sagas(bench, nginx):
    def costs_us(number, as_loop):
        number = bench.sized(number)
        steps = [http_step(f"step{n}") for n in range(1 if as_loop else number)]
        steps[0] |= {"foreach": f"range({number})"} if as_loop else {}
        saga = bench.saga([*steps, {"id": "gate", "approval": {}}], nginx.url)
        journal = bench.fresh(".db")
        timings = {
            "validate": bench.sagactl("validate", saga),
            "run": bench.sagactl("run", saga, journal=journal, code=5),
            "resume": bench.sagactl("resume", "last", journal=journal, code=5),
            "unwind": bench.sagactl("compensate", "last", journal=journal),
        }
        return {name: timing.seconds / number * 1e6 for name, timing in timings.items()}

    for work, as_loop in (("steps", False), ("items", True)):
        # In turns, as the time that a sync takes drifts.
        pairs = [(costs_us(1000, as_loop), costs_us(10_000, as_loop)) for _ in range(5)]
        for name in pairs[0][0]:
            cost = median(large[name] for _, large in pairs)
            ratios = [large[name] / small[name] for small, large in pairs]
            spread = f"{median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}"
            show(f"10,000 {work}, {name}", f"{cost:.0f} µs each; to 1,000: {spread}")


def large_batch(bench, nginx):
    saga = bench.five_steps(nginx.url)
    small = bench.batch(saga, 10_000, 64)
    seconds, mb = bench.with_peak_mb(
        "run", saga, "--batch", bench.rows(100_000), "--concurrency", 64
    )
    rate = bench.sized(100_000) / seconds
    show("100,000 rows", f"{mb:.0f} MB, {rate:.0f} a second ({rate / small:.0%})")


def large_journal(bench, nginx):
    from tests.benchmarks.large_journal import compare

    compare(bench, nginx, show)


def choreography(bench, nginx):
    from tests.benchmarks.choreography import measure

    measure(bench, nginx, show)


def other_work(bench, nginx):
    def rate(saga, rows, **options):
        return f"{bench.batch(saga, rows, 64, **options):.0f} a second"

    show("Shell steps", rate(bench.five_steps(), 600))
    show("All roll back", rate(bench.five_steps(f"{nginx.url}/full"), 5000, code=3))
    show("1 MB responses", rate(bench.five_steps(f"{nginx.url}/large"), 200))
    show("TLS", rate(bench.five_steps(nginx.tls_url, tls={"ca": str(nginx.ca)}), 5000))
    with servers.slow_server() as url:
        show("50 ms of latency (256 at best)", rate(bench.five_steps(url), 2500))


def outage(bench, nginx):
    def measure(apis, rows, code, **limits):
        """The calls that reach the dead origin, and the rate of the sagas that avoid it."""
        nginx.down_log.write_text("")
        retry = {"attempts": 5, "backoff": "10ms"}
        defaults = {"retry": retry, "compensation_retry": retry}
        saga = bench.saga([http_step(f"s{n}") for n in range(5)], defaults=defaults, limits=limits)
        journal, file = bench.fresh(".db"), bench.rows(rows, apis)
        arguments = ["run", saga, "--batch", file, "--concurrency", 64, "--max-wait", "10s"]
        bench.sagactl(*arguments, journal=journal, code=code)
        with closing(sqlite3.connect(journal)) as db:
            sql = "SELECT count(*) / (max(updated_at) - (SELECT min(at) FROM events)) FROM runs"
            (rate,) = db.execute(f"{sql} WHERE status = 'completed'").fetchone()
        return len(nginx.down_log.read_text().splitlines()), rate

    _, usual = measure([nginx.url], 3000, 0)
    calls, rate = measure([nginx.url, nginx.down_url], 6000, 5)
    unguarded, _ = measure([nginx.url, nginx.down_url], 6000, 4, breaker=False)
    figures = f"{calls} calls to it against {unguarded} with no breaker"
    show("One of two origins down", f"{figures}; the other's sagas at {rate / usual:.0%}")


BENCHMARKS = [batch_wide, batch_serial, postgres, one_run, fleet, long_sagas, large_batch]
BENCHMARKS += [masking, commands, memory, journal_size, refusal, templates, large_source]
BENCHMARKS += [large_journal, other_work, outage, choreography, api, changes, release]
by_name = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}

parser = argparse.ArgumentParser(prog="tests/benchmarks/run", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(by_name))
parser.add_argument(
    "--scale", type=float, default=1, help="multiplies sizes and repeats; 0.01 is a quick check"
)
parser.add_argument(
    "--only",
    action="append",
    choices=CONTENDERS,
    help="a contender in `templates`; may be repeated",
)
options = parser.parse_args()
if unknown := [name for name in options.names if name not in by_name]:
    parser.error(f"no benchmark is named {unknown[0]}; choose from {', '.join(by_name)}")

# Beside the checkout, because the system's temporary folder is often memory, where syncs are free.
with (
    tempfile.TemporaryDirectory(prefix=".scratch-", dir=servers.HERE) as scratch,
    servers.nginx(Path(scratch)) as running,
):
    for name in options.names or by_name:
        bench = Bench(Path(tempfile.mkdtemp(dir=scratch)), options.scale, options.only)
        by_name[name](bench, running)
