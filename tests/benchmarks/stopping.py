"""How long SIGTERM takes to stop a run with many commands under way.

python -m tests.benchmarks.stopping [COUNT ...]
"""

import json
import signal
import sys
import tempfile
import time

from tests.support.cli import Cli, wait_until


def seconds_to_stop(count):
    step = {
        "id": "nap",
        "foreach": [*range(count)],
        "concurrency": count,
        "shell": "echo >> started; exec sleep 600",
    }
    with tempfile.TemporaryDirectory() as folder:
        cli = Cli(folder)
        process = cli.start("run", cli.write(json.dumps({"steps": [step]})), "--quiet")
        try:
            wait_until(lambda: len(cli.lines("started")) == count, timeout=120)
            time.sleep(0.5)
        finally:
            began = time.monotonic()
            process.terminate()
            cli.finish(process, code=128 + signal.SIGTERM, timeout=300)
        return time.monotonic() - began


def main():
    first = None
    for count in [*map(int, sys.argv[1:])] or [250, 2000]:
        took_s = seconds_to_stop(count)
        each_ms = 1000 * took_s / count
        first = first or each_ms
        print(f"{count}: {took_s:.2f} s, {each_ms:.2f} ms each, {each_ms / first:.2f} of the first")


if __name__ == "__main__":
    main()
