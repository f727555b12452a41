"""Reads every page of a list in one attempt. The list is whole, or the attempt fails."""

import re
import time
from collections.abc import Awaitable, Callable
from typing import cast
from urllib.parse import quote, unquote_plus

import httpx
from msgspec.structs import replace

from sagactl.actions.http.building import build
from sagactl.actions.http.transport import Send, WireRequest
from sagactl.actions.results import TOO_LONG, without_effect
from sagactl.core.calls import Call
from sagactl.core.event_data import Result
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.plan import ExpressionError
from sagactl.core.rendered import HttpRequest, Paging
from sagactl.core.values.json_types import Value
from sagactl.core.values.model import JsonWriter, as_text, kind_of_value

MAX_LIST_BYTES = 16 * 2**20
_NO_CONTENT, _UNAUTHORIZED = 204, 401
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_PARAMETER = rf'\s*;[\s;]*([\w*.-]+)(?:\s*=(?:\s*({_QUOTED}|[^\s;,"<]+))?)?'
# httpx's reader of this header splits a URL at `;` and misses `rel="next last"`.
_LINK = re.compile(
    rf"{_QUOTED}|<(?P<target>[^<>]*)>(?P<parameters>(?:{_PARAMETER})*)[\s;]*(?=[,<]|$)"
)
# What may hold the word "next" and not speak of a next page.
_BESIDE_THE_POINT = re.compile(
    rf"""
    <(?![^<>]*;\s*rel\s*=)[^<>]*>                                   # A link's target.
    | (?<![\w*.-])(?!rel)[\w*.-]+\s*=\s*(?:{_QUOTED}(?![^\s;,])|[^\s;,"=]+)  # A title, say.
    | (?:https?:/|(?<![^\s,]))/[^\s;,"]*(?<![/\#]next)(?![^\s;,"])  # A bare URL.
    | next-archive
    """,
    re.VERBOSE,
)
_to_json = JsonWriter(is_ascii=False, is_compact=True)


class PageSender:
    """Retries a page by itself, as a retry of the whole attempt could fail at the same page."""

    def __init__(
        self,
        call: Call,
        spec: HttpRequest,
        request: WireRequest,
        send: Send,
        sleep: Callable[[float], Awaitable[None]],
    ) -> None:
        self._call, self._renewed, self._request = call, spec.renewed, request
        self._send, self._sleep = send, sleep
        self._ends_at = time.monotonic() + request.timeout_s
        self._earlier_urls: set[str] = set()

    async def ask(self, url: str, number: int) -> Outcome:
        retry, failures, renewed = self._call.action.retry, 0, self._renewed
        while True:
            left_s = self._ends_at - time.monotonic()
            url = self._request.url if number == 1 else self._with_new_secrets(url)
            outcome = await self._send(replace(self._request, url=url, timeout_s=left_s))
            if renewed and (outcome.result or {}).get("status") == _UNAUTHORIZED:
                self._earlier_urls.add(self._request.url)
                self._request, renewed = build(self._call, await renewed()), None
                continue
            outcome = _unless_cut_short(outcome)
            if number == 1 or not outcome.retryable:
                return outcome
            if (failures := failures + 1) >= retry.attempts:
                return replace(outcome, ending=Ending.REJECTED)
            delay_s = max(retry.delay_s(failures, jitter=0.0), outcome.retry_after_s or 0.0)
            if time.monotonic() + delay_s >= self._ends_at:
                return outcome
            await self._sleep(delay_s)

    def _with_new_secrets(self, url: str) -> str:
        """A later page's URL has the first one's secrets, whether we built it or the service."""
        if not self._earlier_urls:
            return url
        (path, pairs), (new_path, new_pairs) = _split(url), _split(self._request.url)
        earlier = [*map(_split, self._earlier_urls)]
        stale = {unquote_plus(pair) for _, old_pairs in earlier for pair in old_pairs}
        stale -= {*map(unquote_plus, new_pairs)}
        new = {_name(pair): pair for pair in new_pairs}
        query = "&".join(new.get(_name(p), p) if unquote_plus(p) in stale else p for p in pairs)
        path = new_path if path in dict(earlier) else path
        return f"{path}?{query}" if query else path


def _split(url: str) -> tuple[str, list[str]]:
    path, _, query = url.partition("#")[0].partition("?")
    return path, query.split("&")


def _name(pair: str) -> str:
    return unquote_plus(pair.partition("=")[0])


def _unless_cut_short(outcome: Outcome) -> Outcome:
    page = outcome.result
    has_items = page and page["status"] < 300 and page["status"] != _NO_CONTENT
    if page and has_items and (why := page.get("incomplete", {}).get("text")):
        return Outcome(Ending.REJECTED if why == TOO_LONG else Ending.UNAVAILABLE, page, why)
    return outcome


async def read_pages(
    url: str, paging: Paging, ask: Callable[[str, int], Awaitable[Outcome]]
) -> Outcome:
    """The items are stored as the result's `text`, so all that guards a body guards them."""
    seen, size = {url}, 0
    texts: list[str] = []
    items: list[Value] = []
    while True:
        outcome = await ask(url, number := len(seen))
        page = outcome.result
        if page is None or outcome.effect is not Effect.APPLIED:
            return without_effect(_on_later_page(outcome, number) if number > 1 else outcome)
        if number > 1 and page["status"] >= 300:
            return Outcome(Ending.REJECTED, page, f"page {number}: HTTP {page['status']}")
        if page["status"] >= 300:
            break
        try:
            own = [] if page["status"] == _NO_CONTENT else _items(page | {"pages": number}, paging)
            if text := _to_json(own)[1:-1]:
                texts.append(text)
            items += own if paging.next else ()
            if (size := size + len(text.encode())) > MAX_LIST_BYTES:
                limit = f"the limit of {MAX_LIST_BYTES // 2**20} MiB"
                raise ExpressionError(f"the items are over {limit}; have `items` pick less of each")
            so_far = cast(Result, {**page, "pages": number, "items": items})
            if (following := _next_url(url, so_far, paging)) is None:
                break
            if following in seen:
                raise ExpressionError("its next page has been read already, so they go in a loop")
            if number == paging.max_pages:
                raise ExpressionError(f"there are more than {number:,} pages; raise `max_pages`")
        except ExpressionError as error:
            return Outcome(Ending.REJECTED, page, f"page {number}: {error}")
        seen.add(url := following)
    whole: Result = {"status": page["status"], "headers": page["headers"], "pages": number}
    return replace(outcome, result=whole | {"text": f"[{','.join(texts)}]"})


def _on_later_page(failure: Outcome, number: int) -> Outcome:
    # A probe would take a refusal to mean that the list is not there.
    ending = Ending.REJECTED if failure.ending is Ending.REFUSED else failure.ending
    return replace(failure, ending=ending, error=f"page {number}: {failure.error}")


def _items(page: Result, paging: Paging) -> list[Value]:
    items = paging.items(page)
    # Many services write an empty list as null.
    if items is not None and not isinstance(items, list):
        raise ExpressionError(
            f"`items` gives {kind_of_value(items)}; have it name the list, "
            "as in `items: result.json.data`"
        )
    return items or []


def _is_from_headers(pick: Callable[[Result], Value], page: Result) -> bool:
    def picked(page: Result) -> Value:
        try:
            return pick(page)
        except ExpressionError:
            return None

    return picked(page) not in (None, picked(page | {"headers": {}}))


def _next_url(url: str, page: Result, paging: Paging) -> str | None:
    # A 204 has no body for `next` to read, and it is what ends a `next` that only counts.
    if page["status"] == _NO_CONTENT and paging.next and not _is_from_headers(paging.next, page):
        paging = paging._replace(next=None, param="")
    value: Value = None if paging.next else next_link(page["headers"].get("link", ""))
    try:
        value = paging.next(page) if paging.next else value
    except ExpressionError as error:
        hint = "if the last page leaves it out, end `next` with `| default(none)`"
        raise ExpressionError(f"{error}; {hint}") from None
    if value is None or value is False or value == "":
        return None
    if kind_of_value(value) not in (("text", "a number") if paging.param else ("text",)):
        wanted = "a cursor" if paging.param else "a URL; for a cursor, add `param`"
        raise ExpressionError(f"`next` gives {kind_of_value(value)}, and not {wanted}")
    here = httpx.URL(url)
    try:
        if paging.param:
            return str(_with_cursor(here, paging.param, as_text(value, "next")))
        there = here.join(str(value)).copy_with(userinfo=b"", fragment=None)
    except (httpx.InvalidURL, ValueError):
        raise ExpressionError("its next page has no valid URL") from None
    if (there.scheme, there.netloc) != (here.scheme, here.netloc):
        raise ExpressionError(
            f"its next page is at another origin, {there.scheme}://{there.netloc.decode()}, "
            "which must not get this request's credentials"
        )
    return str(there)


def _with_cursor(url: httpx.URL, name: str, cursor: str) -> httpx.URL:
    """The rest of the query stays exactly as it was written."""
    pairs = url.query.decode().split("&")
    kept = [pair for pair in pairs if pair and _name(pair) != name]
    added = f"{quote(name, safe='')}={quote(cursor, safe='')}"
    return url.copy_with(query="&".join([*kept, added]).encode())


def next_link(header: str) -> str | None:
    for link in _LINK.finditer(header):
        parameters = re.findall(_PARAMETER, link["parameters"] or "")
        # Only a link's first `rel` counts.
        relations = next((value for name, value in parameters if name.lower() == "rel"), "")
        if "next" in relations.strip("\"'").lower().split():
            return link["target"].strip()
    # A list must not pass for whole because its link to the rest is misspelt.
    if "next" in _BESIDE_THE_POINT.sub(" ", header.lower()):
        raise ExpressionError(
            'its Link header speaks of a next page, but not as `<URL>; rel="next"`; '
            "pick the URL out of `result.headers.link` with `next`"
        )
    return None
