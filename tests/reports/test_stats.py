"""The figures of `stats`, against runs whose fate is known."""

import random
import shutil
import sqlite3
import statistics
import subprocess
from collections import Counter
from contextlib import closing

import pytest

from sagactl.journal.search.indexes import bucket_of
from sagactl.journal.writer import Writer
from sagactl.reports.stats import StepStats
from tests.support.cli import wait_until
from tests.support.processes import HELD, held_pid, kill, let_go


def figures(cli, *arguments):
    """The runs by state; and for each step how many ended, and its three rates."""
    stats = cli("stats", "--json", *arguments, code=0).json
    names = "ended", "success_rate", "retry_rate", "compensation_rate"
    return stats["runs"], {s["step"]: tuple(s[name] for name in names) for s in stats["steps"]}


@pytest.mark.slow
def test_the_figures_follow_every_repair_and_outlast_an_import_and_a_prune(cli, other, shop):
    completed, _, mended, hopeless = shop("ok"), shop("fail"), shop("jam"), shop("jam")
    steps = {"reserve": (4, 1, 0, 0.25), "pack[*]": (8, 1, 0.5, 0), "charge": (4, 0.25, 0, 0)}
    assert figures(cli) == ({"completed": 1, "compensated": 1, "stuck": 2}, steps)
    cli("export", "-o", other.folder / "early.jsonl", code=0)

    (cli.folder / "mended").touch()
    cli("resume", mended["id"], code=3)
    cli("compensate", completed["id"], code=0)
    cli("abandon", hopeless["id"], "--note", "gone", code=0)
    expected = {"compensated": 3, "abandoned": 1}, steps | {"reserve": (4, 1, 0, 0.75)}
    assert figures(cli, "--since", "2h") == expected

    cli("export", "-o", other.folder / "late.jsonl", code=0)
    other("import", "early.jsonl", "late.jsonl", "late.jsonl", code=0)
    other("prune", "--older-than", "0s", code=0)
    assert figures(other, "--since", "all") == expected
    assert figures(cli, "--saga", "another") == ({}, {})


def test_the_steps_of_a_killed_run_are_counted_when_it_is_abandoned(cli):
    saga = cli.write("steps: [{id: a, shell: 'true'}, {id: b, sleep: 1m}]")
    process = cli.start("run", saga)
    wait_until(lambda: "step_waiting" in cli("history", "last", "--json").stdout)
    kill(process)
    cli("abandon", "last", "--note", "gone", code=0)
    assert figures(cli) == ({"abandoned": 1}, {"a": (1, 1, 0, 0)})


@pytest.mark.slow
def test_check_fails_while_a_run_is_interrupted_and_its_steps_are_counted_once(cli):
    saga = f"steps:\n  - {{id: a, shell: 'true'}}\n  - id: b\n    shell: {HELD}"
    process = cli.start("run", cli.write(saga))
    held_pid(cli)
    assert cli("stats", "--check", code=0).output == ""
    kill(process)
    assert "sagactl history --status interrupted" in cli("stats", "--check", code=4).stderr
    let_go(cli)
    cli("resume", "last", code=0)
    assert figures(cli, "--check") == ({"completed": 1}, {"a": (1, 1, 0, 0), "b": (1, 1, 0, 0)})


def test_the_tables_show_the_figures_and_name_what_needs_a_person(cli, shop):
    shop("jam")
    result = cli("stats", code=0)
    rows = [line.split() for line in result.stdout.splitlines()]
    assert (rows[0][2:], rows[1][1]) == (["STUCK"], "1")
    assert ["shop", "charge", "1", "0.0%", "0.0%", "0.0%", "-", "-", "1", "0", "-"] in rows
    assert "needs a person: 1 stuck" in result.stderr


def test_percentiles_are_within_a_tenth():
    chance = random.Random(3)
    times = [chance.lognormvariate(0, 2) for _ in range(5000)]
    stats = StepStats("saga", "step", Counter(), Counter(map(bucket_of, times)), [])
    exact = statistics.quantiles(times, n=20)
    assert stats.percentile_s(0.5) == pytest.approx(exact[9], rel=0.1)
    assert stats.percentile_s(0.95) == pytest.approx(exact[18], rel=0.1)


def test_the_prometheus_file_is_written_even_when_the_check_fails(cli, shop):
    shop("jam")
    cli("stats", "--prometheus", "--check", "-o", "sagactl.prom", code=4)
    assert {
        'sagactl_runs{saga="shop",status="stuck"} 1.0',
        'sagactl_runs{saga="shop",status="paused"} 0.0',
        'sagactl_steps_total{outcome="stuck",saga="shop",step="reserve"} 1.0',
        'sagactl_step_duration_seconds_count{saga="shop",step="pack[*]"} 2.0',
    } <= set(cli.lines("sagactl.prom"))


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool, of Prometheus, is missing")
def test_promtool_accepts_the_metrics(cli, shop):
    shop("jam")
    cli("run", cli.write("steps: [{id: a, shell: 'true'}]", 'odd "é\\.yaml'), code=0)
    metrics = cli("stats", "--prometheus", code=0).stdout.encode()
    checked = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True)
    assert b"odd" in metrics
    assert (checked.returncode, checked.stderr) == (0, b"")


GUARDED = """
    inputs: {n: {type: integer}}
    steps:
      - id: group
        steps:
          - {id: enough, assert: inputs.n != 1}
          - {id: work, exec: ["true"]}
      - {id: each, foreach: "${{ [1] if inputs.n != 2 else 5 }}", sleep: 1ms}
      - {id: ask, when: inputs.n == 3, approval: {prompt: Well}}
"""


@pytest.mark.slow
def test_every_step_that_can_fail_is_counted_and_an_upgrade_counts_the_same(cli):
    cli("run", cli.write(GUARDED), "--batch", cli.write("n\n0\n1\n1\n2\n3\n", "rows.csv"))
    cli("reject", "last", code=3)
    # The group fails only through its steps, but the loop has an error of its own.
    counted = {"enough": (5, 0.6), "work": (3, 1), "each": (3, 2 / 3), "each[*]": (2, 1)}
    whole = cli("stats", "--json", code=0).json["steps"]
    assert {s["step"]: (s["ended"], s["success_rate"]) for s in whole} == counted | {"ask": (1, 0)}

    with closing(sqlite3.connect(cli.journal)) as db:
        db.executescript(
            """DELETE FROM step_counts WHERE step != 'work'; DELETE FROM step_runs;
            DELETE FROM _sqlite_migrations WHERE name = 'format_3'; DROP INDEX used_keys_by_id;
            PRAGMA user_version = 2"""
        )
    assert list(figures(cli)[1]) == ["work"]
    Writer(str(cli.journal)).close()
    assert cli("stats", "--json", code=0).json["steps"] == whole
    assert len(cli("history", "--step", "enough=failed", "--json", code=0).json) == 2
