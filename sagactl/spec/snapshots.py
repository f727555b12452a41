"""Checks and compiles `snapshot`, and `compensate: restore`, which writes one and its undo."""

from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from msgspec.structs import replace

from sagactl.core.event_data import Result
from sagactl.core.plan import Action, ExpressionError, MissingError, Moment, Names, Template
from sagactl.core.rendered import FileRequest, HttpRequest
from sagactl.core.rules.sharing import later_change
from sagactl.core.values.changes import ABSENT, ByField, is_same
from sagactl.core.values.comparing import Compared
from sagactl.core.values.json_types import Fields, Value
from sagactl.core.values.names import RunNames
from sagactl.secrets.masking.vault import HAS_CHANGED
from sagactl.spec.kinds.file import READING_FIELDS, aim_of
from sagactl.spec.kinds.http import method_of
from sagactl.spec.kinds.table import kind_of
from sagactl.spec.language.templates import bare_expression, data_template, text_template
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import ActionSpec, HttpSpec, StepSpec
from sagactl.spec.undoing import deletion_by_name, look_before, may_overwrite, own_fields, read_of
from sagactl.spec.walking import compensations_of, is_restored

_NOT_THERE = [404, 410]
_WRITE_BOTH = "write a `snapshot` and a compensation of your own"
_NO_MERGE = (
    f"`restore` can invert only a PATCH whose `json` is a mapping of fields to set; {_WRITE_BOTH}"
)


def snapshot_of(step: StepSpec) -> ActionSpec | None:
    """As written, or as `restore` implies it. To a request, a 404 means no unless it says so."""
    read = step.get("snapshot")
    if "file" in step:
        return aim_of(step) | {"absent": "result.is_absent", "sensitive": False}
    if read is None and is_restored(step) and (http := step.get("http")):
        read = look_before(http, None) if method_of(http) == "PUT" else read_of(http)
        if "timeout" in step:
            read["timeout"] = step["timeout"]
    if read and "http" in read and "refused" not in read:
        return read | {"refused": [code for code in _NOT_THERE if code not in read.get("ok", ())]}
    return read


def check_snapshot(step: StepSpec, path: Path) -> Iterator[Finding]:
    if "file" in step:
        return
    if "probe" in step:
        message = "a snapshot tells whether its step took effect, so the step needs no probe"
        yield Finding((*path, "probe"), message, at_key=True)
    if "atomic" in step:
        message = "'atomic' does nothing here: the snapshot tells what a failure has left"
        yield Finding((*path, "atomic"), message, at_key=True)
    if (kind := kind_of(step.get("snapshot", {}))) and not (kind.is_command or kind.output_field):
        yield Finding((*path, "snapshot"), f"a snapshot only reads, so it cannot be a {kind.key}")
    undos = [undo for _, undo in compensations_of(step)]
    is_blind = not any("before" in own_fields(undo, step.get("id", "")) for undo in undos)
    if is_blind and may_overwrite(step.get("http", {})) and _deletes_by_name(step):
        message = (
            "this undo would delete what the PUT only updated; say `compensate: restore`, or "
            f"`when: not steps.{step.get('id')}.before.exists`, or `if_exists`"
        )
        yield Finding((*path, "compensate"), message, at_key=True)
    if is_restored(step) and (fault := why_not_restorable(step)):
        yield Finding((*path, "compensate"), fault)


def _deletes_by_name(step: StepSpec) -> bool:
    with suppress(KeyError, ExpressionError):  # The file has another fault, which is reported.
        return deletion_by_name(step) is not None
    return False


def why_not_restorable(step: StepSpec) -> str | None:
    if (http := step.get("http")) is None:
        return f"`restore` is for a request; {_WRITE_BOTH}"
    method = method_of(http)
    if method not in ("PUT", "PATCH", "DELETE"):
        return f"`restore` is for a PUT, a PATCH or a DELETE, and not {method}; {_WRITE_BOTH}"
    for key in http.keys() & {"form", "multipart", "save_to"}:
        return f"`restore` cannot invert a request with '{key}'; {_WRITE_BOTH}"
    if method == "DELETE" and http.keys() & {"json", "body", "body_file"}:
        return f"`restore` cannot tell what a DELETE with a body removes; {_WRITE_BOTH}"
    headers = {name.lower(): str(value).lower() for name, value in http.get("headers", {}).items()}
    is_list_of_edits = "json-patch" in headers.get("content-type", "")
    if method == "PATCH" and (is_list_of_edits or not isinstance(http.get("json"), dict | str)):
        return _NO_MERGE
    return None


def _sends_text(step: StepSpec) -> bool:
    return is_restored(step) and not step["http"].keys().isdisjoint(("body", "body_file"))


def value_template(read: ActionSpec, step: StepSpec) -> Template[object]:
    if "value" in read:
        return bare_expression(read["value"])
    if "file" in read:
        return _state_of_file
    field = "stdout" if "http" not in read else "text" if _sends_text(step) else "json"

    def value(names: Names) -> object:
        result = cast(Fields, names["result"])
        try:
            return result[field]
        except MissingError:  # It is not JSON.
            return result["text"]

    return value


def _state_of_file(names: Names) -> object:
    result = cast(Fields, names["result"])
    state = {key: result[key] for key in READING_FIELDS if key in result}
    if "checksum" in state:
        state["content"] = f"{state.pop('size')} bytes, checksum {state.pop('checksum')}"
    return state


def with_readings(action: Action, is_undoable: bool, restores: bool = False) -> Action:
    """For a file step's own actions, which go by what its snapshot has found."""

    def render(names: Names) -> object:
        request = cast(FileRequest, action.render(names))
        request = request._replace(restores=restores, is_undoable=is_undoable)
        if not isinstance(names, RunNames) or action.is_look or not names.step.readings:
            return request
        readings = names.step.readings
        before, now = (names.revealed(r.result, True) for r in (readings.before, readings.now))
        request = request._replace(before=before, now=now, has_changed=readings.has_changed)
        has_just_acted = action.moment is Moment.AFTER and (names.step.result or {}).get("acted")
        return request._replace(needs_old_copy=bool(has_just_acted or later_change(names.step)))

    return replace(action, render=render)


def only_if_maskable(reading: Action) -> Action:
    """If an earlier reading held a secret that has changed, the next would store it unmasked."""

    def render(names: Names) -> object:
        if isinstance(names, RunNames) and (readings := names.step.readings):
            for earlier in filter(None, (readings.before, readings.after, readings.now)):
                for why in cast(Result, earlier.result).get("incomplete", {}).values():
                    if why.endswith(HAS_CHANGED):
                        raise ExpressionError(why)
        return reading.render(names)

    return replace(reading, render=render)


def sent_template(http: HttpSpec) -> Template[object]:
    if method_of(http) == "DELETE":
        return lambda names: ABSENT
    if "body_file" in http:
        return lambda names: None
    return text_template(http["body"]) if "body" in http else data_template(http.get("json", {}))


def only_if_invertible(render: Template[object]) -> Template[object]:
    """For a PATCH, whose body may come from an expression."""

    def checked(names: Names) -> object:
        request = cast(HttpRequest, render(names))
        if isinstance(request.payload["json"], list):
            raise ExpressionError(_NO_MERGE)
        return request

    return checked


def undo_of(step: StepSpec) -> ActionSpec:
    """Its method and its body are left to `restoring`, which knows what was there."""
    undo = read_of(step["http"])
    if "timeout" in step:
        undo["timeout"] = step["timeout"]
    return undo


def restoring(render: Template[object], step: StepSpec) -> Template[object]:
    is_patch, read = method_of(step["http"]) == "PATCH", step.get("snapshot")
    is_whole_reply = read is None or ("http" in read and "value" not in read)

    def restore(names: Names) -> object:
        request = cast(HttpRequest, render(names))
        if not isinstance(names, RunNames) or (readings := names.step.readings) is None:
            return request._replace(method="RESTORE")  # For a plan, which has read nothing.
        compared = Compared(names)
        assert isinstance(compared.rule, ByField)
        headers = {name.lower(): value for name, value in request.headers.items()}
        etag = cast(Result, readings.now.result).get("headers", {}).get("etag", "")
        if compared.now is ABSENT:
            headers["if-none-match"] = "*"
        elif etag and not etag.startswith("W/") and read is None:  # A weak one never matches.
            headers["if-match"] = etag
        if compared.before is ABSENT:
            headers.pop("content-type", None)
            return request._replace(method="DELETE", headers=headers)
        patches = is_patch and compared.now is not ABSENT
        wanted = cast(Value, compared.rule.restored(compared.now, compared.after, patches))
        payload: Fields = {"body" if _sends_text(step) else "json": wanted}
        if is_whole_reply and not patches and is_same(wanted, compared.before):
            # As it was written, so that a server which keeps the bytes gets them back.
            before = cast(Result, names.revealed(readings.before.result, True))
            payload = {"body": before["text"]}
            if kind := before["headers"].get("content-type"):
                headers["content-type"] = kind
        method = "PATCH" if patches else "PUT"
        return request._replace(method=method, headers=headers, payload=payload)

    return restore
