"""How the recorded stories carry on: each command, the status that it leaves, and all that it does.

A deed is a request or a line that a script adds to its log. ID stands for the run's id.
"""

from tests.upgrades.stories import SECRETS, calls

FIRST, THING, SHOP = "DELETE first/r7", "DELETE things/r7", "DELETE things/shop"
BY_RUN, LAST = "DELETE things/ID", "GET last"
LONG_TEXT = [*map(str, range(1, 2001)), SECRETS["TOKEN"]]


def _undone(*deeds):
    return [("compensate", "compensated", deeds)]


def _approved(*deeds):
    return [("approve", "completed", deeds)]


def _undone_if_told(*deeds):
    return [("compensate", "paused", []), ("compensate --step thing", "compensated", deeds)]


_NOT_REPEATED = ("resume", "paused", [])
_KEPT = [("compensate --keep thing", "compensated", [FIRST])]
_SEEN = [("resolve thing --done --note seen", "completed", [LAST])]
_LEFT_OUT = [("compensate --step thing", "compensated", ["undone"])]

SEQUELS = {
    "forward": {
        "halfway_paused": [_NOT_REPEATED, ("resume --retry", "paused", ["made"])],
        "halfway_no_undo_waiting": _approved(LAST),
        "halfway_no_undo_stuck": [("resume", "compensated", [FIRST])],
        "killed_halfway": [_NOT_REPEATED, *_KEPT],
        "killed_succeeded": [("resume", "completed", [])],
        "conflict_after_doubt": [("resume --retry", "completed", ["PUT things/shop", LAST])],
        "conflict_after_503": _KEPT,
        "deletes_by_name": [_NOT_REPEATED, *_SEEN],
        "doubt_after_failure": _KEPT,
        "still_running": [_NOT_REPEATED, *_KEPT],
        "repeated_503": _approved(LAST),
        "backoff_503": [("resume", "completed", ["POST things", LAST])],
        "probe_yes": _approved(LAST),
        "probe_no": [("resume", "completed", ["POST things", LAST])],
        "existed": _approved(LAST),
        "absent": _approved(LAST),
        "put_waiting": [*_approved(LAST), *_undone(SHOP, FIRST)],
        "may_land_paused": [_NOT_REPEATED, ("resume --retry", "completed", ["POST things", LAST])],
        "late_answer": [_NOT_REPEATED, *_SEEN],
        "resolved_done": _approved(LAST),
        "amended": _approved(LAST),
        "unit": _approved(LAST),
        "pivot": [("compensate", "paused", []), ("resume", "completed", [LAST])],
        "one_undo_gives_up": [("resume", "compensated", ["DELETE c"])],
        "sleep_open": [("resume", "waiting", [])],
    },
    "back": {
        "halfway_paused": _undone_if_told(FIRST, "undone"),
        "halfway_kept": _LEFT_OUT,
        "halfway_undone": _undone(),
        "halfway_no_undo": _undone(),
        "halfway_no_undo_waiting": _undone(FIRST),
        "halfway_no_undo_paused": _undone(FIRST),
        "halfway_no_undo_stuck": _undone(FIRST),
        "program_failed": _LEFT_OUT,
        "killed_halfway": _undone_if_told(FIRST, "undone"),
        "killed_succeeded": _undone(f"printed {SECRETS['TOKEN']}"),
        "derived_secret": _undone("a-derived-token"),
        "long_text": _undone(*LONG_TEXT),
        "sensitive_result": _undone("made-up"),
        "conflict_after_doubt": _undone_if_told(SHOP, FIRST),
        "conflict_after_503": _undone_if_told(SHOP, FIRST),
        "deletes_by_name": _undone_if_told(SHOP, FIRST),
        "doubt_after_failure": _undone_if_told(FIRST, "undone"),
        "still_running": _undone_if_told(FIRST, "undone"),
        "repeated_503": _undone(THING, FIRST),
        "backoff_503": _undone(BY_RUN, FIRST),
        "long_backoff_503": _undone(BY_RUN, FIRST),
        "retried_504": _undone(THING),
        "probe_yes": _undone(THING, FIRST),
        "probe_no": _undone(FIRST),
        "probe_no_repeated": _undone(THING, FIRST),
        "existed": _undone(FIRST),
        "absent": _undone(SHOP, FIRST),
        # Nobody looked before these PUTs, and that must not turn into a question.
        "put_completed": _undone(SHOP, FIRST),
        "put_waiting": _undone(SHOP, FIRST),
        "may_land": _undone(),
        "may_land_paused": _undone(BY_RUN, FIRST),
        "late_answer": _undone(THING, FIRST),
        "resolved_done": _undone("DELETE things/h9", FIRST),
        "resolved_not_done": _undone(THING, FIRST),
        "amended": _undone(FIRST, "undone"),
        "unit": _undone("DELETE c/r7", "DELETE a/r7"),
        "pivot": [("compensate --force", "compensated", [FIRST])],
        "sleep_open": _undone(FIRST),
    },
}


def deeds_of(cli, server, case, run_id):
    """Those since it was last asked: the requests in order, and then the lines."""
    deeds = [call.replace(run_id, "ID") for call in calls(server, case)] + cli.lines(f"{case}.log")
    server.requests[:] = [seen for seen in server.requests if f"/{case}/" not in seen.path]
    (cli.folder / f"{case}.log").unlink(missing_ok=True)
    return deeds


def carry_on(cli, server, way, case, run_id):
    for line, status, deeds in SEQUELS[way][case]:
        command, *options = line.split()
        result = cli(command, run_id, *options, "--json")
        # A command that is refused prints no report.
        report = result.json if result.stdout else cli("history", run_id, "--json", code=0).json
        found = report["status"], deeds_of(cli, server, case, run_id)
        assert found == (status, list(deeds)), (case, line, result.stderr)
