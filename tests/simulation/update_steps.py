"""Steps that change a thing which may exist. A step's description says what its world is like.

absent     The thing is not there at first.
as-wanted  It already has what the step sets.
etag       The service gives ETags, and honours `If-Match` and `If-None-Match`.
versioned  The service refuses a body with a stale version, and counts anew for a new thing.
"""

WANTED = {"size": "large", "label": "new"}
_URL = "http://updated/thing"
# It leaves out `colour`, which the service then resets, and `note`, which it drops.
_BODIES = {"PUT": {"json": WANTED | {"owner": "ada"}}, "PATCH": {"json": WANTED}, "DELETE": {}}


def restored(id, method, world="", **keys):
    http = {"method": method, "url": _URL, **_BODIES[method]}
    ok = {"ok": [404]} if method == "DELETE" else {}
    return {"id": id, "description": world, "http": http, **ok, "compensate": "restore", **keys}


def setting(id, undos="all", world="", has_value=True, **keys):
    """A command that sets two fields. `undos` names what each undo puts back, or is `reload`."""
    before = f"steps.{id}.before"
    snapshot = {"exec": ["get", "timed" if has_value else "plain"], "refused": [1]}
    if has_value:
        snapshot["value"] = "result.json.fields"
    compensate = [{"when": f"not {before}.exists", "exec": ["remove"]}]
    for what in undos.split():
        put_back = ["put-back", what, f"${{{{ {before}.stdout }}}}"]
        undo = {"when": f"{before}.exists", "exec": put_back}
        compensate.append({"exec": ["reload"]} if what == "reload" else undo)
    step = {"id": id, "description": world, "exec": ["set"], "snapshot": snapshot}
    return step | {"compensate": compensate, **keys}


def is_update(spec):
    return "snapshot" in spec or spec.get("compensate") == "restore"
