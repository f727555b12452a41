"""What the reply to a request means."""

import re
import time
from http import HTTPStatus

from sagactl.actions.http.replies import Reply
from sagactl.actions.results import excerpt, start_of_unfinished
from sagactl.core.calls import Call, Role
from sagactl.core.event_data import Result
from sagactl.core.outcomes import Ending, Outcome
from sagactl.core.plan import Action
from sagactl.core.rendered import GuessedUrl, HttpRequest
from sagactl.secrets.masking.split_secrets import learn_pieces
from sagactl.secrets.masking.vault import Vault

_ALREADY_EXISTS = (409, 412)
_ENDINGS = {
    **dict.fromkeys((408, 425, 429), Ending.UNAVAILABLE),
    # A gateway has given up, while the service behind it may still be working.
    **dict.fromkeys((502, 504), Ending.UNANSWERED),
}
_REASONS = {status.value: status.phrase for status in HTTPStatus}


def judge(call: Call, spec: HttpRequest, reply: Reply, vault: Vault) -> Outcome:
    action, status = call.action, reply.status
    result = _result(reply, action, vault)
    if status == 404 and (doubt := _doubt_about_404(call, spec)):
        return Outcome(Ending.REJECTED, result, doubt)
    if status in action.ok or (200 <= status < 300 and status not in action.refused):
        return Outcome(Ending.DONE, result)
    if "\x1b[" in result["text"]:
        learn_pieces(result["text"], "", vault)  # It will be shown without its colours.
    error = f"HTTP {status} {_REASONS.get(status, '')}".strip()
    # A redirect, or a success that the file refuses, may hold the sensitive value itself.
    if status >= 400 or not action.sensitive:
        error += excerpt(result["text"], vault)
    retry_after_s = _retry_after_s(reply.headers.get("retry-after", ""))
    ending = _ending_of(call, status, retry_after_s is not None)
    return Outcome(ending, result, error + _hint(call, spec, status, ending, vault), retry_after_s)


def _result(reply: Reply, action: Action, vault: Vault) -> Result:
    if action.drops_reply:
        return {"status": reply.status, "headers": {}, "text": ""}
    # A snapshot's reading may be sent back, so it keeps every byte, whatever the charset.
    is_exact = action.moment is not None
    text, garbled = (
        (reply.body.decode(errors="surrogateescape"), None) if is_exact else reply.text()
    )
    if reply.incomplete:
        text = start_of_unfinished(text, vault)
    result: Result = {"status": reply.status, "headers": reply.headers, "text": text}
    if fault := reply.incomplete or garbled:
        result["incomplete"] = {"text": fault}
    return result


def _doubt_about_404(call: Call, spec: HttpRequest) -> str | None:
    """An undo or a probe takes a 404 to mean "it is gone", which needs a URL that is certain."""
    if call.role is Role.FORWARD or call.action.drops_reply or not isinstance(spec.url, GuessedUrl):
        return None
    source = spec.url.source
    return (
        f"HTTP 404, which may only mean that the slashes in {source} were sent as %2F; write "
        f"`{source} | path` to keep them, or `{source} | urlencode` if that is meant"
    )


def _ending_of(call: Call, status: int, has_retry_after: bool) -> Ending:
    is_taken = status in _ALREADY_EXISTS and call.role is Role.FORWARD
    if status in call.action.refused:
        return Ending.TAKEN if is_taken else Ending.REFUSED
    # A proxy sends a bare 503 when its upstream resets, maybe after the work was done.
    if (status == 503 and has_retry_after) or status in call.action.not_now:
        return Ending.UNAVAILABLE
    if status == 409 and call.in_doubt:
        return Ending.MAYBE_TAKEN  # The service may still be working on the earlier attempt.
    if status in _ENDINGS:
        return _ENDINGS[status]
    if status >= 500:
        return Ending.UNCLEAR
    if status < 400:
        return Ending.UNUSABLE
    return Ending.TAKEN if is_taken else Ending.REJECTED


def _hint(call: Call, spec: HttpRequest, status: int, ending: Ending, vault: Vault) -> str:
    if ending is Ending.UNUSABLE:
        return " (redirects are not followed)"
    if ending is Ending.REJECTED and status == 404 and call.role is Role.COMPENSATION:
        # Masked while it is whole: the path alone may be half of a secret.
        target = f"{spec.method} {vault.mask(spec.url).partition('?')[0]}"
        return f" ({target}; if that means there was nothing to undo, add `ok: [404]`)"
    return ""


def _retry_after_s(header: str) -> float | None:
    if not header:
        return None
    try:
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
            return min(float(header), 1e9)
        from email.utils import mktime_tz, parsedate_tz

        date = parsedate_tz(header)
        return max(mktime_tz(date) - time.time(), 0.0) if date else None
    except (ValueError, OverflowError, OSError, ImportError):
        return None
