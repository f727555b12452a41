"""Things on the test's server that can be read, replaced, patched and deleted."""

from sagactl.rehearsal.writes import merged


class Thing:
    """Like most servers, it adds fields of its own, and checks `If-Match`."""

    def __init__(self, server, path, fields=None):
        self.fields, self._version = fields, 1
        for method in ("GET", "PUT", "PATCH", "DELETE"):
            server.on(f"{method} {path}", self._answer)

    def _answer(self, handler):
        seen, etag = handler.seen, f'"{self._version}"'
        if self.fields is None and seen.method != "PUT":
            return 404
        if seen.method == "GET":
            return 200, self.fields | {"version": self._version}, {"ETag": etag}
        if seen.headers.get("If-Match", etag) != etag:
            return 412
        if seen.headers.get("If-None-Match") and self.fields is not None:
            return 412
        self._version += 1
        if seen.method == "DELETE":
            self.fields = None
        else:
            self.fields = merged(self.fields if seen.method == "PATCH" else {}, seen.json)
            self.fields.pop("version", None)
        return 204
