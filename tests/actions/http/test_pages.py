import json
import random
from urllib.parse import parse_qs, parse_qsl, quote, urlsplit

import pytest

from sagactl.actions.http import pages as http_pages
from sagactl.actions.http.pages import next_link
from sagactl.core.outcomes import Effect, Ending
from sagactl.core.plan import ExpressionError
from sagactl.core.rendered import HttpRequest, Paging, Tls
from tests.support.attempts import attempt
from tests.support.server import Server


def read(url, param="", max_pages=100, has_next=False, **options):
    def field(name):
        return lambda page: json.loads(page["text"])[name]

    paging = Paging(field("data"), field("next") if has_next else None, param, max_pages, {})
    request = HttpRequest("GET", url, {}, {}, {}, ("me", "pw"), Tls(), None, paging)
    return attempt("http", request, **options)


def page(items, link=None, **more):
    return 200, {"data": items, **more}, {"Link": f'<{link}>; rel="next"'} if link else {}


@pytest.mark.parametrize(
    ("header", "link"),
    [
        ('</a>; rel="prev", </b?x=1,2;3>; rel="next"', "/b?x=1,2;3"),
        ("</b>;REL=Next", "/b"),
        ('</b>; title="a, <c>; rel=prev"; rel="last next"', "/b"),
        ('</a>; title="; rel=next", </b>; rel=next-archive', None),
        ("", None),
        ("</a>; rel=prev </b>; crossorigin; type=text/html; rel = 'next';", "/b"),
        ('</_next/a b?next=1>; rel=prev; title="the \\"next\\" one"; cursor=aNext==', None),
        ('</next> rel="prev" title="next, <c>; rel=next, d"', None),
        ("/a?next=1; rel=prev; title*=UTF-8''next", None),
        ('</a>; rel="https://nextcloud.example/owner"', None),
    ],
)
def test_the_link_header(header, link):
    assert next_link(header) == link


@pytest.mark.parametrize(
    "header",
    r"""</b>; rel="next,last"
    </b>; title=more rel="next"
    </b>; title= rel=next
    </b>; title="more; rel=next, </c>; rel="last"
    </b>; rel=\"next\"
    </b>; rel="next;"
    </b>; rel="next
    </b>; rel=&quot;next&quot;
    </b>; rel=nextPage
    </b>; rel="next/last"
    </b>; rel="http://www.iana.org/assignments/relation/next"
    </b>; next
    </b>, rel="next"
    </b; rel=next>
    </a>; rel=last /b rel=next
    </a>; rel="last"; /b; rel="next"
    </a>; rel="last"; b; rel=next""".splitlines(),
)
def test_a_link_to_the_next_page_that_is_not_well_made_is_refused(header):
    with pytest.raises(ExpressionError, match="speaks of a next page"):
        next_link(header.strip())


@pytest.mark.parametrize(
    ("pick", "param", "headers", "items"),
    [
        (None, "", {"Link": "<?page=3>; rel=next"}, [1, 3]),
        (None, "", {}, [1]),
        (lambda page: page["headers"].get("x-next"), "page", {"X-Next": "3"}, [1, 3]),
        (lambda page: page["pages"] + 1, "page", {}, [1]),
    ],
)
def test_no_content_ends_the_list_unless_its_headers_go_on(server, pick, param, headers, items):
    first = (200, [1], {"Link": "<?page=2>; rel=next", "X-Next": "2"})
    server.on("GET /", first, (204, b"", headers), (200, [3]))
    paging = Paging(lambda page: json.loads(page["text"]), pick, param, 3, {})
    request = HttpRequest("GET", f"{server.url}/", {}, {}, {}, None, Tls(), None, paging)
    assert json.loads(attempt("http", request).result["text"]) == items


def test_links_of_every_form_are_followed_with_the_login(server):
    server.on("GET /v/a", page([1], "b?n=%2F"))
    server.on("GET /v/b", page(None, "/c"))
    server.on("GET /c", page([], "?more"), page([2, {"é": 3}], f"{server.url}/d#x"))
    server.on("GET /d", page([4]))
    result = read(f"{server.url}/v/a?n=1").result
    assert (json.loads(result["text"]), result["pages"]) == ([1, 2, {"é": 3}, 4], 5)
    assert [s.path for s in server.requests] == ["/v/a?n=1", "/v/b?n=%2F", "/c", "/c?more", "/d"]
    assert all(seen.headers["Authorization"] for seen in server.requests)


def test_any_cursor_comes_back_as_the_same_text(server):
    luck = random.Random(3)
    cursors = [0, *(f"{n}" + "".join(luck.choices("&=+%/#? é:.\n", k=6)) for n in range(30))]
    server.on("GET /", *(page([n], next=cursor) for n, cursor in enumerate([*cursors, None])))
    result = read(f"{server.url}/?q=a%20b&after=start", "after", has_next=True).result
    assert json.loads(result["text"]) == list(range(32))
    queries = [parse_qs(urlsplit(seen.path).query) for seen in server.requests[1:]]
    assert queries == [{"q": ["a b"], "after": [str(cursor)]} for cursor in cursors]


def test_another_origin_gets_nothing(server):
    other = Server()
    try:
        for link in (other.url, other.url.removeprefix("http:"), f"https{server.url[4:]}"):
            server.default = page([1], link)
            outcome = read(server.url)
            assert (outcome.effect, outcome.retryable) == (Effect.NONE, False)
            assert "another origin" in outcome.error
        assert other.requests == []
    finally:
        other.stop()


@pytest.mark.parametrize(
    ("second", "error"),
    [
        (500, "HTTP 500"),
        (429, "HTTP 429"),
        (404, "HTTP 404"),
        (403, "HTTP 403"),
        ((200, {"data": [2]}, {"Link": '</c> rel="next"'}), "speaks of a next page"),
        ((200, {"data": [2]}, {"Link": '/c; rel="next"'}), "speaks of a next page"),
        (page([2], "/a"), "loop"),
        (page([2], "/c"), "more than 2 pages"),
        (page({"a": 1}), "`items` gives a mapping"),
        (page(["x" * 100]), "over the limit"),
    ],
)
def test_the_list_is_never_short(server, monkeypatch, second, error):
    monkeypatch.setattr(http_pages, "MAX_LIST_BYTES", 100)
    server.on("GET /a", page([1], "/b"))
    server.on("GET /b", second)
    outcome = read(f"{server.url}/a", max_pages=2, ok=frozenset([404]), refused=frozenset([403]))
    assert outcome.ending is Ending.REJECTED
    assert outcome.error.startswith("page 2: ")
    assert error in outcome.error


def test_a_list_that_may_be_missing_is_empty(server):
    server.default = (404, "no")
    assert read(server.url, ok=frozenset([404])).result["text"] == "[]"


def saga(server, next_page):
    return f"""
        vars: {{field: data}}
        steps:
          - id: list
            http:
              url: {server.url}/
              query: {{limit: 2}}
              paginate:
                items: result.json[vars.field]
                next: {next_page}
                param: after
            retry: {{backoff: 1ms}}
            expect: result.items | length == 3
          - {{id: each, foreach: steps.list.items, assert: item > 0}}
        outputs: {{all: "${{{{ steps.list.items | list }}}}", pages: "${{{{ steps.list.pages }}}}"}}
    """


@pytest.mark.slow
def test_a_page_that_fails_is_asked_for_again(cli, server):
    first = page([1, 2], next="007")
    server.on("GET /", first, 503, (200, b'{"data": [3.10]}'))
    result = cli.run(saga(server, "${{ result.json.next | default(none) }}"), code=0)
    assert result.json["outputs"] == {"all": [1, 2, 3.1], "pages": 2}
    assert "3.10" in result.stdout
    assert server.calls == ["GET /?limit=2", *["GET /?limit=2&after=007"] * 2]


@pytest.mark.slow
def test_a_misspelt_next_is_not_the_end_of_the_list(cli, server):
    server.default = page([1, 2, 3], next="x")
    assert "default(none)" in cli.run(saga(server, "result.json.nxt"), code=3).json["error"]


BY_OFFSET = """
    inputs: {api: {type: string}}
    secrets:
      TOKEN: {http: {url: "${{ inputs.api }}/token"}}
    steps:
      - id: list
        retry: {attempts: 2, backoff: 1ms}
        http:
          url: ${{ inputs.api }}/list
          headers: {Authorization: "${{ secrets.TOKEN }}"}
          paginate:
            next: result.items | length if result.json and result.pages < 99 else none
            param: offset
    outputs: {all: "${{ steps.list.items }}"}
"""


def test_a_list_is_read_by_offset_under_a_rate_limit_and_tokens_that_expire(cli, server):
    uses, served = {}, []

    def listing(handler):
        token = handler.headers["Authorization"]
        uses[token] = uses.get(token, 0) + 1
        if uses[token] > 3:
            return 401
        if sum(uses.values()) % 5 == 0:
            return 429, "", {"Retry-After": 0}
        served.append(int(parse_qs(urlsplit(handler.path).query).get("offset", [0])[0]))
        return 200, [*range(30)][served[-1] :][:2]

    server.on("GET /token", lambda handler: (200, f"token-number-{len(uses)}"))
    server.on("GET /list", listing)
    assert cli.run(BY_OFFSET, "-i", f"api={server.url}", code=0).json["outputs"]["all"] == [
        *range(30)
    ]
    assert served == [*range(0, 31, 2)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "paginate", ["{}", "{next: result.pages + 1 if result.pages < 7 else none, param: page}"]
)
def test_later_pages_get_the_new_token_in_their_query(cli, server, paginate):
    tokens, served = [], []

    def login(handler):
        tokens.append(f"a token/number+{len(tokens)}")
        return 200, tokens[-1]

    def listing(handler):
        query = dict(parse_qsl(urlsplit(handler.path).query))
        if query["token"] != f"a token/number+{len(served) // 2}":
            return 401
        served.append(number := int(query.get("page", 1)))
        link = f"<?page={number + 1}&token={quote(query['token'])}>; rel=next"
        return 200, [number], {"Link": link} if number < 7 else {}

    server.on("GET /token", login)
    server.on("GET /list", listing)
    saga = f"""
        secrets: {{TOKEN: {{http: {{url: "{server.url}/token"}}}}}}
        steps:
          - id: list
            http:
              url: {server.url}/list
              query: {{token: "${{{{ secrets.TOKEN }}}}"}}
              paginate: {paginate}
        outputs: {{all: "${{{{ steps.list.items }}}}"}}
    """
    assert cli.run(saga, code=0).json["outputs"]["all"] == served == [*range(1, 8)]
    assert len(tokens) == 4


@pytest.mark.slow
def test_a_page_that_breaks_off_is_asked_for_again(cli, server):
    def broken(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{")
        handler.close_connection = True

    server.on("GET /", page([1, 2], next="b"), broken, page([3]))
    result = cli.run(saga(server, "result.json.next | default(none)"), code=0)
    assert result.json["outputs"]["all"] == [1, 2, 3]
    assert server.calls == ["GET /?limit=2", *["GET /?limit=2&after=b"] * 2]
