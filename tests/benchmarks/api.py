"""The CPU time of a saga through the Python API, against one in a batch."""

import sys
from statistics import median

from tests.benchmarks.workloads import show

AT_ONCE = 16
PROGRAMS = {
    "A client": f"""
import asyncio, sys, sagactl
_, saga, journal, count = sys.argv
async def main():
    numbers = iter(range(int(count)))
    async def take():
        for n in numbers:
            assert (await engine.start(saga, {{"traveller": f"t{{n}}"}})).status == "completed"
    async with sagactl.open_engine(journal) as engine:
        await asyncio.gather(*(take() for _ in range({AT_ONCE})))
asyncio.run(main())
""",
    "`sagactl.run` in threads": f"""
import sys, sagactl
from concurrent.futures import ThreadPoolExecutor
_, saga, journal, count = sys.argv
def start(n):
    return sagactl.run(saga, {{"traveller": f"t{{n}}"}}, journal=journal).status
with ThreadPoolExecutor({AT_ONCE}) as threads:
    assert set(threads.map(start, range(int(count)))) == {{"completed"}}
""",
}


def api(bench, nginx):
    saga, count = bench.five_steps(nginx.url), bench.sized(3000)
    batch = "run", saga, "--batch", bench.rows(3000), "--concurrency", AT_ONCE

    def through(program):
        return lambda: bench.timed(
            [sys.executable, "-Pc", program, saga, bench.fresh(".db"), count]
        )

    timings = bench.in_turns(
        lambda: bench.sagactl(*batch), *map(through, PROGRAMS.values()), times=3
    )
    usual, *others = (1000 * median(t.cpu_s for t in each) / count for each in timings)
    show("A batch", f"{usual:.2f} ms of CPU time for each saga")
    for name, cost in zip(PROGRAMS, others, strict=True):
        show(name, f"{cost:.2f} ms; {cost / usual:.2f} times a batch's")
