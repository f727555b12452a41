"""Times the inspector on a journal of a million runs, against a small one and an empty one."""

import statistics
import subprocess
import time
from contextlib import contextmanager

import httpx
from msgspec.structs import asdict

from sagactl.core.identity import Identity
from sagactl.journal.reader import Reader
from sagactl.journal.writer import Writer
from tests.benchmarks.journal_copies import BATCH, copy_runs, real_runs
from tests.support.cli import SAGACTL

# The words in braces stand for one run from the middle of each journal.
AGAINST_SMALL = [
    "history --status stuck",
    "history --status interrupted",
    "history --status completed",
    "history --saga deploy",
    "history --since 24h",
    "history --input plan=basic",
    "history --input customer={customer}",
    "history --input plan=basic --input customer={customer}",
    "history --status compensated --saga deploy",
    "history --status compensated --saga backup",
    "history --status compensated --input customer={customer}",
    "history --status stuck --saga order --since 30d --input plan=legacy",
    "history --find {idempotency_key}",
    "history --find {key}",
    "history --find {trace_id}",
    "history --find {customer}",
    "history --find declined",
    "history --find nowhere",
    "history {id}",
    "stats",
    "stats --check",
]
ALONE = [
    "stats --since all",
    "stats --prometheus",
]
PAGES = [
    "/",
    "/?range=24h",
    "/?range=90d",
    "/?range=all",
    "/?saga=deploy",
    "/?find={customer}",
    "/?find=plan=basic",
    "/?find={id:.5}",
    "/?find=Idempotency-Key: {idempotency_key}",
    "/?find=declined",
    "/?find=in no error at all",
    "/?before={number}",
    "/?after=0",
    "/?status=compensated&saga=order&before={number}",
    "/?status=asking,stuck,paused,interrupted,overdue",
    "/?from={day}&to={day}",
    "/?saga=order&step=charge=failed&from={day}",
    "/?saga=deploy&step=charge=failed",
    f"/batches/{BATCH}",
    f"/batches/{BATCH}?status=all&before={{number}}",
    "/runs/{id}",
]


def compare(bench, nginx, show):
    real, counts = real_runs(bench), (1000, max(1000, bench.sized(1_000_000)))
    journals = [copy_runs(real, bench.fresh(".db"), count) for count in counts]
    look_up(bench, nginx, show, *journals)


def look_up(bench, nginx, show, small, large):
    samples = {journal: _sample(journal) for journal in (small, large)}
    Writer(str(empty := bench.fresh(".db"))).close()

    def command(text, journal):
        arguments = text.format(**samples[journal]).split()
        code = 4 if "--check" in arguments else 0
        return bench.sagactl(*arguments, journal=journal, code=code).seconds

    def against(work, other, name, measure):
        ours, theirs = _medians_ms(measure, [large, other])
        show(
            f"A million runs: {work}",
            f"{ours:.0f} ms; {name} {theirs:.0f} ms ({ours / theirs:.2f})",
        )

    for text in AGAINST_SMALL:
        against(f"`{text}`", small, "a thousand", lambda journal: command(text, journal))
    for text in ALONE:
        [ours] = _medians_ms(lambda journal: command(text, journal), [large], times=3)
        show(f"A million runs: `{text}`", f"{ours:.0f} ms")
    with _dashboard(small) as of_small, _dashboard(large) as of_large:
        get = {small: of_small, large: of_large}
        for page in PAGES:
            against(
                f"page `{page}`", small, "a thousand", lambda j: get[j](page.format(**samples[j]))
            )
    for arguments in (["history"], ["run", bench.five_steps(nginx.url)]):
        against(
            f"`{arguments[0]}`",
            empty,
            "empty",
            lambda j: bench.sagactl(*arguments, journal=j).seconds,
        )


def _sample(journal):
    with Reader.open(str(journal)) as reader:
        middle = reader.find("last").number // 2
        [run] = reader.runs("saga = 'order' AND number > ? ORDER BY number LIMIT 1", [middle])
    key = Identity(run.id, run.trace_id).key("reserve", "forward")
    day = time.strftime("%Y-%m-%d", time.gmtime(run.created_at))
    return asdict(run) | {"customer": f"c{run.number}", "idempotency_key": key, "day": day}


def _medians_ms(measure, journals, times=7):
    """In turns, so that a change in the machine's load bears on each alike. The first warms up."""
    rounds = [[measure(journal) for journal in journals] for _ in range(times + 1)]
    return [1000 * statistics.median(seconds) for seconds in zip(*rounds[1:], strict=True)]


@contextmanager
def _dashboard(journal):
    """Gives a function that fetches a page, and returns the seconds that it took."""

    def get(path):
        started = time.perf_counter()
        client.get(path).raise_for_status()
        return time.perf_counter() - started

    command = [SAGACTL, "dashboard", "--port", "0", "--journal", journal]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            url, _, token = process.stdout.readline().decode().strip().partition("#token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
                yield get
        finally:
            process.terminate()
