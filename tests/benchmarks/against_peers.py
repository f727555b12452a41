"""The five-step saga on sagactl and on each durable peer."""

import subprocess
from functools import partial

from tests.benchmarks import servers
from tests.benchmarks.workloads import TOKEN, show


def absurd_database(postgres):
    url = postgres.new_database()
    for command in (["init"], ["create-queue", "default"]):
        absurdctl = [servers.PEERS / "venv/bin/absurdctl", *command, "--database", url]
        subprocess.run(absurdctl, check=True, stdout=subprocess.DEVNULL)
    return url


def show_rates(work, ours, rates):
    peers = ", ".join(f"{peer} {rate:.0f} ({ours / rate:.1f}x)" for peer, rate in rates.items())
    show(work, f"{ours:.0f} a second; {peers}")


def compare_batches(bench, api, concurrency, rows):
    def rate(peer, database, sagas):
        return servers.peer(peer, database, "http", api, bench.sized(sagas), concurrency)

    ours, rates = bench.batch(bench.five_guarded_steps(api), rows, concurrency, env=TOKEN), {}
    (folder := bench.fresh("")).mkdir()
    with servers.restate(folder) as ingress:
        restate = partial(servers.peer, "restate", ingress, api)
        restate(bench.sized(200), concurrency)  # To warm it up.
        rates["Restate"] = restate(bench.sized(rows // 4), concurrency)
    rates["DBOS"] = rate("dbos", f"sqlite:///{bench.fresh('.db')}", 400)
    with servers.postgres() as server:
        rates["Absurd"] = rate("absurd", absurd_database(server), 1000)
    rates["Duroxide"] = rate("duroxide", bench.fresh(".db"), 400)
    show_rates(f"Batch, {concurrency} at a time", ours, rates)


def batch_wide(bench, nginx):
    compare_batches(bench, nginx.url, 64, 10_000)


def batch_serial(bench, nginx):
    compare_batches(bench, nginx.url, 1, 4000)


def postgres(bench, nginx):
    def rate(peer, database, concurrency):
        return servers.peer(peer, database, "http", nginx.url, bench.sized(1000), concurrency)

    with servers.postgres() as server:
        saga, journal = bench.five_guarded_steps(nginx.url), server.new_database()
        ours = bench.batch(saga, 10_000, 64, journal=journal, env=TOKEN)
        rates = {f"DBOS at {n}": rate("dbos", server.new_database(), n) for n in (8, 64)}
        rates |= {f"Absurd at {n}": rate("absurd", absurd_database(server), n) for n in (8, 64)}
    show_rates("Batch on PostgreSQL, 64 at a time", ours, rates)


def one_run(bench, nginx):
    def peer(name, database):
        return bench.timed(servers.peer_command(name, database, kind, nginx.url, 1, 1))

    for kind, api in (("shell", None), ("http", nginx.url)):
        saga = bench.five_steps(api)
        journal, dbos_file, duroxide_file = (bench.fresh(".db") for _ in range(3))
        with servers.postgres() as server:
            absurd_url = absurd_database(server)
            again, edited, first, dbos, duroxide, absurd, new_dbos, new_duroxide = bench.medians_ms(
                lambda: bench.sagactl("run", saga, journal=journal),
                lambda: bench.sagactl("run", bench.five_steps(api), journal=journal),
                lambda: bench.sagactl("run", saga),
                lambda: peer("dbos", f"sqlite:///{dbos_file}"),
                lambda: peer("duroxide", duroxide_file),
                lambda: peer("absurd", absurd_url),
                lambda: peer("dbos", f"sqlite:///{bench.fresh('.db')}"),
                lambda: peer("duroxide", bench.fresh(".db")),
            )
        usual = {"DBOS": dbos, "Absurd": absurd, "Duroxide": duroxide}
        for case, ours, times in (
            ("again", again, usual),
            ("of a new file", edited, usual),
            ("on a new database", first, {"DBOS": new_dbos, "Duroxide": new_duroxide}),
        ):
            peers = ", ".join(f"{name} {ms:.0f} ({ours / ms:.2f})" for name, ms in times.items())
            show(f"One run {case}, {kind}", f"{ours:.0f} ms; {peers}")
