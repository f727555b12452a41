"""The keys of `http` that name files: `body_file`, `multipart` and `save_to`."""

import os
from collections.abc import Callable, Iterator

from sagactl.core.plan import ExpressionError, Names
from sagactl.core.rendered import Destination
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.model import as_text
from sagactl.spec.checking.schema_parts import SCALAR, TEXT, WORDS, about, map_of, record
from sagactl.spec.language.templates import data_template, split, text_template, texts_template
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import ActionSpec, HttpSpec
from sagactl.spec.walking import READS

_PART = record({"file": WORDS, "text": TEXT, "filename": WORDS, "type": WORDS})
_PARTS = _PART | {
    "type": [*SCALAR, "object", "array"],
    "items": _PART | {"type": [*SCALAR, "object"]},
}
FILE_KEYS = {
    "body_file": about("A file to send as the body.", WORDS),
    "multipart": about("A form with files, as parts by name.", map_of(_PARTS)),
    "save_to": about("A file to save the reply's body in.", WORDS),
    "overwrite": about("Whether `save_to` may replace a file.", {"type": "boolean"}),
}


def check_files(action: ActionSpec, path: Path, method: str) -> Iterator[Finding]:
    http, inside = action["http"], (*path, "http")
    if http.get("multipart") == {}:
        yield Finding((*inside, "multipart"), "'multipart' is empty")
    for name, part in _parts_of(http):
        if isinstance(part, dict) and ("file" in part) == ("text" in part):
            yield Finding((*inside, "multipart", name), "a part needs either 'file' or 'text'")
    if "save_to" not in http:
        if "overwrite" in http:
            yield Finding((*inside, "overwrite"), "'overwrite' needs 'save_to'", at_key=True)
        return
    faults = {
        "a reply to HEAD has no body to save": method == "HEAD",
        "each round of a poll would save a file; poll in a step of its own": "poll" in action,
        "a probe must leave nothing behind, so it cannot save a file": path[-1] in READS,
        "a secret is read from the reply, so it cannot be saved": path[0] == "secrets",
        "give 'save_to' or 'paginate', and not both": "paginate" in http,
    }
    for message, holds in faults.items():
        if holds:
            yield Finding((*inside, "save_to"), message, at_key=True)


def files_of(http: HttpSpec) -> list[str]:
    """The paths that it sends or saves, as they are written."""
    parts = (part.get("file") for _, part in _parts_of(http) if isinstance(part, dict))
    return [str(path) for path in (http.get("body_file"), http.get("save_to"), *parts) if path]


def _parts_of(http: HttpSpec) -> Iterator[tuple[str, Value]]:
    for name, value in http.get("multipart", {}).items():
        for part in value if isinstance(value, list) else [value]:
            yield name, part


def path_template(text: str, folder: str) -> Callable[[Names], str]:
    """Only a placeholder that opens the path may lead out of the folder that is written."""
    first, *rest = split(text)

    def render(names: Names) -> str:
        path = first if isinstance(first, str) else as_text(first(names), first.source)
        for part in rest:
            value = part if isinstance(part, str) else as_text(part(names), part.source)
            if not isinstance(part, str) and ".." in value.split("/"):
                raise ExpressionError(
                    f"{part.source} has `..` in it, which leads to another folder"
                )
            path += value
        if not path:
            raise ExpressionError(f"the path {text} is empty")
        return os.path.join(folder, path)

    return render


def destination_template(http: HttpSpec, folder: str) -> Callable[[Names], Destination]:
    path = path_template(http["save_to"], folder)
    return lambda names: Destination(path(names), http.get("overwrite", False))


def multipart_template(http: HttpSpec, folder: str) -> Callable[[Names], Value]:
    """Gives a list of parts, each with its `name`, and its `text` or `file`."""
    parts = [(text_template(name), _part_template(part, folder)) for name, part in _parts_of(http)]

    def render(names: Names) -> Value:
        found: list[Value] = [
            {"name": name(names), **one} for name, part in parts for one in part(names)
        ]
        if not found:
            raise ExpressionError("multipart has no parts")
        return found

    return render


def _part_template(part: Value, folder: str) -> Callable[[Names], list[Fields]]:
    """Only the saga file can make a part a file: whatever a placeholder gives is text."""
    if not isinstance(part, dict):
        template = data_template(part)

        def render_texts(names: Names) -> list[Fields]:
            value = template(names)
            values = value if isinstance(value, list) else [value]
            return [{"text": as_text(one, str(part))} for one in values]

        return render_texts
    texts = texts_template({key: str(text) for key, text in part.items() if key != "file"})
    if "file" not in part:
        return lambda names: [{**texts(names)}]
    file = path_template(str(part["file"]), folder)

    def render_file(names: Names) -> list[Fields]:
        path = file(names)
        return [{"file": path, "filename": os.path.basename(path), **texts(names)}]

    return render_file
