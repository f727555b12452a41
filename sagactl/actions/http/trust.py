"""libcurl's options for the authorities that a request trusts, and for its own certificate."""

import os
import sys

import pycurl

from sagactl.core.rendered import Tls


def tls_options(tls: Tls) -> dict[int, object]:
    """None clears an option. The files are read when a connection needs them, and no sooner."""
    get = os.environ.get
    file, folder = get("SSL_CERT_FILE") or get("CURL_CA_BUNDLE"), get("SSL_CERT_DIR")
    options: dict[int, object] = {}
    if file or folder:
        options |= {pycurl.PROXY_CAINFO: _path(file), pycurl.PROXY_CAPATH: _path(folder)}
    if tls.ca:
        file, folder = tls.ca, None
    if file or folder:
        options |= {pycurl.CAINFO: _path(file), pycurl.CAPATH: _path(folder)}
    elif sys.platform == "darwin":
        # The keychain. Elsewhere this only has the bundle read again for each connection.
        options[pycurl.SSL_OPTIONS] = pycurl.SSLOPT_NATIVE_CA
    if tls.cert:
        # With no password at all, OpenSSL would ask the terminal for that of an encrypted key.
        options |= {pycurl.SSLCERT: _path(tls.cert), pycurl.KEYPASSWD: ""}
    if tls.key:
        options[pycurl.SSLKEY] = _path(tls.key)
    return options


def _path(text: str | None) -> bytes | None:
    return os.fsencode(text) if text else None
