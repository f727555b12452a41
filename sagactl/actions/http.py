"""One attempt at an HTTP request, and what its end means."""

import re
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from http import HTTPStatus
from urllib.parse import urlsplit

from sagactl.actions.http_requests import build
from sagactl.actions.replies import NoReplyError, Reply
from sagactl.actions.results import excerpt, not_started, start_of_unfinished
from sagactl.actions.transport import NotConnectedError, Sink, TimedOutError, Transport, WireRequest
from sagactl.core.calls import Call, Effect, Outcome, Role
from sagactl.core.event_data import Result
from sagactl.core.requests import GuessedUrl, HttpRequest, Tls
from sagactl.core.vault import Vault

_NOT_NOW = (408, 425, 429)
_ALREADY_EXISTS = (409, 412)
_NOT_HANDLED = 503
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
        send: Send = partial(self._exchange, call, spec, vault, transport)
        if spec.paging:
            from sagactl.actions.http_pages import read_pages

            return await read_pages(request, spec.paging, send)
        if "body_file" in spec.payload or "multipart" in spec.payload:
            send = partial(_upload, call, spec, send)
        if spec.save_to:
            from sagactl.actions.http_downloads import Download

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
            return Outcome(Effect.NONE, error=message, retryable=True)
        except TimedOutError:
            message = f"timed out after {call.timeout_s:.3g}s"
            if settle_s := call.action.settle_s:
                message += f", and no answer came in {settle_s:.3g}s more"
            return _unanswered(message)
        except NoReplyError as error:
            return _unanswered(f"no reply: {error}")
        outcome, took_s = _judge(call, spec, reply, vault), time.monotonic() - sent_at
        if call.action.settle_s and took_s > call.timeout_s and outcome.effect is Effect.APPLIED:
            message = f"timed out after {call.timeout_s:.3g}s, and took effect after {took_s:.3g}s"
            return outcome._replace(error=message, late=True)
        return outcome

    def _transport(self, tls: Tls, timeout_s: float) -> Transport:
        # Connecting gives up first, so that a host that never answers leaves no doubt.
        settings = (tls, min(timeout_s * 0.9, _LONGEST_CONNECT_S))
        if settings not in self._transports:
            self._transports[settings] = Transport(*settings)
        return self._transports[settings]

    async def close(self) -> None:
        for transport in self._transports.values():
            transport.close()


async def _upload(call: Call, spec: HttpRequest, send: Send, request: WireRequest) -> Outcome:
    from sagactl.actions.http_uploads import Upload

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


def _unanswered(error: str) -> Outcome:
    return Outcome(Effect.IN_DOUBT, error=error, retryable=True, unanswered=True)


def _judge(call: Call, spec: HttpRequest, reply: Reply, vault: Vault) -> Outcome:
    action, status, headers = call.action, reply.status, reply.headers
    text, garbled = reply.text()
    result: Result = {"status": status, "headers": headers, "text": text}
    if fault := reply.incomplete:
        text = start_of_unfinished(text, vault)
        result |= {"text": text, "incomplete": {"text": fault}}
    elif garbled:
        result["incomplete"] = {"text": garbled}
    if status == 404 and isinstance(spec.url, GuessedUrl) and call.role is not Role.FORWARD:
        source = spec.url.source
        error = (
            f"HTTP 404, which may only mean that the slashes in {source} were sent as %2F; write "
            f"`{source} | path` to keep them, or `{source} | urlencode` if that is meant"
        )
        return Outcome(Effect.NONE, result, error)
    if status in action.ok or (200 <= status < 300 and status not in action.refused):
        return Outcome(Effect.APPLIED, result)

    error = f"HTTP {status} {_REASONS.get(status, '')}".strip()
    # A redirect, or a success that the file refuses, may hold the sensitive value itself.
    if status >= 400 or not action.sensitive:
        error += excerpt(text, vault)
    exists = status in _ALREADY_EXISTS and call.in_doubt
    retry_after_s = _retry_after_s(headers.get("retry-after", ""))
    if status in action.refused:
        return Outcome(Effect.NONE, result, error, refused=True, exists=exists)
    if status in _NOT_NOW:
        return Outcome(Effect.NONE, result, error, retryable=True, retry_after_s=retry_after_s)
    if status >= 500 or (status == 409 and call.in_doubt):
        return Outcome(
            Effect.IN_DOUBT,
            result,
            error,
            retryable=True,
            retry_after_s=retry_after_s,
            unhandled=status == _NOT_HANDLED,
            exists=exists,
            unanswered=status in _FROM_GATEWAY,
        )
    if status < 400:
        return Outcome(Effect.IN_DOUBT, result, f"{error} (redirects are not followed)")
    if status == 404 and call.role is Role.COMPENSATION:
        # Masked while it is whole: the path alone may be half of a secret.
        target = f"{spec.method} {vault.mask(spec.url).partition('?')[0]}"
        error += f" ({target}; if that means there was nothing to undo, add `ok: [404]`)"
    return Outcome(Effect.NONE, result, error, exists=exists)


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
