"""What the five-step saga lacks: many secrets, large replies, commands and a file too long."""

import json
import random
import uuid
from statistics import median

from tests.benchmarks.workloads import show

STATES = "running stopped pending draining".split()


def serve_replies(nginx, kb, number):
    """So many lists of servers, no two alike. Returns their URL, less the number at its end."""
    chance = random.Random(kb)

    def server():
        return {
            "id": str(uuid.UUID(int=chance.getrandbits(128))),
            "name": f"web-{chance.randrange(10_000)}.example.com",
            "state": chance.choice(STATES),
            "address": "10." + ".".join(str(chance.randrange(256)) for _ in range(3)),
            "created_at": f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}T10:00:00Z",
            "tags": {"team": chance.choice(["shop", "search"]), "cores": chance.randint(1, 64)},
        }

    servers = kb * 1000 // len(json.dumps(server()))
    for n in range(number):
        reply = {"number": n, "servers": [server() for _ in range(servers)]}
        (nginx.files / f"{kb}-{n}").write_text(json.dumps(reply))
    return f"{nginx.url}/files/{kb}-"


def reading_loop(url, items, replies):
    http = {"method": "GET", "url": url + "${{ item % " + str(replies) + " }}"}
    return {"id": "read", "foreach": f"range({items})", "http": http}


def masking(bench, nginx):
    secrets = {f"SECRET_{n}": uuid.UUID(int=7**40 * (n + 1)).hex for n in range(5)}
    for kb, items in ((50, 3000), (1000, 200)):
        steps = [reading_loop(serve_replies(nginx, kb, 20), bench.sized(items), 20)]
        plain, guarded = bench.saga(steps), bench.saga(steps, secrets=list(secrets))
        without, with_five = bench.in_turns(
            lambda: bench.sagactl("run", plain),
            lambda: bench.sagactl("run", guarded, env=secrets),
            times=3,
        )
        ratio = median(b.cpu_s / a.cpu_s for a, b in zip(without, with_five, strict=True))
        show(f"Five secrets, replies of {kb} KB", f"{ratio:.2f} times the CPU time of none")


def commands(bench, nginx):
    rows = bench.sized(1000)
    (numbers := bench.fresh(".txt")).write_text("".join(f"{n}\n" for n in range(5 * rows)))
    for script in ("true", "date +%s | wc -c"):
        steps = [{"id": f"s{n}", "shell": script, "compensate": "none"} for n in range(5)]
        batch = "run", bench.saga(steps), "--batch", bench.rows(1000), "--concurrency", 64
        xargs = ["xargs", "-a", numbers, "-n1", "-P64", "bash", "-euo", "pipefail", "-c", script]
        ours, theirs = bench.medians_ms(
            lambda: bench.sagactl(*batch), lambda: bench.timed(xargs), times=3
        )
        figures = f"{1000 * rows / ours:.0f} sagas a second; {theirs / ours:.2f} of xargs"
        show(f"Shell steps, `{script}`", figures)


def memory(bench, nginx):
    url, journal = serve_replies(nginx, 500, 20), bench.fresh(".db")
    loop = reading_loop(url, bench.sized(600), 20)
    export = bench.fresh(".jsonl")
    poll = {"until": "result.json.number < 0", "every": "1ms", "timeout": "10s"}
    polling = {"id": "wait", "http": {"method": "GET", "url": url + "0"}, "poll": poll}

    def on_loop(*arguments, code=0):
        return bench.with_peak_mb(*arguments, journal=journal, code=code)

    timings = {
        "run": on_loop("run", bench.saga([loop, {"id": "gate", "approval": {}}]), code=5),
        "resume": on_loop("resume", "last", code=5),
        "history": on_loop("history", "last"),
        "history --json": on_loop("history", "last", "--json"),
        "logs": on_loop("logs", "last"),
        "export": on_loop("export", "last", "--output", export),
        "import": bench.with_peak_mb("import", export),
        "a long poll": bench.with_peak_mb("run", bench.saga([polling]), code=3),
    }
    for name, (seconds, mb) in timings.items():
        show(f"600 replies of 500 KB, {name}", f"{mb:.0f} MB, {seconds:.1f} s")


def journal_size(bench, nginx):
    number, journal = bench.sized(6000), bench.fresh(".db")
    loop = reading_loop(serve_replies(nginx, 19, number), number, number)
    bench.sagactl("run", bench.saga([loop]), journal=journal)
    size = sum(file.stat().st_size for file in journal.parent.glob(journal.name + "*"))
    show("The journal after 6,000 replies of 19 KB", f"{size / 1e6:.0f} MB")


def refusal(bench, nginx):
    saga = bench.five_steps(nginx.url)
    forms = {".csv": ("traveller\n", "t{}\n"), ".jsonl": ("", '{{"traveller": "t{}"}}\n')}
    for suffix, (header, row) in forms.items():
        (file := bench.fresh(suffix)).write_text(
            header + "".join(map(row.format, range(10**6 + 1)))
        )
        seconds = bench.sagactl("run", saga, "--batch", file, code=2).seconds
        show(f"Refusing 1,000,001 rows, {suffix}", f"{seconds:.2f} s")
