"""Serves the dashboard on loopback."""

import os
import socket

import uvicorn
from starlette.applications import Starlette

from sagactl.errors import UsageError

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    # What steps print does not belong in a browser's cache.
    "Cache-Control": "no-store",
}


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another with "
            "--port, or any free one with --port 0"
        ) from None


def serve(app: Starlette, listener: socket.socket) -> None:
    """Until a signal ends it."""
    config = uvicorn.Config(
        app, headers=list(_HEADERS.items()), log_level="warning", server_header=False, ws="none"
    )
    uvicorn.Server(config).run([listener])
