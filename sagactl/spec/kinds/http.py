"""`http`: one request."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote_plus, urlencode

from sagactl.core.plan import ExpressionError, Names
from sagactl.core.rendered import HttpRequest, Tls
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.model import as_text
from sagactl.errors import did_you_mean
from sagactl.secrets.masking.tokens import MASK
from sagactl.spec.checking.schema_parts import (
    AUTH,
    HEADERS,
    SCALAR,
    TEXT,
    WORDS,
    about,
    hinted,
    map_of,
    record,
)
from sagactl.spec.default_headers import has_own_login
from sagactl.spec.kinds.base import (
    ActionKind,
    Sender,
    Surroundings,
    detail_lines,
    entry_lines,
)
from sagactl.spec.kinds.http_files import (
    FILE_KEYS,
    check_files,
    destination_template,
    files_of,
    multipart_template,
    path_template,
)
from sagactl.spec.kinds.http_pages import PAGINATE, check_pages, paging_template
from sagactl.spec.language.templates import (
    OPENING,
    bare_expression,
    data_template,
    fields_template,
    origin_template,
    split,
    text_template,
    texts_template,
    url_template,
)
from sagactl.spec.problems import Finding, Path, at_most_one
from sagactl.spec.saga import ActionSpec, HttpSpec

if TYPE_CHECKING:
    from sagactl.actions.command.attempt import Commands

_PAYLOAD_KEYS = ("json", "form", "body", "body_file", "multipart")
_USUAL_FIELDS = ("status", "headers", "text", "json")
_FIELDS_BY_KEY = {
    "body_file": ("size", "sha256"),
    "save_to": ("path", "size", "sha256"),
    "paginate": ("items", "pages"),
}
_FILE_TIMEOUT_S, _PAGES_TIMEOUT_S = 3600, 300
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
# HTTP defines these as safe to send twice.
_IDEMPOTENT_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE")
_JSON_AS_TEXT = (
    "'json' is text that holds JSON, which would be sent as one quoted string; give it the mapping "
    "itself, as in `json: {size: 1}` or `json: ${{ steps.ID.json }}`, or send the text with `body` "
    "and a Content-Type"
)
_NO_TLS = Tls()
_FIELDS = map_of({"type": [*SCALAR, "array"], "items": TEXT})
_BODY = record(
    {
        "url": about("Where to send it.", WORDS),
        "method": about("By default GET, or POST if there is a body.", WORDS),
        "headers": HEADERS,
        "query": about("Added to the URL's own query; a list repeats the name.", _FIELDS),
        "json": about("A JSON body.", {}),
        "form": about("A form body.", _FIELDS),
        "body": about("A text body.", hinted(TEXT, "for data, use json or form")),
        **FILE_KEYS,
        "paginate": PAGINATE,
        "auth": about(
            "Basic authentication, or `null` for none.", AUTH | {"type": ["object", "null"]}
        ),
        "tls": about(
            "PEM files, relative to the saga.", record({"ca": WORDS, "cert": WORDS, "key": WORDS})
        ),
    },
    "url",
    hint="write it as {url: …}",
)


class Http(ActionKind[HttpSpec, HttpRequest]):
    key = "http"
    schema = about("Sends one request.", _BODY)
    result_fields = (*_USUAL_FIELDS, "path", "size", "sha256", "items", "pages")
    text_fields = ("text", "path", "sha256")
    number_fields = ("status", "size", "pages")
    output_field = "text"
    attempts = 5
    can_settle = True

    def check(self, action: ActionSpec, path: Path, around: Surroundings) -> Iterator[Finding]:
        http = self.body(action)
        if "poll" in action and method_of(http) in ("POST", "PATCH") and "idempotent" not in action:
            message = (
                "each round of this poll sends the request again under a new key, and so acts "
                "again; poll a GET in a step of its own, or say `idempotent: true`"
            )
            yield Finding((*path, "poll"), message, is_warning=True, at_key=True)
        yield from check_files(action, path, method_of(http))
        is_plain_get = method_of(http) == "GET" and http.keys().isdisjoint(_PAYLOAD_KEYS)
        yield from check_pages(http, path, is_plain_get)
        path = (*path, "http")
        yield from at_most_one(http, path, _PAYLOAD_KEYS)
        url, method = http.get("url", OPENING).strip(), http.get("method", "GET").upper()
        if not url.startswith(OPENING) and not re.match(r"https?://[^/]", url, re.IGNORECASE):
            yield Finding((*path, "url"), "a URL starts with http://, https:// or a placeholder")
        if method not in _METHODS and OPENING not in method:
            suggestion = did_you_mean(method, _METHODS)
            if suggestion or not re.fullmatch("[A-Z-]+", method):
                yield Finding((*path, "method"), f"'{method}' is not a method{suggestion}")
        if _is_encoded_already(http.get("json")):
            yield Finding((*path, "json"), _JSON_AS_TEXT)
        if "key" in http.get("tls", ()) and "cert" not in http["tls"]:
            yield Finding((*path, "tls"), "'key' needs 'cert'")

    def template(self, action: ActionSpec, around: Surroundings) -> Callable[[Names], HttpRequest]:
        http, folder, home = self.body(action), around.folder, around.home
        method, url = text_template(method_of(http)), url_template(http["url"])
        headers = texts_template(headers_of(http, around))
        query, payload = _form_template(http.get("query", {})), _payload_template(http, folder)
        usual = None if has_own_login(http) else around.defaults.get("auth")
        auth = texts_template(login) if (login := http.get("auth") or usual) else None
        tls = texts_template(http["tls"]) if "tls" in http else None
        save_to = destination_template(http, folder) if "save_to" in http else None
        paging = paging_template(http) if "paginate" in http else None
        guarded = home.header_taken_by(http) if home else None

        def render(names: Names) -> HttpRequest:
            target = url(names)
            if home and guarded:
                home.check_in_run(guarded, target, names)
            given = auth and auth(names)
            files = tls and {key: os.path.join(folder, path) for key, path in tls(names).items()}
            return HttpRequest(
                method(names).upper(),
                target,
                headers(names),
                query(names),
                payload(names),
                (given["username"], given["password"]) if given else None,
                Tls(**files) if files else _NO_TLS,
                save_to(names) if save_to else None,
                paging(names) if paging else None,
            )

        return render

    def preview(self, request: HttpRequest) -> Fields:
        url = request.url
        if request.query:
            query = urlencode(request.query, doseq=True, safe="*")
            url += "&" if "?" in url else "?"
            # What is not known yet stands between ‹ and ›, and stays readable.
            url += re.sub("%E2%80%B9.*?%E2%80%BA", lambda match: unquote_plus(match[0]), query)
        auth = f"{request.auth[0]}:{MASK}" if request.auth else None
        head: Fields = {"method": request.method, "url": url, "headers": request.headers}
        fields: Fields = {**head, "auth": auth, **request.payload}
        if request.save_to:
            fields["save_to"], fields["overwrite"] = request.save_to
        if request.paging:
            fields["paginate"] = request.paging.shown
        return fields

    def lines(self, preview: Fields) -> list[str]:
        return [
            f"{preview['method']} {preview['url']}",
            *entry_lines(preview.get("headers"), ": "),
            *detail_lines(preview, "auth", *_PAYLOAD_KEYS, "save_to", "overwrite", "paginate"),
        ]

    def sender(self, commands: "Commands") -> Sender[HttpRequest]:
        from sagactl.actions.http.sender import HttpSender

        return HttpSender(commands)

    def fields_of(self, action: ActionSpec) -> tuple[str, ...]:
        http = self.body(action) or {}
        more = (field for key, fields in _FIELDS_BY_KEY.items() if key in http for field in fields)
        return tuple(dict.fromkeys((*_USUAL_FIELDS, *more)))

    def usual_timeout_s(self, action: ActionSpec) -> float:
        http = self.body(action)
        if "paginate" in http:
            return _PAGES_TIMEOUT_S
        return _FILE_TIMEOUT_S if files_of(http) else self.timeout_s

    def is_safe_to_repeat(self, around: Surroundings, is_undone_by_key: bool) -> bool:
        is_safe = is_undone_by_key or method_of(self.body(around.step)) in _IDEMPOTENT_METHODS
        return around.defaults.get("idempotent", is_safe)

    def only_reads(self, action: ActionSpec) -> bool:
        http = self.body(action)
        return method_of(http) in ("GET", "HEAD") and "save_to" not in http

    def needs_folder(self, action: ActionSpec) -> bool:
        http = self.body(action)
        files = (*http.get("tls", {}).values(), *files_of(http))
        return any(not file.startswith(("/", "$")) for file in files)

    def origin(self, action: ActionSpec) -> Callable[[Names], str]:
        return origin_template(self.body(action)["url"])

    def targets(self, undo: ActionSpec, around: Surroundings) -> list[str]:
        """Its path, or else a lone field that is sent where the step's own request went."""
        http, own = self.body(undo), around.step.get("http", {})
        fields = [value for _, value in parse_qsl(http["url"].partition("?")[2])]
        for part in (http.get(key, {}) for key in ("query", *_PAYLOAD_KEYS)):
            fields += map(str, part.values() if isinstance(part, dict) else [part])
        # A POST may add a verb, as in /bookings/cancel. Any other addition could be a name.
        base, _, last = path_of(http).rpartition("/")
        is_verb = method_of(http) == "POST" and OPENING not in last and base == path_of(own)
        is_lone = len(fields) == 1 and (is_verb or path_of(http) == path_of(own))
        return fields if is_lone else [path_of(http)]


def path_of(http: HttpSpec) -> str:
    """Its URL as written, up to the query."""
    parts = split(http.get("url", "").strip())
    texts = (part if isinstance(part, str) else f"{OPENING} {part.source} }}}}" for part in parts)
    return re.split(r"\?(?![^{]*\}\})", "".join(texts))[0].rstrip("/")


def method_of(http: HttpSpec) -> str:
    method = http.get("method", "GET" if http.keys().isdisjoint(_PAYLOAD_KEYS) else "POST")
    return method if OPENING in method else method.upper()


def is_download(action: ActionSpec) -> bool:
    """Whether its only effect is the file that it saves."""
    http = action.get("http", {})
    return "save_to" in http and method_of(http) == "GET"


def headers_of(http: HttpSpec, around: Surroundings) -> dict[str, str]:
    """Its own and the saga's defaults."""
    layers = (around.defaults.get("headers", {}), http.get("headers", {}))
    by_name = {name.lower(): (name, value) for layer in layers for name, value in layer.items()}
    return {name: value for name, value in by_name.values() if value is not None}


def _payload_template(http: HttpSpec, folder: str) -> Callable[[Names], Fields]:
    template: Callable[[Names], Value]
    if "json" in http:
        key, template = "json", _json_template(http["json"])
    elif "form" in http:
        key, template = "form", _form_template(http["form"])
    elif "body" in http:
        key, template = "body", text_template(http["body"])
    elif "body_file" in http:
        key, template = "body_file", path_template(http["body_file"], folder)
    elif "multipart" in http:
        key, template = "multipart", multipart_template(http, folder)
    else:
        return lambda names: {}
    return lambda names: {key: template(names)}


def _json_template(value: Value) -> Callable[[Names], Value]:
    template = data_template(value)
    if not isinstance(value, str):
        return template

    def render(names: Names) -> Value:
        if _is_json_text(body := template(names)):
            raise ExpressionError(_JSON_AS_TEXT)
        return body

    return render


def _form_template(fields: Fields) -> Callable[[Names], dict[str, str | list[str]]]:
    """A query or a form, where a list repeats its name."""
    template = fields_template(fields)
    text = partial(as_text, fix="`or ''` at the end of its placeholder, or `or []` to leave it out")
    return lambda names: {
        name: [text(v, name) for v in value] if isinstance(value, list) else text(value, name)
        for name, value in template(names).items()
    }


def _is_json_text(value: Value) -> bool:
    return isinstance(value, str) and value.strip()[:1] + value.strip()[-1:] in ("{}", "[]")


def _is_encoded_already(body: Value) -> bool:
    if _is_json_text(body):
        return True
    with suppress(ExpressionError):
        return isinstance(body, str) and bare_expression(body).reading.last_call == "tojson"
    return False
