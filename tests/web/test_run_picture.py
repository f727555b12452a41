import random
from itertools import combinations, product

import pytest

from sagactl.core.plan import Kind
from sagactl.core.state import RunState
from sagactl.core.transitions import ACTIVE
from sagactl.engine.local.source import JournalSource
from sagactl.journal.reader import Reader
from sagactl.reports.report import Report
from sagactl.reports.summary import Summary
from sagactl.reports.timeline import timeline_of
from sagactl.web.graph import LOOKS, Part, Picture
from sagactl.web.graph_layout import lay_out
from sagactl.web.rendering import _TEMPLATES
from tests.core.bench import IDENTITY
from tests.core.documents import INPUTS
from tests.simulation.advice import report_of
from tests.simulation.generator import fleet_saga, nested_saga
from tests.simulation.test_random import ANYTHING, simulate

UNDOABLE = {"shell": "true", "compensate": {"shell": "true"}}


def picture(cli, chosen=None):
    with Reader.open(str(cli.journal)) as reader:
        run = JournalSource(reader).inspect(reader.find("last"))
    return Picture(Report(run, ""), run.state.steps.get(chosen)).whole()


def way_back(block):
    return [block.parts[index].name for index in block.rollback]


def test_the_rollback_runs_from_the_failure_to_where_it_is_stuck(cli):
    steps = [
        {"id": "first", **UNDOABLE},
        {"id": "jammed", "shell": "true", "compensate": {"shell": "false"}},
        {"id": "read", "shell": "true", "compensate": "none"},
        {"id": "group", "steps": [{"id": "a", **UNDOABLE}, {"id": "b", **UNDOABLE}]},
        {"id": "bad", "shell": "false", "compensate": "none"},
        {"id": "never", "parallel": [{"id": "c", **UNDOABLE}, {"id": "d", **UNDOABLE}]},
    ]
    cli.run(str({"defaults": {"compensation_retry": {"attempts": 1}}, "steps": steps}), code=4)
    whole = picture(cli)
    assert [(part.look, part.is_left, part.turn) for part in whole.parts] == [
        ("in place", True, 0),
        ("stuck", True, 3),
        ("completed", False, 0),
        ("undone", False, 0),
        ("failed", False, 0),
        ("pending", False, 0),
    ]
    assert (way_back(whole), way_back(whole.parts[3])) == (["bad", "group", "jammed"], ["b", "a"])
    assert [part.name for part in whole.parts[-1].parts] == ["c", "d"]


@pytest.mark.slow
def test_a_long_loop_shows_one_item_of_each_kind(cli):
    body = [
        {"id": "make", "when": "item % 1000 == 700", **UNDOABLE},
        {"id": "check", "assert": "item % 1000 != 700"},
    ]
    loop = {"id": "all", "foreach": list(range(3000)), "on_failure": "undo", "steps": body}
    cli.run(str({"steps": [loop]}))
    whole = picture(cli)
    [drawn] = whole.parts
    assert drawn.counts == [("rolled back", 3), ("completed", 2997)]
    assert [n for n, look in enumerate(drawn.strip) if look == "rolled back"] == [14, 34, 54]
    assert [(item.path, item.notes[1]) for item in drawn.parts] == [
        ("all[0]", "2,996 more like it"),
        ("all[700]", "2 more like it"),
    ]
    assert [way_back(block) for block in (whole, *drawn.parts)] == [[], [], ["check", "make"]]
    assert "all[2222]" in [item.path for item in picture(cli, "all[2222].check").parts[0].parts]


def test_a_long_row_of_like_steps_is_folded(cli):
    cli.run(str({"steps": [{"id": f"s{n}", "assert": "1 == 1"} for n in range(200)]}), code=0)
    assert [part.name for part in picture(cli).parts] == ["s0", "198 steps from s1", "s199"]


def test_no_two_looks_share_a_sign():
    signs = _TEMPLATES.get_template("graph.html").module.signs
    assert len({signs[look] for look in LOOKS}) == len(LOOKS)


def some_block(chance, depth, kind=Kind.SEQUENCE):
    kinds = [Kind.SEQUENCE, Kind.PARALLEL, Kind.LOOP, Kind.SAGA]
    parts = [
        some_block(chance, depth - 1, chance.choice(kinds))
        if depth and chance.random() < 0.5
        else Part("step", "completed")
        for _ in range(chance.randint(1, 5))
    ]
    rollback = list(reversed(range(len(parts)))) if kind in (Kind.SEQUENCE, Kind.SAGA) else []
    return Part("block", "undone", kind=kind, parts=parts, rollback=rollback)


def check_inside(box):
    for x, y, each in box.inside:
        assert abs(x) + each.width / 2 <= box.width / 2 + 1
        assert y + each.height <= box.height
        check_inside(each)
    for (x, y, one), (other_x, other_y, other) in combinations(box.inside, 2):
        assert other_y >= y + one.height or other_x - x >= (one.width + other.width) / 2


@pytest.mark.parametrize("room", [344, 736])
def test_parts_stay_apart_and_inside_their_blocks(room):
    for seed in range(100):
        box = lay_out(some_block(random.Random(seed), depth=3), room)
        assert box.width <= room
        check_inside(box)


def all_parts(block):
    return [each for part in block.parts for each in (part, *all_parts(part))]


@pytest.mark.slow
def test_at_any_moment_of_any_run_the_picture_marks_what_remains():
    graph, seen = _TEMPLATES.get_template("graph.html").module.graph, set()
    for make_saga, seed in product([nested_saga, fleet_saga], range(120)):
        events = simulate(make_saga, seed, ANYTHING)
        for end in (random.Random(seed).randrange(len(events)), len(events)):
            state = RunState(make_saga(seed).plan, IDENTITY, INPUTS).replay(events[:end])
            run = report_of(state).run
            run.events, run.is_interrupted = events[:end], state.status in ACTIVE and seed % 2
            report = Report(run, "")
            whole = Picture(report).whole()
            assert graph({"wide": lay_out(whole, 736)}, None)
            assert all(each.took for each, _ in timeline_of(run.events, report.status, 2000.0))
            assert Summary(report).lines()
            is_off_course = state.unwinding or report.status in ("stuck", "paused", "interrupted")
            for part in all_parts(whole):
                seen.add(part.look)
                step = state.steps.get(part.path)
                if step and step.plan.compensations and step.effect != "none" and is_off_course:
                    assert part.is_left, (seed, part.path)
                if step and not step.children:
                    assert (part.look == "stuck") == (step.status == "stuck"), (seed, part.path)
                if report.status not in ACTIVE and state.phase.value != "escalate":
                    assert part.look not in ("running", "undoing"), (seed, part.path)
    assert {"stuck", "in doubt", "in place", "undone", "running"} <= seen <= set(LOOKS)
