"""Builds the request that is sent from what a step asks for.

httpx checks and encodes URLs, queries and forms. Loading it adds a third to a short run, so it is
imported only for a request that has something to encode.
"""

import re
from base64 import b64encode
from functools import lru_cache
from typing import Any

from sagactl.actions.http.transport import WireRequest
from sagactl.core.calls import Call
from sagactl.core.rendered import HttpRequest
from sagactl.core.values.model import JsonWriter

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
# A URL that httpx would accept and leave exactly as it is.
_PLAIN_URL = re.compile(
    rf"""
    https?:// (?: (?!xn--)[a-z][a-z0-9._-]* | {_OCTET}(?:\.{_OCTET}){{3}} )
    (?: :(?!80\b|443\b)[1-9]\d{{0,4}} )?
    (?: /(?!\.)[\w~.%:@,=+-]* )*
    (?: \?[\w~.%:@,=+&/-]+ )?
    """,
    re.VERBOSE | re.ASCII,
)
_LONGEST_PLAIN_URL = 2048
_to_json = JsonWriter(is_ascii=False, is_compact=True, allow_nan=False)


def build(call: Call, spec: HttpRequest) -> WireRequest:
    is_plain = len(spec.url) <= _LONGEST_PLAIN_URL and _PLAIN_URL.fullmatch(spec.url)
    address, login = (str.__str__(spec.url), None) if is_plain else _parse_url(spec.url)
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
        address = _with_query(address, spec)
    if login := spec.auth or login:
        headers["authorization"] = f"Basic {b64encode(b':'.join(map(str.encode, login))).decode()}"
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
        import httpx

        form = httpx.Request("POST", "", data=payload["form"])
        # httpx gives an empty form no type.
        return form.headers.get("content-type", "application/x-www-form-urlencoded"), form.read()
    return None, str(payload.get("body", "")).encode(errors="surrogateescape")


@lru_cache(maxsize=256)
def _parse_url(text: str) -> tuple[str, tuple[str, str] | None]:
    """The URL less its user and password, and those two."""
    import httpx

    try:
        url = httpx.URL(text)
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("the URL does not start with http:// or https:// and a host")
        if not url.userinfo:
            return str(url), None
        return str(url.copy_with(userinfo=b"")), (url.username, url.password)
    except httpx.InvalidURL as error:
        raise _bad_url(error) from None


def _with_query(address: str, spec: HttpRequest) -> str:
    import httpx

    url, added = httpx.URL(address), str(httpx.QueryParams(spec.query)).encode()
    try:
        return str(url.copy_with(query=b"&".join(filter(None, (url.query, added)))))
    except httpx.InvalidURL as error:
        raise _bad_url(error) from None


def _bad_url(error: Exception) -> ValueError:
    # What follows the colon is a piece of the URL, which may be a piece of its password.
    return ValueError(str(error).partition(":")[0])
