"""Turns a case's answer into an outcome, with the code in `actions` that judges real replies."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import cast

from sagactl.actions.command import outcomes as command_outcomes
from sagactl.actions.http import attempt as http
from sagactl.actions.http.replies import NoReplyError, Reply
from sagactl.actions.http.transport import NotConnectedError, TimedOutError, Transport, WireRequest
from sagactl.actions.results import without_effect
from sagactl.core.calls import Call, Role
from sagactl.core.event_data import Result
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.plan import Kind, Step
from sagactl.core.rendered import FileRequest, HttpRequest, Tls
from sagactl.core.values.json_types import Fields
from sagactl.core.values.model import to_readable_json
from sagactl.errors import did_you_mean
from sagactl.rehearsal.cases.case import Answer
from sagactl.rehearsal.cases.names import actions_of
from sagactl.rehearsal.cases.schema import Word
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.kinds.file import READING_FIELDS
from sagactl.spec.kinds.table import KINDS, SomeKind

_FAULTS = (Word.OK, Word.REFUSED, Word.NEVER_SENT, Word.LOST_REPLY, Word.TIMEOUT)
_ENDINGS = {Word.REFUSED: Ending.REFUSED, Word.NEVER_SENT: Ending.UNAVAILABLE}
_DECISIONS = (Word.APPROVE, Word.REJECT, Word.EXPIRE)
_READINGS = (Word.ABSENT, Word.UNREADABLE, Word.UNCHANGED, Word.CHANGED_LATER)
_REPLY_FIELDS = ("status", "headers", "text", "json", "size", "sha256")
_UPLOADS = ("body_file", "multipart")
# The secrets of a case are stand-ins, which need no masking.
_NO_SECRETS = Vault({})


def objection_to(answer: Answer, steps: Sequence[Step], role: Role) -> str | None:
    """Why none of these steps can be answered so."""
    words: list[Word] = []
    fields: list[str] = []
    for step in steps:
        if step.kind is Kind.APPROVAL:
            words += _DECISIONS
            fields.append("inputs")
        for kind in (KINDS[action.kind] for action in actions_of(step, role)):
            words += [*_FAULTS, *[Word.HALFWAY] * kind.is_command]
            words += _READINGS if role is Role.PROBE and step.snapshot else ()
            fields += _REPLY_FIELDS if _is_request(kind) else kind.result_fields
            fields += READING_FIELDS if role is Role.PROBE and kind.key == "file" else ()
    if not words:
        return "a sleep takes no answer"
    known = ", ".join(dict.fromkeys([*words, *fields]))
    for part in [answer] if isinstance(answer, Word) else answer:
        if part not in (words if isinstance(answer, Word) else fields):
            hint = did_you_mean(part, fields) or f"; it takes: {known}"
            return f"'{part}' is no answer for this kind of step{hint}"
    looks = filter(None, (step.look for step in steps))
    if answer is Word.ABSENT and not any(look.refused or look.absent for look in looks):
        return "its snapshot cannot say so; the saga must give it `refused` or `absent`"
    if isinstance(answer, dict) and "json" in answer and answer.keys() & {"text", "stdout"}:
        return "give its output either as json or as text"
    return None


def _is_request(kind: SomeKind) -> bool:
    return kind.key == "http"


async def outcome_of(call: Call, request: object, next_answer: Callable[[], Answer]) -> Outcome:
    kind = KINDS[call.action.kind]
    if _is_request(kind):
        return await _PaperHttp(call, cast(HttpRequest, request), next_answer).outcome()
    if kind.is_command:
        return _of_command(call, kind, next_answer())
    answer = next_answer()
    if isinstance(request, FileRequest) and (answer is Word.OK or isinstance(answer, dict)):
        given = answer if isinstance(answer, dict) else {}
        usual = file_reading("link" if "link" in given else "file") if call.action.moment else {}
        answer = {**usual, "path": request.path, **given}
    return _of_any_kind(call, kind, answer)


def file_reading(type: str) -> Fields:
    """What a case need not spell out."""
    return {"type": type, "is_absent": type == "absent"}


def _output(fields: Fields, key: str) -> str:
    return to_readable_json(fields["json"]) if "json" in fields else str(fields.get(key, ""))


def _refusal(call: Call, usual: int) -> int:
    """A status or an exit code that says no to this action."""
    action = call.action
    return min(action.refused or set(range(usual, usual + len(action.ok) + 1)) - action.ok)


class _PaperHttp(http.Http):
    """The real client, with the case in place of the network and of the disk."""

    def __init__(self, call: Call, request: HttpRequest, next_answer: Callable[[], Answer]) -> None:
        super().__init__()
        self._call, self._request, self._next_answer = call, request, next_answer
        self._last: Fields = {}

    async def outcome(self) -> Outcome:
        request = self._request
        payload = {key: value for key, value in request.payload.items() if key not in _UPLOADS}
        without_files = request._replace(payload=payload, save_to=None)
        outcome = await self.attempt(self._call, without_files, _NO_SECRETS)
        if outcome.effect is not Effect.APPLIED or outcome.result is None:
            is_download = request.save_to and request.method == "GET"
            return without_effect(outcome) if is_download else outcome
        result = outcome.result
        if request.save_to and result["status"] < 300:
            result |= self._about_file(result["text"].encode())
            result["path"] = request.save_to.path
            result["incomplete"] = {"text": "it was saved to a file"}
        elif "body_file" in request.payload:
            result |= self._about_file(b"")
        return outcome

    def _about_file(self, content: bytes) -> Result:
        return {
            "size": cast(int, self._last.get("size", len(content))),
            "sha256": str(self._last.get("sha256", sha256(content).hexdigest())),
        }

    async def _sleep(self, seconds: float) -> None:
        """A case waits for nothing."""

    def _transport(self, tls: Tls, timeout_s: float) -> Transport:
        return cast(Transport, self)

    async def send(self, request: WireRequest) -> Reply:
        answer = self._next_answer()
        if answer is Word.NEVER_SENT:
            raise NotConnectedError("connection refused")
        if answer is Word.LOST_REPLY:
            raise NoReplyError("the connection was closed")
        if answer is Word.TIMEOUT:
            raise TimedOutError("")
        if answer is Word.REFUSED:
            answer = {"status": _refusal(self._call, 400)}
        elif isinstance(answer, Word):
            # Only this status makes an empty list, whatever the shape of its pages.
            answer = {"status": 204} if self._request.paging else {}
        self._last = answer
        headers = {"content-type": "application/json"} if "json" in answer else {}
        headers |= {n.lower(): str(v) for n, v in cast(Fields, answer.get("headers", {})).items()}
        body = _output(answer, "text").encode(errors="replace")
        return Reply(cast(int, answer.get("status", 200)), headers, body, None)


def _of_command(call: Call, kind: SomeKind, answer: Answer) -> Outcome:
    if answer is Word.NEVER_SENT:
        error = "cannot reach its host" if call.action.is_remote else "cannot start"
        return Outcome(
            Ending.UNAVAILABLE if call.action.is_remote else Ending.REJECTED, error=error
        )
    if answer is Word.LOST_REPLY and call.action.is_remote:
        # Only a host that stays away loses a reply: otherwise the real one is fetched.
        return command_outcomes.may_be_running("cannot reach its host, where it", None)
    fields = answer if isinstance(answer, dict) else {}
    code: int | None = cast(int, fields.get("exit_code", 0))
    if answer in (Word.LOST_REPLY, Word.TIMEOUT):
        code = None
    elif answer is Word.REFUSED:
        code = _refusal(call, 1)
    elif answer is Word.HALFWAY:
        code = min(set(range(1, 256)) - call.action.ok - call.action.refused)
    # Programs end their last line, though a case need not.
    texts = (_output(fields, "stdout"), str(fields.get("stderr", "")))
    streams = [(text and text.removesuffix("\n") + "\n", None) for text in texts]
    result = command_outcomes.result_of(code, streams)
    outcome = command_outcomes.judge(call, result, answer is Word.TIMEOUT, _NO_SECRETS)
    if answer is Word.HALFWAY and call.action.watched_script:
        return command_outcomes.by_progress(call, outcome, "")
    return outcome


def _of_any_kind(call: Call, kind: SomeKind, answer: Answer) -> Outcome:
    """For a kind with no status or exit code to judge, the given fields are the result."""
    if isinstance(answer, Word) and answer is not Word.OK:
        return Outcome(_ENDINGS.get(answer, Ending.UNCLEAR), error=str(answer))
    empty = {name: 0 if name in kind.number_fields else "" for name in kind.result_fields}
    return Outcome(Ending.DONE, cast(Result, empty | (answer if isinstance(answer, dict) else {})))
