"""Times the installed command against its peers. Name benchmarks to run only those."""

import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from tests.benchmarks import servers
from tests.benchmarks.workloads import Bench, http_step, medians_ms


def show(work, figures):
    print(f"| {work} | {figures} |", flush=True)


def batches(bench, nginx):
    saga = bench.five_steps(nginx.url)
    for concurrency, rows in ((64, 10_000), (1, 4000)):
        ours = bench.batch(saga, rows, concurrency)
        database = f"sqlite:///{bench.fresh('.db')}"
        dbos = servers.peer("dbos_saga.py", database, "http", nginx.url, 400, concurrency)
        (folder := bench.fresh("")).mkdir()
        with servers.restate(folder) as ingress:
            servers.peer("restate_saga.py", ingress, nginx.url, 200, concurrency)  # To warm it up.
            restate = servers.peer("restate_saga.py", ingress, nginx.url, rows // 4, concurrency)
        peers = (
            f"Restate {restate:.0f} ({ours / restate:.1f}x), DBOS {dbos:.0f} ({ours / dbos:.1f}x)"
        )
        show(f"Batch, {concurrency} at a time", f"{ours:.0f} a second; {peers}")


def postgres(bench, nginx):
    from tests.support.services import Postgres

    # Here and not in the system's temporary folder, so that its syncs cost what SQLite's do.
    server = Postgres(beside=servers.HERE)
    try:
        ours = bench.batch(bench.five_steps(nginx.url), 10_000, 64, journal=server.new_database())
        dbos = {
            n: servers.peer("dbos_saga.py", server.new_database(), "http", nginx.url, 1000, n)
            for n in (8, 64)
        }
    finally:
        server.stop()
    peers = ", ".join(f"{rate:.0f} at {n}" for n, rate in dbos.items())
    figures = f"{ours:.0f} a second; DBOS {peers} ({ours / max(dbos.values()):.1f}x its best)"
    show("Batch on PostgreSQL, 64 at a time", figures)


def one_run(bench, nginx):
    def dbos(database):
        program = [servers.PEER_PYTHON, servers.HERE / "peers/dbos_saga.py"]
        return bench.timed([*program, f"sqlite:///{database}", kind, nginx.url, 1, 1])

    for kind, api in (("shell", None), ("http", nginx.url)):
        saga, journal, database = bench.five_steps(api), bench.fresh(".db"), bench.fresh(".db")
        again, edited, first, theirs, their_first = medians_ms(
            lambda: bench.sagactl("run", saga, journal=journal),
            lambda: bench.sagactl("run", bench.five_steps(api), journal=journal),
            lambda: bench.sagactl("run", saga),
            lambda: dbos(database),
            lambda: dbos(bench.fresh(".db")),
        )
        for case, ours, peer in (
            ("again", again, theirs),
            ("of a new file", edited, theirs),
            ("on a new database", first, their_first),
        ):
            show(f"One run {case}, {kind}", f"{ours:.0f} ms; DBOS {peer:.0f} ({ours / peer:.2f})")


def long_sagas(bench, nginx):
    def costs_us(number, as_loop):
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
    large = bench.sagactl("run", saga, "--batch", bench.rows(100_000), "--concurrency", 64)
    rate = 100_000 / large.seconds
    show("100,000 rows", f"{large.peak_mb:.0f} MB, {rate:.0f} a second ({rate / small:.0%})")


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


BENCHMARKS = [batches, postgres, one_run, long_sagas, large_batch, large_journal]
BENCHMARKS += [other_work, outage, choreography]

# Beside the checkout, because the system's temporary folder is often memory, where syncs are free.
with (
    tempfile.TemporaryDirectory(prefix=".scratch-", dir=servers.HERE) as scratch,
    servers.nginx(Path(scratch)) as running,
):
    for benchmark in BENCHMARKS:
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            benchmark(Bench(Path(tempfile.mkdtemp(dir=scratch))), running)
