"""A service that keeps JSON documents, and a password in each that it never was sent."""

import json

PASSWORD = "only-the-server-knows-7Qx"
# Too short to be masked where it is echoed, so it shows if a reading itself does.
PIN = "zq9"


class Things(dict):
    """The documents by path. A write is answered with its document, less the pin."""

    def __init__(self, server):
        self.url, server.default = server.url, self.answer

    def add(self, path, **fields):
        self[path] = {"password": PASSWORD, "pin": PIN, **fields}
        return dict(self[path])

    def answer(self, handler):
        method, path = handler.seen.method, handler.seen.path
        if method != "PUT" and path not in self:
            return 404, "no such thing"
        if method == "GET":
            return 200, self[path]
        if method == "DELETE":
            del self[path]
            return 204
        kept = {k: v for k, v in self.get(path, {}).items() if k in ("password", "pin")}
        self[path] = (self[path] if method == "PATCH" else kept) | json.loads(handler.seen.body)
        return 200, {name: value for name, value in self[path].items() if name != "pin"}
