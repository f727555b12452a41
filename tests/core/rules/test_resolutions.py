from sagactl.core.notices import Resolve, Resume, Verdict
from tests.core.bench import DROPPED, Bench
from tests.core.documents import saga, step


def test_a_step_can_be_resolved_while_its_compensation_waits_for_its_turn():
    bench = Bench(saga(step("a"), attempts=1))
    decide = bench.machine.decide
    bench.machine.decide = lambda now: decide(now, lambda *_: False)
    bench.end("a", DROPPED)
    assert bench.count("step_held") == 1
    bench.restart(Resolve("a", Verdict.DONE, "ada", "seen"), Resume())
    assert bench.doing == ["compensation a"]
