"""The dashboard's addresses, and what answers each."""

import time
from collections.abc import Callable
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from sagactl.errors import JournalError, UsageError
from sagactl.journal.reader import PrunedError, Reader
from sagactl.web.access import RequireToken
from sagactl.web.batch_page import batch_page
from sagactl.web.home_page import home_page
from sagactl.web.query import Query
from sagactl.web.rendering import render
from sagactl.web.run_page import run_page

# Any other name may be a web site's, pointed at loopback so that its scripts can read the pages.
_OWN_HOSTS = ["127.0.0.1", "localhost"]


def create_app(
    open_reader: Callable[[], Reader], name: str, journal_option: str, token: str
) -> Starlette:
    """Each request opens its own reader, so the journal may come to exist at any time."""

    def page(
        request: Request, template: str, values: dict[str, object], code: int = 200
    ) -> Response:
        common = {"journal": name, "query": Query(request.query_params), "now": time.time()}
        return HTMLResponse(render(template, common | values), code)

    def problem(request: Request, status: HTTPStatus, error: object, title: str = "") -> Response:
        values: dict[str, object] = {"title": title or status.phrase, "message": str(error)}
        return page(request, "problem.html", values, status)

    def home(request: Request) -> Response:
        with open_reader() as reader:
            values = home_page(reader, Query(request.query_params), time.time())
        return page(request, "home.html", values)

    def run(request: Request) -> Response:
        reference = request.path_params["reference"]
        with open_reader() as reader:
            try:
                record = reader.find(reference)
            except PrunedError as error:
                return problem(request, HTTPStatus.GONE, error, "This run has been pruned")
            except UsageError as error:
                return problem(request, HTTPStatus.NOT_FOUND, error)
            if record.id != reference:
                return RedirectResponse(f"/runs/{record.id}")
            query = Query(request.query_params)
            values = run_page(reader, record, query, journal_option, time.time())
        return page(request, "run.html", values)

    def batch(request: Request) -> Response:
        reference = request.path_params["reference"]
        with open_reader() as reader:
            if (found := reader.find_batch(reference)) is None:
                return problem(request, HTTPStatus.NOT_FOUND, f"no batch '{reference}' in {name}")
            query = Query(request.query_params)
            values = batch_page(reader, found, query, journal_option, time.time())
        return page(request, "batch.html", values)

    return Starlette(
        routes=[
            Route("/", home),
            Route("/runs/{reference}", run),
            Route("/batches/{reference}", batch),
            Mount("/static", StaticFiles(packages=[("sagactl.web", "static")])),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=_OWN_HOSTS),
            Middleware(RequireToken, token),
        ],
        exception_handlers={
            404: lambda request, _: problem(request, HTTPStatus.NOT_FOUND, "No such page."),
            UsageError: lambda request, error: problem(request, HTTPStatus.BAD_REQUEST, error),
            JournalError: lambda request, error: problem(
                request, HTTPStatus.SERVICE_UNAVAILABLE, error
            ),
        },
    )
