"""A thing with fields, and the service and the commands that change it. Neither has faults."""

import json
from datetime import UTC, datetime

from tests.simulation.update_steps import WANTED

# So that a thing which is not there can be judged field by field too.
ABSENT = dict.fromkeys(("exists", "size", "label", "colour", "note", "owner"))
_AT_FIRST = {"exists": True, "size": "small", "colour": "red", "note": "old", "owner": "ada"}
_DEFAULTS = {"colour": "grey"}


class Setting:
    def __init__(self, traits):
        self._traits = traits
        self.fields = ABSENT | ({} if "absent" in traits else _AT_FIRST)
        self.fields |= WANTED if "as-wanted" in traits else {}
        self._writes = self._version = 7
        # An undo has changed it, and the program that uses it has yet to be told.
        self.needs_reload = False

    @property
    def shown(self):
        return {key: value for key, value in self.fields.items() if value and key != "exists"}

    @property
    def _time(self):
        return datetime.fromtimestamp(18e8 + self._writes, UTC).isoformat()

    def write(self, fields):
        """None deletes it."""
        is_new = not self.fields["exists"] and "versioned" in self._traits
        self._writes, self._version = self._writes + 1, 1 if is_new else self._version + 1
        known = {key: (fields or {}).get(key) for key in ABSENT}
        self.fields = dict(ABSENT) if fields is None else known | {"exists": True}

    def edit(self, fields):
        self.write(fields and (self.fields if self.fields["exists"] else _DEFAULTS) | fields)

    def serve(self, request):
        exists, etag = self.fields["exists"], f'"{self._writes}"'
        headers = {"etag": etag} if "etag" in self._traits else {}
        if not exists and request.method != "PUT":
            return 404, {}
        if request.method == "GET":
            return 200, self.shown | {"version": self._version, "updated": self._time}, headers
        is_stale = request.headers.get("if-match", etag) != etag
        if headers and (is_stale or (exists and "if-none-match" in request.headers)):
            return 412, {}
        if request.method == "DELETE":
            self.write(None)
            return 204, {}
        body = json.loads(request.body)
        is_checked = exists and "versioned" in self._traits
        if is_checked and body.get("version", self._version) != self._version:
            return 409, {}
        self.write((self.fields if request.method == "PATCH" else _DEFAULTS) | body)
        return 200 if exists else 201, {}

    def run(self, words, stops_halfway=False):
        """Returns the exit code and the output."""
        match words:
            case ["get", form]:
                time = {"time": self._time} if form == "timed" else {}
                printed = json.dumps({"fields": self.shown} | time)
                return (0, printed) if self.fields["exists"] else (1, "")
            case ["set"]:
                self.write(self.fields | ({"size": WANTED["size"]} if stops_halfway else WANTED))
            case ["reload"]:
                self.needs_reload &= stops_halfway
            case ["remove"]:
                self.write(None)
            case ["put-back", what, printed]:
                old = ABSENT | json.loads(printed)["fields"]
                keys = {"size": ["size"], "rest": old.keys() - {"size"}, "all": old}[what]
                keys = {"size"} & set(keys) if stops_halfway else keys
                self.write(self.fields | {key: old[key] for key in keys})
        return int(stops_halfway), ""
