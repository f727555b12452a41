"""One saga makes the same calls, with the same keys and contents, on a journal and on LocalStack.

SAGACTL_TEST_LOCALSTACK=all plays every fault at every step, and ten times the random sagas.
"""

import json
import os
import random

import pytest

from sagactl.actions.results import not_started
from sagactl.core.calls import Role
from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.core.plan import ExpressionError
from sagactl.engine.hosted.step_functions.states import state_machine
from sagactl.engine.tally import pattern_of
from sagactl.rehearsal.cases.answers import outcome_of
from sagactl.rehearsal.cases.host import RUN_ID
from sagactl.rehearsal.cases.loader import load_suites
from sagactl.rehearsal.cases.names import Name
from sagactl.rehearsal.cases.schema import Word
from sagactl.rehearsal.drill_definition import drill_definition
from sagactl.rehearsal.faults import final
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.kinds.table import KINDS
from sagactl.spec.loader import load_saga
from sagactl.spec.problems import InvalidFileError
from tests.compile.playing import OK
from tests.compile.random_sagas import random_saga, random_script
from tests.core import documents as d
from tests.engine.hosted.step_functions.account import Account
from tests.engine.hosted.step_functions.side_by_side import SideBySide
from tests.engine.hosted.temporal.test_same_calls import STORIES, calls_made
from tests.support.cli import Cli
from tests.support.standins import SAGAS

pytestmark = pytest.mark.slow

IS_LONG = os.environ.get("SAGACTL_TEST_LOCALSTACK") == "all"
DO_NOT_COMPILE = ["fleet", "haproxy", "onboarding"]
RUNBOOKS = sorted(path.stem for path in SAGAS.glob("*.yaml") if path.stem not in DO_NOT_COMPILE)
FAULTS = {"refused": Word.REFUSED, "in doubt": Word.TIMEOUT}
PREFIXES = {Role.FORWARD: "", Role.COMPENSATION: "undo ", Role.PROBE: "probe "}


@pytest.fixture
def both(localstack, monkeypatch, tmp_path):
    return SideBySide(localstack, monkeypatch, tmp_path)


def hurried(definition):
    definition = drill_definition(definition, sample=2)
    definition.digests.setdefault(definition.file, "")  # A random saga has no file.
    for document in definition.documents.values():
        document.pop("lock", None)  # Many runs go at once.
        document.pop("deadline", None)
        document["defaults"]["settle"] = 0  # Or the number of probes is a matter of time.
    for step in definition.steps():
        step.get("approval", {}).pop("timeout", None)
    for action in definition.actions():
        if "poll" in action.spec:
            action.spec["poll"] |= {"every": 0.1, "timeout": 600}
    return definition


def plain_case(suite):
    return min(suite.cases, key=lambda case: len(case.given))


def story_of(suite, faults):
    """The answers of the runbook's plainest test case, but for the faults at these calls."""
    case = plain_case(suite)

    async def story(call, before):
        try:
            request = call.action.render(call.names.with_secrets(case.secrets, Vault({}).reveal))
        except ExpressionError as error:
            return not_started(str(error)), None, False
        fault, step = faults.get((call.role, call.step)), call.step.rpartition(".")[2]
        names = (call.step, pattern_of(call.step), step.partition("[")[0])
        wanted = [Name(call.role, name) for name in names]
        given = [g for g in (*case.given, *suite.given) if g.name in wanted]
        answer = FAULTS.get(fault) or (given[0].answer(before + 1) if given else Word.OK)
        if isinstance(answer, dict):
            answer = json.loads(json.dumps(answer).replace(RUN_ID, call.run.run_id))
        if call.action.poll and (fault in FAULTS or before > 2):
            # Or the number of looks would be a matter of time.
            outcome = final(Ending.REFUSED if fault == "refused" else Ending.UNUSABLE, "no")
        elif call.role is Role.PROBE:
            outcome = Outcome(Ending.REFUSED)
        else:
            outcome = await outcome_of(call, request, lambda: answer)
        return outcome, KINDS[call.action.kind].preview(request), fault == "killed" and not before

    return story


@pytest.mark.parametrize("name", RUNBOOKS)
def test_a_runbook_under_each_fault(name, both, monkeypatch):
    [suite] = load_suites([str(SAGAS / "tests" / f"{name}.test.yaml")])
    definition, inputs = hurried(suite.definition), plain_case(suite).inputs
    for secret, value in plain_case(suite).secrets.items():
        monkeypatch.setenv(secret, value)

    def made(faults, role):
        calls = both.calls_on_a_journal(definition, inputs, story_of(suite, faults))
        return list(dict.fromkeys(call[0] for call in calls if call[0][0] is role))

    forward = made({}, Role.FORWARD)
    kinds = [[{call: fault} for call in forward] for fault in (*FAULTS, "killed")]
    # Each undo is killed in the first story that comes to it.
    undos = {
        undo: faults | {undo: "killed"}
        for faults in reversed(kinds[0] + kinds[1])
        for undo in made(faults, Role.COMPENSATION)
    }
    kinds.append(list(undos.values()))
    # That one pauses wherever it fails.
    assert len(forward) > 2 and (undos or name == "offboarding")
    if not (IS_LONG or name == "trip"):
        kinds = [[random.Random(name).choice(kind)] for kind in kinds if kind]
    stories = [{}, *(faults for kind in kinds for faults in kind)]
    both.compare([(faults, definition, inputs, story_of(suite, faults)) for faults in stories])


@pytest.mark.parametrize("name", DO_NOT_COMPILE)
def test_the_other_runbooks_are_refused(name):
    with pytest.raises(InvalidFileError, match=rf"{name}.yaml:\d+:\d+"):
        state_machine(load_saga(str(SAGAS / f"{name}.yaml"))[0])


def random_story(seed):
    script = random_script(seed)

    async def story(call, before):
        outcome = script(PREFIXES[call.role] + call.step, before)
        if call.action.poll and before > 1:
            outcome = final(outcome.ending, "given up") if outcome.error else OK
        return outcome, None, outcome is LOST

    return story


@pytest.mark.parametrize("first", range(0, 60 if IS_LONG else 6, 6))
def test_random_sagas(first, both, tmp_path):
    both.compare(
        (
            seed,
            hurried(random_saga(seed, tmp_path, is_sequential=True)),
            d.INPUTS,
            random_story(seed),
        )
        for seed in range(first, first + 6)
    )


@pytest.mark.parametrize(
    "name", ["deploy", "migration", "tenant", "certificates"][: 4 if IS_LONG else 2]
)
def test_a_runbook_does_the_same_to_the_real_stand_ins(name, tmp_path, localstack):
    for place in ("journal", "aws"):
        (tmp_path / place).mkdir()
    on_a_journal = calls_made(Cli(tmp_path / "journal"), STORIES[name])
    account = Account(cli := Cli(tmp_path / "aws"), localstack)
    try:
        assert calls_made(cli, STORIES[name], begin=account.worker) == on_a_journal
    finally:
        account.stop()
