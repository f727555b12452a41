"""From what a step asks for to the request that is sent."""

import re
from functools import lru_cache
from typing import Any

import httpx

from sagactl.actions.http.transport import WireRequest
from sagactl.core.calls import Call
from sagactl.core.rendered import HttpRequest
from sagactl.core.values.model import JsonWriter

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_to_json = JsonWriter(is_ascii=False, is_compact=True, allow_nan=False)


def build(call: Call, spec: HttpRequest) -> WireRequest:
    address, login = _parse_url(spec.url)
    headers = {
        "idempotency-key": call.key,
        "saga-forward-key": call.forward_key,
        "saga-id": call.run.run_id,
        "saga-step": call.step,
        "saga-direction": call.direction,
        "traceparent": call.traceparent,
    }
    # It belongs with our `traceparent`, and not with one that the step sets.
    if call.run.trace_state and "traceparent" not in map(str.lower, spec.headers):
        headers["tracestate"] = call.run.trace_state
    if spec.query:
        url, added = httpx.URL(address), str(httpx.QueryParams(spec.query)).encode()
        try:
            address = str(url.copy_with(query=b"&".join(filter(None, (url.query, added)))))
        except httpx.InvalidURL as error:
            raise _bad_url(error) from None
    if login := spec.auth or login:
        headers["authorization"] = _basic(*login)
    content_type, body = _encode(spec.payload)
    if content_type:
        headers["content-type"] = content_type
    for name, value in spec.headers.items():
        headers[name.lower()] = value = value.strip()
        if not _TOKEN.fullmatch(name):
            raise ValueError(f"{name!r} cannot be the name of a header")
        if _CONTROL.search(value):
            raise ValueError(f"header {name} has a line break or a control character in it")
    if not _TOKEN.fullmatch(spec.method):
        raise ValueError(f"{spec.method!r} cannot be a method")
    return WireRequest(
        spec.method.upper(), address, headers, body, call.timeout_s + call.action.settle_s
    )


def _encode(payload: dict[str, Any]) -> tuple[str | None, bytes]:
    """A body's content type and bytes."""
    if "json" in payload:
        return "application/json", _to_json(payload["json"]).encode(errors="surrogateescape")
    if "form" in payload:
        form = httpx.Request("POST", "", data=payload["form"])
        # httpx gives an empty form no type.
        return form.headers.get("content-type", "application/x-www-form-urlencoded"), form.read()
    return None, str(payload.get("body", "")).encode(errors="surrogateescape")


@lru_cache(maxsize=256)
def _parse_url(text: str) -> tuple[str, tuple[str, str] | None]:
    """The URL less its user and password, and those two."""
    try:
        url = httpx.URL(text)
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("the URL does not start with http:// or https:// and a host")
        if not url.userinfo:
            return str(url), None
        return str(url.copy_with(userinfo=b"")), (url.username, url.password)
    except httpx.InvalidURL as error:
        raise _bad_url(error) from None


@lru_cache(maxsize=16)
def _basic(username: str, password: str) -> str:
    flow = httpx.BasicAuth(username, password).auth_flow(httpx.Request("GET", ""))
    return next(flow).headers["authorization"]


def _bad_url(error: Exception) -> ValueError:
    # What follows the colon is a piece of the URL, which may be a piece of its password.
    return ValueError(str(error).partition(":")[0])
