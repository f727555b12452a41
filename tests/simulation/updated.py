"""A participant whose thing a step updates, and a third party too. It judges each field itself.

When a step is undone, each field must hold what it would had the step never run, and no undo may
replace what the third party wrote. A write of theirs loses that protection only if it comes:

1. Between the reading before the step and the one after its last attempt, or while an attempt is
   still on its way. Unless the step is restored, has had no success, and sent that field.
2. Between an undo's reading and that undo, where there is no ETag and the run has not stopped; or
   between one undo of a list and the next.
3. Before an undo that a person has told to go ahead has ended.
4. With the very value that the step left, such as a second deletion. No reading can tell.

A question needs their write, a failed reading, a step done by hand, or an undo that has put back
half of a value which is one text.
"""

from functools import partial

from sagactl.actions.http.replies import NoReplyError
from sagactl.actions.http.transport import TimedOutError
from sagactl.core.calls import Role
from sagactl.core.notices import Verdict
from tests.simulation.ordinary import BY_HAND
from tests.simulation.settings import ABSENT, Setting
from tests.simulation.update_steps import WANTED
from tests.simulation.violations import require
from tests.simulation.wire import exchange, exit_of

_THEIR_DEEDS = ("they set size", "they set owner", "they set colour", "they delete it")
_REQUEST_FAULTS = {
    Role.FORWARD: ("400", "503", "504 that acted", "504 that lands later", "slow", "dropped"),
    Role.COMPENSATION: ("400", "503", "504 that acted"),
    Role.PROBE: ("400", "503"),
}
_COMMAND_FAULTS = ("fails at once", "fails halfway", "times out")
_SLIGHTLY_LATE_S = 5.0
_LONGEST_ON_THE_WAY_S = 300.0


class Updated:
    has_theirs = is_unfinished = was_doubled = False

    def __init__(self, leaf, world, luck):
        self.leaf, self._world, self._luck = leaf, world, luck
        self._traits = leaf.spec["description"].split()
        self.thing = Setting(self._traits)
        self._original = self._as_left = self.thing.fields
        # For each field, the values that a rollback may leave; and the fields it must not touch.
        self._fair = {key: {value} for key, value in self._original.items()}
        self._protected = set()
        # How things stood before the third party's latest writes, if nothing has come since.
        self._before_theirs = None
        self._on_the_way = []
        self._reasons = set()
        # Whether the step's whole change has ever been made.
        self.effects = False
        self._their_writes = 0
        self._is_step_open = self._has_succeeded = self._is_overruled = False
        self._is_read_since_write = False
        self._is_between_undos = False
        self._direction = None
        self._method = leaf.spec.get("http", {}).get("method")
        # They have deleted it or made it where it counts its versions anew.
        self.is_recounted = False
        # What could excuse a question, and what a stuck undo.
        self.is_obscured = self._has_undo_failed = False

    @property
    def ours(self):
        left = [key for key, value in self.thing.fields.items() if value not in self._fair[key]]
        return left + ["reload"] * self.thing.needs_reload

    @property
    def may_hold_effect(self):
        return bool(self.ours and not self._reasons)

    def reasons_for(self, field):
        return set(self._reasons)

    # Calls

    def answer(self, call, request):
        if call.role is Role.FORWARD:
            self._open_step()
        self.let_them_write(call.role)
        stragglers = len(self._on_the_way)
        if call.action.kind == "http":
            fault = self._luck.fault(_REQUEST_FAULTS[call.role])
            takes_s = call.timeout_s + _SLIGHTLY_LATE_S if fault == "slow" else 0
            outcome = exchange(call, request, partial(self._serve, call, fault), takes_s)
        else:
            fault = self._luck.fault(_COMMAND_FAULTS[: 1 if call.role is Role.PROBE else None])
            outcome = self._run(call, fault, request.program)
        self.is_obscured |= bool(fault) and call.role is Role.PROBE
        self._has_undo_failed |= bool(fault) and call.role is Role.COMPENSATION
        # The worst moment for a straggler is just after the next call.
        if stragglers and self._luck.pick((True, True, False)):
            self._land_one()
        return outcome

    def _serve(self, call, fault, request):
        if fault in ("400", "503"):
            return int(fault), {}
        if fault == "dropped":
            raise NoReplyError("reset")
        if fault == "504 that lands later" or (fault == "slow" and not call.action.settle_s):
            self._on_the_way.append((self._world.now + _LONGEST_ON_THE_WAY_S, request))
            raise TimedOutError("timed out")
        reply = self._do(call, partial(self.thing.serve, request))
        self.effects |= call.role is Role.FORWARD and (reply[0] < 300 or request.method == "DELETE")
        return (504, {}) if fault == "504 that acted" else reply

    def _run(self, call, fault, words):
        if fault == "fails at once":
            return exit_of(call, 2)
        code, stdout = self._do(call, partial(self.thing.run, words, fault == "fails halfway"))
        self.effects |= call.role is Role.FORWARD and not code
        if words[0] in ("put-back", "remove") and "reload" in str(self.leaf.undos):
            self.thing.needs_reload = True
        if words[0] == "put-back":
            self.is_obscured |= bool(self.ours) and "plain" in self.leaf.spec["snapshot"]["exec"]
        self._is_between_undos = words[:2] == ["put-back", "size"] and not fault
        return exit_of(call, None if fault == "times out" else code, stdout=stdout)

    def _do(self, call, deed):
        old, answer = self.thing.fields, deed()
        if call.action.is_look and not self.ours:
            self._original, self._protected, self._before_theirs = old, set(), None
            self._fair = {key: {value} for key, value in old.items()}
            self._is_step_open = True
        if call.role is Role.PROBE:
            self._is_read_since_write = True
            self._as_left = old if self._is_step_open else self._as_left
        elif old is not self.thing.fields:
            self._is_read_since_write, self._before_theirs = False, None
            self._as_left = self.thing.fields if call.role is Role.FORWARD else self._as_left
            lost = [key for key in self._protected if old[key] != self.thing.fields[key]]
            require(not lost, "an undo overwrote someone else's change", self.leaf.path, lost)
        return answer

    def land(self, now=float("inf")):
        while self._on_the_way and self._on_the_way[0][0] <= now:
            self._land_one()

    def _land_one(self):
        self._unprotect()
        self.effects |= self.thing.serve(self._on_the_way.pop(0)[1])[0] < 300
        self._reasons.add("may_land")
        self._has_undo_failed = True

    def _open_step(self):
        self._is_step_open = True
        self._unprotect()

    def _unprotect(self):
        self._protected, self._before_theirs = set(), None
        self._fair = {key: fair | {self._original[key]} for key, fair in self._fair.items()}

    # The third party

    def let_them_write(self, next_role=None):
        """`next_role` is that of the call which follows at once, if one does."""
        if not (self._world.has_third_party and (deed := self._luck.fault(_THEIR_DEEDS))):
            return
        old, key = self.thing.fields, deed.split()[-1]
        if key == "it" and not old["exists"]:
            return
        self._before_theirs = self._before_theirs or (old, self._fair, self._protected)
        self._their_writes += 1
        self.is_obscured = True
        self.thing.edit(None if key == "it" else {key: f"theirs {self._their_writes}"})
        new = self.thing.fields
        written = {"exists", key} if old["exists"] and new["exists"] else set(ABSENT)
        exposed = {field for field in written if new[field] == self._as_left[field]}
        if self._is_exposed(key, next_role):
            exposed = written
            self.is_recounted |= "versioned" in self._traits and old["exists"] != new["exists"]
        self._protected = (self._protected | written) - exposed
        self._fair = self._fair | {
            field: {new[field], *(self._fair[field] if field in exposed else ())}
            for field in written
        }
        self._fair |= {field: self._fair[field] | {self._original[field]} for field in exposed}

    def _is_exposed(self, key, next_role):
        if self._is_overruled or self._is_between_undos:
            return True
        if self._on_the_way or next_role is Role.FORWARD:
            return True
        if self._is_step_open:
            is_sent = key in self.leaf.spec.get("http", {}).get("json", {}).keys() & WANTED
            return self._has_succeeded or not is_sent
        return next_role is Role.COMPENSATION and "etag" not in self._traits

    def take_theirs_back(self):
        if self._before_theirs:
            fields, self._fair, self._protected = self._before_theirs
            self.thing.write(fields if fields["exists"] else None)
            self._before_theirs = None

    # People and the journal

    def truth(self, is_in_doubt, with_result):
        """A verdict, its note and its result, from a person who waits for stragglers and looks."""
        self.land()
        if is_in_doubt and not self.ours:
            return Verdict.NOT_DONE, "seen", None
        return Verdict.DONE, BY_HAND, None

    def committed(self, event):
        data = event.data
        if event.type == "attempt_started":
            self._direction = data["direction"]
            if self._direction == "forward":
                self._open_step()
        elif event.type == "attempt_succeeded":
            self._has_succeeded |= self._direction == "forward"
        elif event.type == "step_probed":
            self._is_step_open &= data["happened"] is None
            self._has_succeeded &= data["happened"] is not False
        elif event.type == "step_completed":
            self._is_step_open = False
        elif event.type == "step_resolved":
            self._resolved(data["verdict"], data.get("note"))
        elif event.type == "step_stuck":
            self._is_overruled = False
            is_excused = self.is_obscured or self._has_undo_failed
            require(is_excused, "an undo is stuck for nothing", self.leaf.path)
        elif event.type == "step_compensated" and data.get("verified"):
            is_true = self._is_read_since_write and not self.may_hold_effect
            require(is_true, "verified, and not as it was", self.leaf.path, self.ours)

    def _resolved(self, verdict, note):
        if verdict == "keep":
            self._reasons.add("kept")
        elif verdict == "undo":
            self._is_overruled = True
            self._reasons.discard("kept")
            self._unprotect()
        elif verdict == "undone":
            self.thing.needs_reload = False
            self._fair = {key: {value} for key, value in self.thing.fields.items()}
        elif note == BY_HAND:
            self._unprotect()
            self.thing.edit(None if self._method == "DELETE" else WANTED)
            self.effects = self.is_obscured = True
