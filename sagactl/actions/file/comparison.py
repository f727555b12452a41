"""For `plan --diff`: what is at a path, and what a step would put there. It writes nothing."""

from sagactl.actions.file.changing import Found, Work
from sagactl.actions.file.state import ABSENT, FILE, State
from sagactl.core.rendered import FileRequest

_LONGEST_SHOWN_BYTES = 2**20


async def comparison(work: Work, request: FileRequest, is_private: bool) -> Found:
    """Its `old` and `new` are the fields of each, with `content` where both are short texts."""
    found: Found = dict(request.before or {})
    now, (goal, content) = State.of(found), await work.goal(found, is_private)
    work.refuse_if_impossible(now, goal, request.is_undoable)
    old, new = ({} if state.type == ABSENT else state.fields() for state in (now, goal))
    for key, name in zip(("owner", "group"), found.get("names", ()), strict=False):
        if new.get(key) != old[key]:
            old[key] = name
    new = {key: value for key, value in new.items() if value != ""}
    if now.identity != goal.identity and max(now.size, goal.size) <= _LONGEST_SHOWN_BYTES:
        was = await work.old_bytes(found) if now.type == FILE else b""
        becomes = b"".join(content.chunks()) if content else b""
        if _is_text(was) and _is_text(becomes):
            for fields, data in ((old, was), (new, becomes)):
                if fields.pop("checksum", None):
                    del fields["size"]
                    fields["content"] = data.decode()
    return {"old": old, "new": new}


def _is_text(data: bytes) -> bool:
    return b"\0" not in data and data.decode(errors="ignore").encode() == data
