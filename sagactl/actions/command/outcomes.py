"""What the end of a command means, whether it ran here, over ssh or in a rehearsal."""

import os
from collections.abc import Iterable

from msgspec.structs import replace

from sagactl.actions.results import last_line
from sagactl.core.calls import Call
from sagactl.core.event_data import STREAMS, Result
from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.core.plan import Action
from sagactl.secrets.masking.screen import as_seen
from sagactl.secrets.masking.split_secrets import learn_pieces
from sagactl.secrets.masking.vault import Vault

# Why a stream is not whole.
NOT_KEPT = "sagactl could not keep it: the disk was full, or its file was removed"
STILL_OPEN = "a filter, as in `> >(…)`, had not finished with it when the step ended"
WITHHELD = "it was withheld, as it may hold the earlier value of a secret that has changed"
# A shell gives 128 plus the signal that ended a program.
_SIGNALLED = range(129, 193)
# These may come before the work has begun: git gives SIGHUP's code for a mistake in its arguments,
# and any `| head` can end in SIGPIPE's.
_HANGUP_OR_PIPE = (129, 141)
# From these programs alone, these codes say that their work was cut short.
_REPORTERS = {124: ("timeout", "gtimeout"), 255: ("ssh",)}


def result_of(
    exit_code: int | None, streams: Iterable[tuple[str, str | None]], is_maskable: bool = True
) -> Result:
    """Each stream is its text, and why that is not whole. Text that cannot be masked is dropped."""
    result: Result = {"exit_code": exit_code}
    for name, (text, fault) in zip(STREAMS, streams, strict=True):
        if text and not is_maskable:
            text, fault = "", WITHHELD
        ending = "\r\n" if text.endswith("\r\n") else "\n" if text.endswith("\n") else ""
        result[name] = text.removesuffix(ending)
        if name == "stdout" and ending != ("\n" if result[name] else ""):
            result["ending"] = ending  # For `stdin` to put back, where it is not the usual one.
        if fault:
            result.setdefault("incomplete", {})[name] = fault
    return result


def is_safe_to_show(result: Result) -> bool:
    """Output that was cut off by a full disk may end in half a secret."""
    return NOT_KEPT not in result.get("incomplete", {}).values()


def is_failure(action: Action, code: int | None) -> bool:
    """An exit code that the saga lists, even as a refusal, is an ordinary end."""
    return code != 0 and code not in action.ok and code not in action.refused


def judge(call: Call, result: Result, timed_out: bool, vault: Vault) -> Outcome:
    action, code = call.action, result["exit_code"]
    learn_pieces(result["stdout"], result["stderr"], vault)
    if code is None and not timed_out:
        error = LOST.error if call.adopted else "its supervisor died before it saw the outcome"
        return replace(LOST, result=result, error=error)
    if code is None:
        limit_s = action.timeout_s if call.adopted else call.timeout_s
        return Outcome(Ending.UNCLEAR, result, f"timed out after {limit_s:.3g}s")
    if code in action.ok or (code == 0 and code not in action.refused):
        return Outcome(Ending.DONE, result)
    error = f"exit {code}"
    said = result["stderr"].strip()
    if not action.sensitive:
        said = said or result["stdout"].strip()
    elif Vault({"stdout": as_seen(result["stdout"]).strip()}).mask(seen := as_seen(said)) != seen:
        said = ""  # It repeats what the command printed, which is the sensitive part.
    return Outcome(_ending_of_failure(action, code), result, error + last_line(said, vault))


def _ending_of_failure(action: Action, code: int) -> Ending:
    if code in action.refused:
        return Ending.REFUSED
    if not action.atomic:
        return Ending.UNCLEAR
    if code in _SIGNALLED:
        return Ending.MAYBE_TAKEN if code in _HANGUP_OR_PIPE else Ending.UNCLEAR
    if code in _REPORTERS:
        from sagactl.actions.script.changes import changing_commands

        if (commands := changing_commands(action.program)) is None:
            return Ending.MAYBE_TAKEN
        if any(os.path.basename(word) in _REPORTERS[code] for words in commands for word in words):
            return Ending.UNCLEAR
    return Ending.FAILED


def may_be_cut_short(code: int) -> bool:
    return code in _REPORTERS or code in _SIGNALLED


def by_progress(call: Call, outcome: Outcome, notes: str) -> Outcome:
    """The outcome of a watched script, given how far it got."""
    action, ending = call.action, outcome.ending
    if ending not in (Ending.FAILED, Ending.UNCLEAR, Ending.MAYBE_TAKEN):
        return outcome
    from sagactl.actions.script import changes  # A run whose scripts succeed needs no parser.

    script = action.watched_script
    if ending is Ending.FAILED:
        if changes.stopped_halfway(script, notes):
            ending = Ending.UNFINISHED if action.is_halfway_a_doubt else Ending.HALFWAY
    elif action.atomic and changes.has_only_read(script, notes):
        ending = Ending.UNAVAILABLE
    elif ending is Ending.UNCLEAR and changes.got_past_a_change(script, notes):
        ending = Ending.UNFINISHED
    return replace(outcome, ending=ending)


def may_be_running(what: str, result: Result | None) -> Outcome:
    return Outcome(Ending.UNSTOPPED, result, f"{what} may still be running")


def unasked(why: str) -> Outcome:
    """The outcome of an adopted script whose host cannot be asked about it."""
    return may_be_running(f"{why}; its host was not asked, so it", None)
