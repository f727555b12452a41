"""Changes that put themselves back, small and large, through the command and the API."""

import json
import sys

from tests.benchmarks.workloads import show
from tests.support.cli import SAGACTL

PROGRAM = """
import sys, sagactl
assert sagactl.run(sys.argv[1], journal=sys.argv[2]).status == "completed"
"""
LINES = "{% for n in range(COUNT) %}s{{ n }} {{ inputs.traveller }}:{{ n % 9 }}\n{% endfor %}"


def changes(bench, nginx):
    def template(lines, files=1):
        source, stem = bench.fresh(".j2"), bench.fresh("")
        source.write_text(LINES.replace("COUNT", str(bench.sized(lines))))
        for number in range(files):
            stem.with_suffix(f".{number}").write_text("old\n")
        file = {"path": f"{stem}.${{{{ item }}}}", "template": source.name}
        return {"foreach": f"range({files})", "file": file}

    def restore(rows, things=1):
        name = bench.fresh("").name
        listed = [{"id": n, "name": f"row number {n}"} for n in range(bench.sized(rows))]
        for number in range(things):
            thing = nginx.files / f"{bench.folder.name}-{name}-{number}"
            thing.write_text(json.dumps({"seats": 1, "rows": listed}))
        url = f"{nginx.url}/files/{bench.folder.name}-{name}-${{{{ item }}}}"
        http = {"method": "PUT", "url": url, "json": {"seats": 2}}
        return {"foreach": f"range({things})", "http": http, "compensate": "restore"}

    def snapshot(lines):
        file = bench.fresh(".txt")
        file.write_text("".join(f"key{n} = value number {n}\n" for n in range(bench.sized(lines))))
        undo = {"shell": f"cat > {file}", "stdin": "${{ steps.change.before.stdout }}"}
        read = {"shell": f"cat {file}"}
        return {"shell": f"echo more >> {file}", "snapshot": read, "compensate": undo}

    cases = {
        "A template of 5 lines": template(5),
        "A template of 20,000 lines": template(20_000),
        "300 templates": template(5, bench.sized(300)),
        "`restore` of a small record": restore(3),
        "`restore` of 20,000 rows": restore(20_000),
        "300 of `restore`": restore(3, bench.sized(300)),
        "A command's snapshot of 5 lines": snapshot(5),
        "A command's snapshot of 36,000 lines": snapshot(36_000),
    }
    for work, step in cases.items():
        saga, journal = bench.saga([{"id": "change", **step}]), bench.fresh(".db")

        def command(*arguments):
            return lambda: bench.sagactl(*arguments, journal=journal)

        undo = command("compensate", "last", "--yes")
        plan, run, _, api, undone = bench.medians_ms(
            lambda: bench.timed([SAGACTL, "plan", saga, "--diff"]),
            command("run", saga),
            undo,
            lambda: bench.timed([sys.executable, "-Pc", PROGRAM, saga, journal]),
            undo,
            times=3,
        )
        show(work, f"plan --diff {plan:.0f} ms; run {run:.0f}; API {api:.0f}; undo {undone:.0f}")
