"""`on_change`, a group's `finally`, and a `concurrency` that is worked out."""

import pytest

from sagactl.core.advice import Circumstances, advice_for
from sagactl.core.notices import Compensate, Interrupt, Resolve, Resume, Verdict
from sagactl.core.outcomes import LOST, Ending, Outcome
from tests.core.bench import DONE, DROPPED, REFUSED, Bench
from tests.core.documents import NEVER, TWO, bare, command, http, saga, step

RELOAD = {"on_change": http("reload")}
TIDY = {"finally": [bare("tidy")]}
FAILS = {"id": "z", "assert": NEVER}


def group(*steps, id="g", **keys):
    return {"id": id, "steps": list(steps), **keys}


def play(bench, *refused):
    """Answers every call until none is left, and returns them as `+step` and `-step`."""
    made = []
    while bench.in_flight:
        call = next(iter(bench.in_flight.values()))
        made.append(("+" if call.role == "forward" else "-") + call.step)
        bench.end(call.step, REFUSED if made[-1] in refused else DONE)
    return " ".join(made)


def by_hand(bench, path):
    bench.restart(Resolve(path, Verdict.UNDONE, "ada", "by hand"), Resume())


def advice(bench):
    state = bench.state
    return list(advice_for(state, state.status, False, Circumstances(bench.now)))


BOTH = group(step("a"), step("b"), **RELOAD, **TIDY)
LOOP = step("a", foreach=[1, 2], max_failures=1, **RELOAD)
# The steps, the calls that are refused, the calls that are made, and how the run ends.
STORIES = {
    "completed": ([BOTH], "", "+a +b +g.on_change +tidy", "completed"),
    "undone afterwards": (
        *([BOTH, FAILS], ""),
        *("+a +b +g.on_change +tidy -b -a -g.on_change", "compensated"),
    ),
    "undone halfway": ([BOTH], "+b", "+a +b -a -g.on_change -tidy", "compensated"),
    "nothing changed": ([BOTH], "+a", "+a -tidy", "compensated"),
    "skipped": ([BOTH | {"when": NEVER}, FAILS], "", "", "compensated"),
    "a skipped step": ([step("a", when=NEVER, **RELOAD)], "", "", "completed"),
    "only read": ([group(bare("a"), **RELOAD)], "", "+a", "completed"),
    "stepped over": ([BOTH | {"on_failure": "continue"}], "+b", "+a +b +tidy", "completed"),
    "a unit": ([BOTH | {"on_failure": "undo"}], "+b", "+a +b -a -g.on_change -tidy", "completed"),
    "the reload fails": (
        *([step("a", **RELOAD)], "+a.on_change"),
        *("+a +a.on_change -a -a.on_change", "compensated"),
    ),
    "past a pivot": (
        *([step("a", pivot=True, **RELOAD)], "+a.on_change"),
        *("+a +a.on_change", "paused"),
    ),
    "an item's reload fails": (
        *([LOOP], "+a[0].a.on_change"),
        "+a[0].a +a[0].a.on_change -a[0].a -a[0].a.on_change +a[1].a +a[1].a.on_change",
        "completed",
    ),
    "parallel": (
        *([{"id": "p", "parallel": [step("a"), step("b")], **RELOAD}, FAILS], ""),
        *("+a +b +p.on_change -b -a -p.on_change", "compensated"),
    ),
    "only an inner finally is owed": (
        *([group(group(step("a"), id="h", **TIDY), **RELOAD)], "+a"),
        *("+a -tidy", "compensated"),
    ),
    "a unit inside is undone": (
        *([group(group(step("a"), FAILS, id="h", on_failure="undo"), **RELOAD)], ""),
        *("+a -a +g.on_change", "completed"),
    ),
    "a change that has no undo": (
        *([group(bare("a", command), FAILS, **RELOAD)], ""),
        *("+a", "compensated"),
    ),
}


@pytest.mark.parametrize("name", STORIES)
def test_a_group_is_closed(name):
    steps, refused, calls, status = STORIES[name]
    bench = Bench(saga(*steps))
    assert (play(bench, refused), bench.state.status) == (calls, status)
    assert status != "compensated" or not bench.state.root.owed


def test_a_run_is_stuck_while_a_reload_is_owed():
    bench = Bench(saga(step("a", **RELOAD), FAILS))
    play(bench, "-a.on_change")
    assert bench.state.status == "stuck"
    assert advice(bench) == [
        ("resume", "", "try again, once the cause is mended"),
        ("resolve", "a.on_change --undone --note WHY", "if you have run it by hand"),
    ]
    by_hand(bench, "a.on_change")
    assert (play(bench), bench.state.status) == ("", "compensated")


def test_a_step_that_is_undone_by_hand_before_its_turn_is_still_reloaded():
    bench = Bench(saga(step("a", **RELOAD), step("b"), FAILS))
    play(bench, "-b")
    by_hand(bench, "a")
    assert (play(bench), bench.state.status) == ("-b -a.on_change", "compensated")


@pytest.mark.parametrize("keys", [{}, {"idempotent": False}], ids=["idempotent", "not idempotent"])
def test_a_reload_after_a_late_undo_has_a_key_of_its_own(keys):
    late = group(step("a", on_stuck="continue"), step("b"), on_change=http("reload", **keys))
    bench = Bench(saga(late, FAILS))
    assert play(bench, "-a").endswith("-b -a -g.on_change")
    bench.resume()
    assert (play(bench), bench.state.status) == ("-a -g.on_change", "compensated")
    assert len({call.key for call in bench.calls if call.step == "g.on_change"}) == 3


def test_a_reload_that_began_before_an_undo_by_hand_does_not_count():
    bench = Bench(saga(group(step("a", on_stuck="continue"), FAILS, **RELOAD)))
    bench.end("a")
    bench.end("a", REFUSED)
    bench.tell(Interrupt(2, pause=True))
    by_hand(bench, "a")
    assert (play(bench), bench.state.status) == ("-g.on_change -g.on_change", "compensated")


@pytest.mark.parametrize("path", ["g.on_change", "tidy"])
def test_a_closer_that_a_crash_cuts_short_is_repeated_unasked(path):
    closers = {"on_change": command("reload"), "finally": [bare("tidy", command)]}
    bench = Bench(saga(group(step("a"), **closers)))
    while path not in bench.in_flight:
        bench.end(next(iter(bench.in_flight)))
    bench.resume()
    bench.end(path, LOST)
    assert play(bench).startswith(f"+{path}")
    assert bench.state.status == "completed"


def beside_a_question(stepped_over):
    bench = Bench(saga({"id": "p", "parallel": [bare("q", command), stepped_over]}))
    bench.resume()
    return bench


def test_a_question_elsewhere_does_not_cost_a_group_its_finally():
    bench = beside_a_question(group(step("a"), step("b"), on_failure="continue", **TIDY))
    bench.end("q", LOST)
    bench.end("a", REFUSED)
    assert (play(bench), bench.state.status) == ("", "paused")
    bench.resume(retry=True)
    assert (play(bench), bench.state.status) == ("+q +tidy", "completed")


def test_a_group_does_not_go_forward_again_once_its_finally_has_begun():
    tidy = {"finally": [bare("tidy"), bare("more")]}
    bench = beside_a_question(group(step("a"), on_failure="continue", **tidy))
    bench.end("a", REFUSED)
    bench.end("q", LOST)
    assert (play(bench), bench.state.status) == ("+tidy", "paused")
    bench.resume(retry=True)
    assert (play(bench), bench.state.status) == ("+q +more", "completed")


def test_a_finally_that_failed_is_made_up_for_when_the_run_is_compensated():
    bench = Bench(saga(group(step("a"), on_failure="continue", **TIDY)))
    assert (play(bench, "+tidy"), bench.state.status) == ("+a +tidy", "completed")
    bench.restart(Compensate())
    assert (play(bench), bench.state.status) == ("-a -tidy", "compensated")


def test_a_step_in_doubt_is_reloaded_after_its_undo():
    bench = Bench(saga(step("a", **RELOAD), attempts=1))
    bench.end("a", DROPPED)
    assert play(bench) == "-a -a.on_change"


@pytest.mark.parametrize(("width", "at_once"), [(TWO, 2), ("1%", 1), ("79%", 3), ("100%", 5)])
def test_a_width_that_is_worked_out_holds_after_a_crash_and_on_the_way_back(width, at_once):
    bench = Bench(saga(step("a", foreach=[*range(5)], concurrency=width), bare("z")))
    assert len(bench.in_flight) == at_once
    bench.resume()
    assert len(bench.in_flight) == at_once
    while "z" not in bench.in_flight:
        bench.end(next(iter(bench.in_flight)))
    bench.end("z", REFUSED)
    assert len(bench.in_flight) == at_once


def test_a_width_of_nothing_fails_the_loop_before_any_item():
    bench = Bench(saga(step("a", foreach=[1], concurrency="${{ 1 - 1 }}")))
    assert not bench.calls
    assert bench.state.error.startswith("a: concurrency cannot be '0'")


WRAPPED = step("a", on_failure="continue", **RELOAD)
UNREACHED = group(FAILS, step("a", snapshot=http("read"), **RELOAD), on_failure="continue")


@pytest.mark.parametrize(
    ("spec", "refused", "expression", "value"),
    [
        (WRAPPED, "", "[steps.a.state, steps.a.good, steps.a.error]", ["completed", True, ""]),
        (WRAPPED, "+a", "[steps.a.state, steps.a.error]", ["failed", "refused"]),
        (WRAPPED, "+a.on_change", "[steps.a.state, steps.a.error]", ["failed", "refused"]),
        (WRAPPED | {"when": NEVER}, "", "steps.a.state", "skipped"),
        (group(WRAPPED, **RELOAD), "", "[steps.g.a.good, steps.a.good]", [True, True]),
        (group(WRAPPED, when=NEVER), "", "[steps.g.a.state, steps.a.state]", ["skipped"] * 2),
        (UNREACHED, "", "[steps.a.changed, steps.g.a.changed]", [False, False]),
        (LOOP, "", "[steps.a[1].good, steps.a[1].item, steps.a.failed]", [True, 2, []]),
        (LOOP, "+a[0].a.on_change", "[steps.a[0].state, steps.a.failed]", ["failed", [1]]),
        (
            *(step("a", foreach=[1, 2], on_failure="continue", when="item == 2", **RELOAD), ""),
            *("[steps.a[0].state, steps.a[1].state]", ["skipped", "completed"]),
        ),
    ],
)
def test_a_step_with_on_change_reads_like_any_other(spec, refused, expression, value):
    bench = Bench(saga(spec, outputs={"it": f"${{{{ {expression} }}}}"}))
    play(bench, refused)
    assert (bench.state.outputs, bench.state.status) == ({"it": value}, "completed")


@pytest.mark.parametrize("after", ["old", "new"])
@pytest.mark.parametrize("undo", [http("undo/0"), "none"], ids=["undo", "no undo"])
def test_a_snapshot_says_whether_there_was_a_change(after, undo):
    read = http("read", value="result.text")
    changes = group(step("a", snapshot=read, compensate=undo), **RELOAD)
    bench = Bench(saga(changes, outputs={"changed": "${{ steps.a.changed }}"}))
    for text in ("old", "", after):
        bench.end("a", Outcome(Ending.DONE, {"text": text}))
    assert play(bench) == ("+g.on_change" if after == "new" else "")
    assert bench.state.outputs == {"changed": after == "new"}
