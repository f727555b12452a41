"""Keeps the pages from the machine's other users, who can reach loopback too.

The token travels in a header. A cookie would go to every port of the host, and a part of the
address would be in every link that people copy.
"""

import secrets

from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from sagactl.web.rendering import render

# A browser cannot add a header as it follows a link, so it gets a script that asks again.
_UNLOCKING_PAGE = '<!doctype html><script src="/static/unlock.js"></script>'


def new_token() -> str:
    return secrets.token_hex(24)


class RequireToken:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._expected = app, f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] == "http" and not scope["path"].startswith("/static/"):
            headers = Request(scope).headers
            given = headers.get("Authorization", "")
            if not given and "text/html" in headers.get("Accept", ""):
                answer = HTMLResponse(_UNLOCKING_PAGE)
            elif not secrets.compare_digest(given.encode(), self._expected):
                answer = HTMLResponse(
                    render("locked.html", {}), 401, {"WWW-Authenticate": "Bearer"}
                )
        await answer(scope, receive, send)
