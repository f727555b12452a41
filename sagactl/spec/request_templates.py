"""Compiles the `http`, `shell` or `exec` of an action to a template for its request."""

import os
from collections.abc import Callable
from functools import partial, reduce
from typing import Any
from urllib.parse import quote

from sagactl.core.names import AS_PRINTED
from sagactl.core.plan import ExpressionError, Names, Placeholder, Template, UnknownYetError
from sagactl.core.requests import Command, HttpRequest, Publication, Tls
from sagactl.core.values import as_text
from sagactl.spec.credentials import HomeOrigin
from sagactl.spec.expressions import Expression, look_up
from sagactl.spec.templates import OPENING, data_template, split, text_template, url_template
from sagactl.spec.walking import Document

PAYLOAD_KEYS = ("json", "form", "body")
JSON_AS_TEXT = (
    "'json' is text that holds JSON, which would be sent as one quoted string; give it the mapping "
    "itself, as in `json: {size: 1}` or `json: ${{ steps.ID.json }}`, or send the text with `body` "
    "and a Content-Type"
)
_NO_TLS = Tls()


def http_template(http: Document, defaults: Document, folder: str, home: HomeOrigin) -> Template:
    payload_key = next((key for key in PAYLOAD_KEYS if key in http), None)
    method = text_template(method_of(http))
    url = url_template(http["url"])
    every_header = (*defaults.get("headers", {}).items(), *http.get("headers", {}).items())
    by_name = {name.lower(): (name, value) for name, value in every_header}
    headers = _texts({name: value for name, value in by_name.values() if value is not None})
    query = _fields(http.get("query", {}))
    compilers = {"json": _json_template, "form": _fields, "body": text_template}
    payload = {payload_key: compilers[payload_key](http[payload_key])} if payload_key else {}
    auth = _texts(http["auth"]) if "auth" in http else None
    tls = _texts(http["tls"]) if "tls" in http else None
    guarded = home.header_taken_by(http)

    def render(names: Names) -> HttpRequest:
        target = url(names)
        if guarded:
            home.check_in_run(guarded, target, names)
        login = auth and auth(names)
        files = tls and {key: os.path.join(folder, path) for key, path in tls(names).items()}
        return HttpRequest(
            method(names).upper(),
            target,
            headers(names),
            query(names),
            {key: template(names) for key, template in payload.items()},
            (login["username"], login["password"]) if login else None,
            Tls(**files) if files else _NO_TLS,
        )

    return render


def method_of(http: Document) -> str:
    method: str = http.get("method", "GET" if http.keys().isdisjoint(PAYLOAD_KEYS) else "POST")
    return method if OPENING in method else method.upper()


def command_template(action: Document, folder: str) -> Template:
    script = action.get("shell")
    arguments = [text_template(argument) for argument in action.get("exec", ())]
    env = _texts(action.get("env", {}))
    cwd = text_template(action["cwd"]) if "cwd" in action else None
    stdin = _stdin_template(action["stdin"]) if "stdin" in action else None

    def render(names: Names) -> Command:
        return Command(
            script or [argument(names) for argument in arguments],
            env(names),
            {
                input_variable(name): "" if value is None else as_text(value, name)
                for name, value in names["inputs"].items()
                if not isinstance(value, dict | list)
            },
            os.path.join(folder, os.path.expanduser(cwd(names))) if cwd else folder,
            stdin(names) if stdin else None,
        )

    return render


def _stdin_template(text: str) -> Template:
    """Output that is passed on gets its last line ending back, or `read` would drop that line."""
    whole, last = text_template(text), (split(text) or [""])[-1]
    path = last.path if isinstance(last, Expression) else None
    if path is None or path[0] != "steps" or path[-1] != "stdout" or "json" in path[2:]:
        return whole

    def render(names: Names) -> str:
        rendered = whole(names)
        try:
            result = reduce(look_up, path[:-1], names)
            return str(rendered + result[AS_PRINTED][len(result["stdout"]) :])
        except (KeyError, UnknownYetError):
            return str(rendered)  # It is a child saga's output of that name, or not known yet.

    return render


def _json_template(value: Any) -> Template:
    template = data_template(value)
    if not isinstance(value, str):
        return template

    def render(names: Names) -> Any:
        if is_json_text(body := template(names)):
            raise ExpressionError(JSON_AS_TEXT)
        return body

    return render


def is_json_text(value: Any) -> bool:
    return isinstance(value, str) and value.strip()[:1] + value.strip()[-1:] in ("{}", "[]")


def publish_template(publish: Document, saga: str) -> Template:
    data = data_template(publish.get("data", {}))
    correlation = text_template(publish.get("correlation", "${{ run.correlation_id }}"))
    source = f"/sagactl/{quote(saga, safe='', errors='replace')}"

    def render(names: Names) -> Publication:
        if not isinstance(value := data(names), dict | Placeholder):
            raise ExpressionError("the event's data must be a mapping")
        return Publication(publish["event"], value, correlation(names), source)

    return render


def input_variable(name: str) -> str:
    return f"INPUT_{name.upper()}"


def _texts(entries: dict[str, str]) -> Callable[[Names], dict[str, str]]:
    templates = {name: text_template(text) for name, text in entries.items()}
    return lambda names: {name: template(names) for name, template in templates.items()}


def _fields(fields: dict[str, Any]) -> Template:
    """A query or a form, where a list repeats its name."""
    template = data_template(fields)
    text = partial(as_text, fix="`or ''` at the end of its placeholder, or `or []` to leave it out")
    return lambda names: {
        name: [text(v, name) for v in value] if isinstance(value, list) else text(value, name)
        for name, value in template(names).items()
    }
