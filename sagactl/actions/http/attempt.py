"""One attempt at an HTTP request. The code for files and pages is imported only when needed."""

import asyncio
import time
from contextlib import ExitStack
from functools import partial
from urllib.parse import urlsplit

from msgspec.structs import replace

from sagactl.actions.http.building import build
from sagactl.actions.http.outcomes import judge
from sagactl.actions.http.replies import NoReplyError
from sagactl.actions.http.transport import (
    NotConnectedError,
    Send,
    TimedOutError,
    Transport,
    WireRequest,
)
from sagactl.actions.results import not_started
from sagactl.core.calls import Call
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.rendered import HttpRequest, Tls
from sagactl.secrets.masking.vault import Vault

_EXPECTATION_FAILED = 417
_LONGEST_CONNECT_S = 10.0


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
        send: Send = partial(_exchange, call, spec, vault, transport)
        if spec.paging:
            from sagactl.actions.http.pages import PageSender, read_pages

            pages = PageSender(call, spec, request, send, self._sleep)
            return await read_pages(request.url, spec.paging, pages.ask)
        if "body_file" in spec.payload or "multipart" in spec.payload:
            send = partial(_upload, call, spec, send)
        if spec.save_to:
            from sagactl.actions.http.downloads import Download

            return await Download(call, spec.save_to, request).attempt(send)
        return await send(request)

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
            transport.close()


async def _exchange(
    call: Call, spec: HttpRequest, vault: Vault, transport: Transport, request: WireRequest
) -> Outcome:
    sent_at = time.monotonic()
    try:
        reply = await transport.send(request)
    except ValueError as error:
        return not_started(f"cannot build the request: {error}")
    except NotConnectedError as error:
        host = urlsplit(request.url).netloc.rpartition("@")[2]
        return Outcome(Ending.UNAVAILABLE, error=f"could not connect to {host}: {error}")
    except TimedOutError:
        message = f"timed out after {call.timeout_s:.3g}s"
        if settle_s := call.action.settle_s:
            message += f", and no answer came in {settle_s:.3g}s more"
        return Outcome(Ending.UNANSWERED, error=message)
    except NoReplyError as error:
        return Outcome(Ending.UNANSWERED, error=f"no reply: {error}")
    outcome, took_s = judge(call, spec, reply, vault), time.monotonic() - sent_at
    if call.action.settle_s and took_s > call.timeout_s and outcome.effect is Effect.APPLIED:
        message = f"timed out after {call.timeout_s:.3g}s, and took effect after {took_s:.3g}s"
        return replace(outcome, ending=Ending.LATE, error=message)
    return outcome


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
        again = replace(request, may_ask_first=False, timeout_s=ends_at - time.monotonic())
        return await _upload(call, spec, send, again)
    return outcome
