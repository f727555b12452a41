"""Tells a journal's URL from a path, and keeps the URL's password from being shown."""

import re
from urllib.parse import unquote

from sagactl.errors import UsageError

# As libpq splits it. What it would take otherwise, it may quote in an error, password and all.
_HOST = r"(?:\[[^\]@/]*\]|[^\[:,/?@]*)(?::\d*)?"
_URL = (
    r"(?P<scheme>postgres(?:ql)?://)(?:(?P<user>[^:@/?]*)(?::(?![^@]*[?&]password=)[^@/]*)?@)?"
    rf"(?P<place>{_HOST}(?:,{_HOST})*(?:/[^/?@]*)?)(?:\?(?P<query>[^@]*))?"
)
_SECRET_PARAMETER = "(?i)password|secret|scram"


class BadUrlError(UsageError):
    def __init__(self) -> None:
        super().__init__(
            "the journal's URL is not valid; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "and percent-encode any @ / ? & or % within a part"
        )


def is_url(address: str) -> bool:
    if address.startswith(("postgresql://", "postgres://")):
        return True
    # Taken for a path, a mistyped URL would put its password in a file's name and in messages.
    if re.search(r"(?i)://|^\s*postgres(ql)?:|(^|\s)(host|dbname|password)\s*=", address):
        raise UsageError("the journal must be the path of a file, or a postgresql:// URL")
    return False


def without_password(address: str) -> str:
    if not is_url(address):
        return address
    if (url := re.fullmatch(_URL, address)) is None:
        raise BadUrlError
    pairs = [pair.partition("=") for pair in (url["query"] or "").split("&") if pair]
    if not all(equals for _, equals, _ in pairs):
        raise BadUrlError
    kept = ["".join(pair) for pair in pairs if not re.search(_SECRET_PARAMETER, unquote(pair[0]))]
    user, query = f"{url['user']}@" if url["user"] else "", f"?{'&'.join(kept)}" if kept else ""
    return f"{url['scheme']}{user}{url['place']}{query}"
