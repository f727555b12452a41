"""Plays a suite's cases, and finds what in each is not as expected."""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from sagactl.core.calls import Role
from sagactl.core.values.json_types import Fields
from sagactl.errors import some_of
from sagactl.rehearsal.cases.case import Case, Expectation, Given, Suite
from sagactl.rehearsal.cases.host import CaseHost, MadeCall, RunError
from sagactl.rehearsal.cases.matching import mismatches, order_difference
from sagactl.rehearsal.cases.names import Name, actions_of, by_last_id, last_id
from sagactl.rehearsal.findings import Finding
from sagactl.rehearsal.paper_host import CannotPlayError
from sagactl.reports.words import counted
from sagactl.spec.kinds.table import KINDS

SHARED_ANSWERS = "the answers for all cases are used"
# How an expression's error says that a field is not there.
_ABSENCE = re.compile(r": (?:there is no '(.*?)'|(?:text|stdout) is not JSON)")
_READ = re.compile(r"\b(?:steps\.(\w+)(\.before)?|result)\.(json|headers)((?:\.\w+|\[[^]]*\])*)")


class Verdict(NamedTuple):
    file: str
    line: int
    name: str
    findings: list[Finding]
    seconds: float


async def try_suite(suite: Suite) -> list[Verdict]:
    verdicts = []
    for case in suite.cases:
        started = time.monotonic()
        findings = await _try_case(suite, case)
        took_s = time.monotonic() - started
        verdicts.append(Verdict(suite.file, case.line, case.name, findings, took_s))
    # A case that failed may be why an answer was not reached.
    if not any(verdict.findings for verdict in verdicts) and (unused := _unused(suite.given)):
        verdicts.append(Verdict(suite.file, 1, SHARED_ANSWERS, unused, 0.0))
    return verdicts


def _unused(answers: list[Given]) -> list[Finding]:
    return [Finding(f"{given.place}: {why}") for given in answers if (why := given.unused())]


async def _try_case(suite: Suite, case: Case) -> list[Finding]:
    host, findings = CaseHost(suite, case), []
    try:
        await host.play()
    except CannotPlayError as error:
        findings.append(Finding(str(error)))
    # A missing answer is reported alone: it causes the other differences, or even hides them.
    if gap := next(_gaps(host, case.expect), None):
        return [gap]
    if findings:
        return findings
    findings += _differences(host, case.expect)
    if findings and (unanswered := host.unanswered_but_read()):
        findings.append(Finding(_about_unanswered(unanswered)))
    return findings + _unused(case.given)


def _gaps(host: CaseHost, expect: Expectation) -> Iterator[Finding]:
    """The errors that are caused by a missing answer or field, unless the case expects them."""
    for failure in host.errors:
        if expect.error and expect.error in failure.error:
            continue
        where = f"{failure.call.name}: " if failure.call else ""
        absence = _ABSENCE.search(failure.error)
        if absence and (answer := _answer_lacking(failure, absence)):
            advice = f"if the saga is right, add under given: {answer}"
            yield Finding(where + failure.error, (), advice)
        elif failure.is_unrendered and "has no result" not in failure.error:
            unanswered = host.unanswered_but_read()
            yield Finding(
                where + failure.error, (), _about_unanswered(unanswered) if unanswered else ""
            )


def _answer_lacking(failure: RunError, absence: re.Match[str]) -> str | None:
    """An answer, as a case would write it, with the field that the expression did not find."""
    reads = _READ.findall(failure.error[: absence.start()])
    answers = []
    for step, is_before, field, rest in [r for r in reads if (absence[1] or "") in r[3]] or reads:
        call = Name(Role.PROBE, step, True) if is_before else step
        shape = "…"
        for key, index in reversed(re.findall(r"\.(\w+)|\[([^]]*)\]", rest)):
            name = key or (index[1:-1] if index[:1] in "'\"" else "")
            shape = f"{{{name}: {shape}}}" if name else f"[{shape}]" if index.isdigit() else "…"
        answers.append(f"`{call or (failure.call and failure.call.name)}: {{{field}: {shape}}}`")
    return " or ".join(dict.fromkeys(answers))


def _about_unanswered(unanswered: list[MadeCall]) -> str:
    names = list(dict.fromkeys(str(m.name._replace(step=m.step.plan.id)) for m in unanswered))
    field = KINDS[actions_of(unanswered[0].step.plan, unanswered[0].role)[0].kind].output_field
    return (
        f"the saga read the output of {some_of(names)}, which is empty; "
        f"add under given, as in `{names[0]}: {{{field}: …}}`"
    )


def _differences(host: CaseHost, expect: Expectation) -> Iterator[Finding]:
    state, error = host.state, host.state.trouble()
    if state.status != expect.status:
        ending = f"+ {state.status}" + (f" ({error})" if error else "")
        yield Finding("status", (f"- {expect.status}", ending))
    errors = [error, *(failure.error for failure in host.errors)]
    if expect.error and not any(expect.error in text for text in errors):
        yield Finding("error", (f"- {expect.error}", f"+ {error or '(none)'}"))
    undos = [made for made in host.made if made.role is Role.COMPENSATION]
    for key, wanted, made in (("calls", expect.calls, host.made), ("undone", expect.undone, undos)):
        if wanted is not None and (difference := order_difference(wanted, made)):
            yield Finding(key, difference)
    if expect.at_once not in (None, host.most_at_once):
        yield Finding("at_once", (f"- {expect.at_once}", f"+ {host.most_at_once}"))
    calls = by_last_id(host.made, lambda made: made.step.path)
    for name, requests in expect.sent.items():
        yield from _sent_differences(host, name, calls.get(last_id(name.step), []), requests)
    if expect.outputs is not None and (state.outputs or state.status == expect.status):
        for place, *lines in mismatches(expect.outputs, state.outputs, "outputs"):
            yield Finding(place, tuple(lines))


def _sent_differences(
    host: CaseHost, name: Name, calls: list[MadeCall], wanted: int | Fields | list[Fields]
) -> Iterator[Finding]:
    # With a mistyped item number, a case that expects no request would pass by accident.
    item = re.match(r".*\[\d+\]", name.step)
    if item and "*" not in item[0] and item[0] not in host.state.steps:
        yield Finding(f"sent by {name}: the run has no item {item[0]}")
        return
    sent = [(m, r) for m in calls if name.covers(m.role, m.step) for r in m.requests]
    if isinstance(wanted, dict):
        wanted = [wanted] * (len(sent) or 1)
    count = wanted if isinstance(wanted, int) else len(wanted)
    if count != len(sent):
        lines = (f"- {counted(count, 'time')}", f"+ {counted(len(sent), 'time')}")
        yield Finding(f"sent by {name}", lines)
    if count != len(sent) or isinstance(wanted, int):
        return
    for fields, (made, request) in zip(wanted, sent, strict=True):
        key = host.state.identity.key(made.step.path, Role.FORWARD)
        # An attempt of which no field is listed is only counted.
        if fields and (found := list(mismatches(fields, request, f"sent by {made.name}", key))):
            yield from (Finding(place, tuple(lines)) for place, *lines in found)
            return  # Its retries, or the other items, would say the same again.
