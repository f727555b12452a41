"""Splits the broker's URL into its servers, and each of those from its credentials."""

import re
from urllib.parse import unquote

from msgspec import Struct

from sagactl.errors import UsageError

# Not `urlsplit`, which ends a password at its first `/`, `?` or `#`.
_SERVER = (
    r"\s*(?:(?P<scheme>nats|tls)://|(?!\w+://))(?:(?P<log_in>(?:(?!,\s*\w+://).)*?)@)??"
    r"(?P<host>\[[\w:.%]+\]|[\w.-]+)(?::(?P<port>[0-9]{1,5}))?/?\s*(?:,|\Z)"
)


class Server(Struct, frozen=True):
    # It holds no credentials.
    url: str
    # `user` and `password`, or `token`, or nothing.
    log_in: dict[str, str]


def servers_in(text: str) -> list[Server]:
    servers: list[Server] = []
    while text or not servers:
        found = re.match(_SERVER, text, re.IGNORECASE)
        if found is None or not 0 < int(found["port"] or 1) < 2**16:
            raise UsageError("the broker's URL must be like nats://[USER:PASSWORD@]HOST[:PORT]")
        port = f":{found['port']}" if found["port"] else ""
        url = f"{(found['scheme'] or 'nats').lower()}://{found['host']}{port}"
        servers.append(Server(url, _log_in(found["log_in"] or "")))
        text = text[found.end() :]
    return servers


def _log_in(text: str) -> dict[str, str]:
    user, colon, password = text.partition(":")
    if colon:
        return {"user": unquote(user), "password": unquote(password)}
    return {"token": unquote(text)} if text else {}


def without_credentials(text: str) -> str:
    return ",".join(server.url for server in servers_in(text))
