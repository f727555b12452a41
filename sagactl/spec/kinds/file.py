"""`file`: a file, a link or a folder, on this machine or another."""

import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from sagactl.core.plan import ExpressionError, Names, has_placeholder
from sagactl.core.rendered import FileRequest
from sagactl.core.values.json_types import Fields
from sagactl.spec import places
from sagactl.spec.checking.schema_parts import TEXT, WORDS, Schema, about, hinted, record
from sagactl.spec.kinds.base import ActionKind, Sender, Surroundings, detail_lines, place_lines
from sagactl.spec.language.templates import OPENING, text_template, texts_template
from sagactl.spec.problems import Finding, Path, at_most_one
from sagactl.spec.saga import ActionSpec
from sagactl.spec.walking import remote_of

if TYPE_CHECKING:
    from sagactl.actions.command.attempt import Commands

_WITH_CONTENT = ("content", "source", "template", "line")
_FORMS = (*_WITH_CONTENT, "link", "directory", "absent")
# The forms that each of these keys goes with.
_GOES_WITH = {
    "mode": (*_WITH_CONTENT, "directory"),
    "owner": _FORMS[:-1],
    "group": _FORMS[:-1],
    "validate": _WITH_CONTENT,
}
_NAME = (r"\w[\w.@$ -]*", "a name or a number")
_SPELLINGS = {
    "path": (r"(?!~[^/])(?!~$)[^\0]*[^\0/]/*", "the path of a file or a folder"),
    "mode": ("(0o?)?[0-7]{3,4}", "three or four octal digits, such as 0644"),
    "owner": _NAME,
    "group": _NAME,
    "link": (r"[^\0]+", "a path"),
    "source": (r"[^\0]+", "a path"),
    "text": (r"[^\n]*\n?", "one line"),
}
# What a reading of the path has, and so `steps.ID.before`.
READING_FIELDS = ("type", "mode", "owner", "group", "size", "checksum", "link")
_FOR_READINGS = {"link", "directory", "absent", "owner", "group"}
_TRUE: Schema = {"const": True, "x-hint": "write true, or leave it out"}


class File(ActionKind[dict[str, Any], FileRequest]):
    key = "file"
    schema = about(
        "Puts a file, a link or a folder in place, or removes it. Its undo is built in.",
        record(
            {
                "path": about("Where it is to be.", WORDS),
                "content": about("The file's text.", TEXT),
                "source": about("A file on this machine to copy, of any kind and size.", WORDS),
                "template": about("A Jinja template beside the saga.", WORDS),
                "line": about(
                    "Puts `text` in place of each line that has the pattern `match`.",
                    record(
                        {"match": WORDS, "text": TEXT}, "text", hint="write {match: …, text: …}"
                    ),
                ),
                "link": about("Makes a symbolic link to this.", WORDS),
                "directory": about("`true` makes a folder.", _TRUE),
                "absent": about("`true` removes a file, a link or an empty folder.", _TRUE),
                "mode": about("Permissions in octal, such as `0644`.", WORDS),
                "owner": about("A user's name or number.", WORDS),
                "group": about("A group's name or number.", WORDS),
                "validate": about(
                    "A script that must accept the new content, whose path is `%s`.",
                    hinted(WORDS, "write a command, such as visudo -cf %s"),
                ),
            },
            "path",
            hint="write it as {path: …, content: …}",
        ),
    )
    result_fields = text_fields = ("path",)
    timeout_s = 3600
    attempts = 3
    takes_place = True

    def check(self, action: ActionSpec, path: Path, around: Surroundings) -> Iterator[Finding]:
        body = self.body(action)
        for key in action.keys() & {"ok", "refused", "poll", "if_exists", "probe", "snapshot"}:
            yield Finding((*path, key), f"'{key}' does not go with file", at_key=True)
        if isinstance(action.get("compensate"), dict | list):
            message = "a file's undo is built in; for what must follow it, write `on_change`"
            yield Finding((*path, "compensate"), message, at_key=True)
        path = (*path, "file")
        yield from at_most_one(body, path, _FORMS)
        if (form := next((key for key in _FORMS if key in body), None)) is None:
            yield Finding(path, f"say what is to be there, with one of {', '.join(_FORMS)}")
        for key in (
            key for key in _GOES_WITH if key in body and form not in (None, *_GOES_WITH[key])
        ):
            yield Finding((*path, key), f"'{key}' does not go with '{form}'", at_key=True)
        texts: dict[tuple[str, ...], str] = {}
        texts |= {(key,): text for key, text in body.items() if isinstance(text, str)}
        texts |= {("line", key): text for key, text in body.get("line", {}).items()}
        for keys, text in texts.items():
            if fault := _fault_as_written(keys[-1], text):
                yield Finding((*path, *keys), fault)

    def template(self, action: ActionSpec, around: Surroundings) -> Callable[[Names], FileRequest]:
        body, folder = self.body(action), around.folder
        path, remote = text_template(body["path"]), places.remote_template(action, folder)
        wanted = {key: _value_template(key, body[key], folder) for key in body if key != "path"}
        if "template" in wanted:
            wanted["content"] = wanted.pop("template")
        is_here = "host" not in remote_of(action)

        def render(names: Names) -> FileRequest:
            target = _checked("path", path(names))
            if target.endswith("/") and "directory" not in body:
                raise ExpressionError(f"the path {target} names a folder; add the file's name")
            if not has_placeholder(target):
                target = re.sub("//+", "/", target).rstrip("/")
                target = os.path.join(folder, target) if is_here and target[0] != "~" else target
            values = {
                "content" if k == "template" else k: each(names) for k, each in wanted.items()
            }
            return FileRequest(target, remote(names), values)

        return render

    def preview(self, request: FileRequest) -> Fields:
        wanted = {} if request.restores else dict(request.wanted)
        if isinstance(mode := wanted.get("mode"), int):
            wanted["mode"] = f"{mode:04o}"
        restores = {"restore": True} if request.restores else {}
        return {**places.shown(request.remote), "path": request.path, **wanted, **restores}

    def lines(self, preview: Fields) -> list[str]:
        verb = "restore" if "restore" in preview else "remove" if "absent" in preview else "file"
        verb = "directory" if "directory" in preview and verb == "file" else verb
        details = detail_lines(preview, "source", "line", "link", *_GOES_WITH)
        if isinstance(content := preview.get("content"), str):
            details += [f"  | {line}" for line in content.splitlines()]
        return place_lines(preview, [f"{verb} {preview['path']}", *details])

    def sender(self, commands: "Commands") -> Sender[FileRequest]:
        from sagactl.actions.file.sender import Files

        return Files(commands)

    def fields_of(self, action: ActionSpec) -> tuple[str, ...]:
        return (*self.result_fields, *(READING_FIELDS if "absent" in action else ()))

    def is_safe_to_repeat(self, around: Surroundings, is_undone_by_key: bool) -> bool:
        return True

    def needs_folder(self, action: ActionSpec) -> bool:
        body = self.body(action)
        is_elsewhere = "host" in remote_of(action)
        if not body.get("source", "/").startswith(("/", "~")):
            return True
        return places.needs_folder(action) if is_elsewhere else body["path"][0] not in "/~"


def aim_of(step: ActionSpec) -> ActionSpec:
    """For the step's readings and its undo, which need to know only where it works, and how."""
    body = step["file"]
    kept: Fields = dict.fromkeys(body.keys() & _FOR_READINGS, True)
    aim: ActionSpec = {"file": {"path": body.get("path", ""), **kept}}
    if "remote" in step:
        aim["remote"] = step["remote"]
    if "timeout" in step:
        aim["timeout"] = step["timeout"]
    return aim


def _value_template(key: str, value: Any, folder: str) -> Callable[[Names], Any]:
    if value is True or key == "validate":
        return lambda names: value
    if key == "template":
        from sagactl.spec.language.documents import document_template

        return document_template(value)
    if key == "line":
        line = texts_template(value)
        return lambda names: {k: _checked(k, v).removesuffix("\n") for k, v in line(names).items()}
    template = text_template(value)

    def render(names: Names) -> str | int:
        text = _checked(key, template(names))
        if has_placeholder(text):
            return text
        if key == "source":
            return os.path.join(folder, os.path.expanduser(text))
        return int(text.replace("o", ""), 8) if key == "mode" else text

    return render


def _checked(key: str, text: str) -> str:
    if key in _SPELLINGS and not has_placeholder(text):
        form, words = _SPELLINGS[key]
        if not re.fullmatch(form, text):
            raise ExpressionError(f"{key} must be {words}, not '{text}'")
    return text


def _fault_as_written(key: str, text: str) -> str | None:
    if key == "validate":
        if OPENING in text:
            return "a placeholder in a script would run data as code; pass it in the step's env"
        return None if "%s" in text else "write %s where the path of the new content goes"
    if OPENING in text:
        return "a template is stored with the run, so its name has no placeholders" * (
            key == "template"
        )
    try:
        if key == "match":
            import regex

            try:
                regex.compile(text)
            except regex.error as error:
                return f"it is not a regular expression: {error}"
        _checked(key, text)
    except ExpressionError as error:
        return str(error)
    return None
