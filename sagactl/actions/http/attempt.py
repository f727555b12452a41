"""One attempt at an HTTP request, and what its end means."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from http import HTTPStatus
from urllib.parse import urlsplit

from sagactl.actions.http.building import build
from sagactl.actions.http.replies import NoReplyError, Reply
from sagactl.actions.http.transport import (
    NotConnectedError,
    Sink,
    TimedOutError,
    Transport,
    WireRequest,
)
from sagactl.actions.results import excerpt, not_started, start_of_unfinished
from sagactl.core.calls import Call, Role
from sagactl.core.event_data import Result
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.rendered import GuessedUrl, HttpRequest, Tls
from sagactl.secrets.masking.split_secrets import learn_pieces
from sagactl.secrets.masking.vault import Vault

_NOT_NOW = (408, 425, 429)
_ALREADY_EXISTS = (409, 412)
_UNAVAILABLE = 503
_EXPECTATION_FAILED = 417
# A gateway has given up, while the service behind it may still be working.
_FROM_GATEWAY = (502, 504)
_LONGEST_CONNECT_S = 10.0
_REASONS = {status.value: status.phrase for status in HTTPStatus}

Send = Callable[[WireRequest], Awaitable[Outcome]]


class Http:
    def __init__(self) -> None:
        self._transports: dict[tuple[Tls, float], Transport] = {}

    async def attempt(self, call: Call, spec: HttpRequest, vault: Vault) -> Outcome:
        try:
            request = build(call, spec)
            transport = self._transport(spec.tls, call.action.timeout_s)
        except ValueError as error:
            return not_started(f"cannot build the request: {error}")
        except ImportError as error:
            return Outcome(Ending.PUT_OFF, error=f"sagactl cannot load its own code: {error}")
        send: Send = partial(self._exchange, call, spec, vault, transport)
        if spec.paging:
            from sagactl.actions.http.pages import PageSender, read_pages

            pages = PageSender(call, spec, request, send, self._sleep)
            return await read_pages(request.url, spec.paging, pages.ask)
        if "body_file" in spec.payload or "multipart" in spec.payload:
            send = partial(_upload, call, spec, send)
        if spec.save_to:
            from sagactl.actions.http.downloads import Download

            def send_into(sink: Sink) -> Awaitable[Outcome]:
                return send(request._replace(sink=sink))

            return await Download(call, spec.save_to, request.method == "GET").attempt(send_into)
        return await send(request)

    async def _exchange(
        self,
        call: Call,
        spec: HttpRequest,
        vault: Vault,
        transport: Transport,
        request: WireRequest,
    ) -> Outcome:
        sent_at = time.monotonic()
        try:
            reply = await transport.send(request)
        except ValueError as error:
            return not_started(f"cannot build the request: {error}")
        except NotConnectedError as error:
            host = urlsplit(request.url).netloc.rpartition("@")[2]
            message = f"could not connect to {host}: {error}"
            return Outcome(Ending.UNAVAILABLE, error=message)
        except TimedOutError:
            message = f"timed out after {call.timeout_s:.3g}s"
            if settle_s := call.action.settle_s:
                message += f", and no answer came in {settle_s:.3g}s more"
            return Outcome(Ending.UNANSWERED, error=message)
        except NoReplyError as error:
            return Outcome(Ending.UNANSWERED, error=f"no reply: {error}")
        outcome, took_s = _judge(call, spec, reply, vault), time.monotonic() - sent_at
        if call.action.settle_s and took_s > call.timeout_s and outcome.effect is Effect.APPLIED:
            message = f"timed out after {call.timeout_s:.3g}s, and took effect after {took_s:.3g}s"
            return outcome._replace(ending=Ending.LATE, error=message)
        return outcome

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def _transport(self, tls: Tls, timeout_s: float) -> Transport:
        # Connecting gives up first, so that a host that never answers leaves no doubt.
        settings = (tls, min(timeout_s * 0.9, _LONGEST_CONNECT_S))
        if settings not in self._transports:
            self._transports[settings] = Transport(*settings)
        return self._transports[settings]

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.close()


async def _upload(call: Call, spec: HttpRequest, send: Send, request: WireRequest) -> Outcome:
    from sagactl.actions.http.uploads import Upload

    ends_at = time.monotonic() + request.timeout_s
    with ExitStack() as opened:
        try:
            upload = Upload(call, spec.payload, opened)
            with_body = upload.added_to(request)
        except ValueError as error:
            return not_started(str(error))
        outcome = upload.judge(await send(with_body))
    status = (outcome.result or {}).get("status")
    if status == _EXPECTATION_FAILED and request.may_ask_first and "expect" not in request.headers:
        # Some proxies refuse `Expect: 100-continue`, and take the same request without it.
        again = request._replace(may_ask_first=False, timeout_s=ends_at - time.monotonic())
        return await _upload(call, spec, send, again)
    return outcome


def _judge(call: Call, spec: HttpRequest, reply: Reply, vault: Vault) -> Outcome:
    action, status, headers = call.action, reply.status, reply.headers
    text, garbled = ("", None) if action.drops_reply else reply.text()
    result: Result = {"status": status, "headers": headers, "text": text}
    if action.drops_reply:
        result["headers"] = {}
    elif fault := reply.incomplete:
        text = start_of_unfinished(text, vault)
        result |= {"text": text, "incomplete": {"text": fault}}
    elif garbled:
        result["incomplete"] = {"text": garbled}
    is_read_as_gone = call.role is not Role.FORWARD and not action.drops_reply
    if status == 404 and isinstance(spec.url, GuessedUrl) and is_read_as_gone:
        source = spec.url.source
        error = (
            f"HTTP 404, which may only mean that the slashes in {source} were sent as %2F; write "
            f"`{source} | path` to keep them, or `{source} | urlencode` if that is meant"
        )
        return Outcome(Ending.REJECTED, result, error)
    if status in action.ok or (200 <= status < 300 and status not in action.refused):
        return Outcome(Ending.DONE, result)

    if "\x1b[" in text:
        learn_pieces(text, "", vault)  # It will be shown without its colours.
    error = f"HTTP {status} {_REASONS.get(status, '')}".strip()
    # A redirect, or a success that the file refuses, may hold the sensitive value itself.
    if status >= 400 or not action.sensitive:
        error += excerpt(text, vault)
    retry_after_s = _retry_after_s(headers.get("retry-after", ""))
    ending = _ending_of(call, status, retry_after_s is not None)
    if ending is Ending.UNUSABLE:
        error += " (redirects are not followed)"
    elif ending is Ending.REJECTED and status == 404 and call.role is Role.COMPENSATION:
        # Masked while it is whole: the path alone may be half of a secret.
        target = f"{spec.method} {vault.mask(spec.url).partition('?')[0]}"
        error += f" ({target}; if that means there was nothing to undo, add `ok: [404]`)"
    return Outcome(ending, result, error, retry_after_s)


def _ending_of(call: Call, status: int, has_retry_after: bool) -> Ending:
    is_taken = status in _ALREADY_EXISTS and call.role is Role.FORWARD
    if status in call.action.refused:
        return Ending.TAKEN if is_taken else Ending.REFUSED
    # A proxy sends a bare 503 when its upstream resets, maybe after the work was done.
    if status in _NOT_NOW or (status == _UNAVAILABLE and has_retry_after):
        return Ending.UNAVAILABLE
    if status >= 500:
        return Ending.UNANSWERED if status in _FROM_GATEWAY else Ending.UNCLEAR
    if status == 409 and call.in_doubt:
        return Ending.MAYBE_TAKEN  # The service may still be working on the earlier attempt.
    if status < 400:
        return Ending.UNUSABLE
    return Ending.TAKEN if is_taken else Ending.REJECTED


def _retry_after_s(header: str) -> float | None:
    try:
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
            return min(float(header), 1e9)
        if not header:
            return None
        date = parsedate_tz(header)
        return max(mktime_tz(date) - time.time(), 0.0) if date else None
    except (ValueError, OverflowError, OSError):
        return None
