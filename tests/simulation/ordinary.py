"""A participant that ignores keys, has no barrier, and may hold a thing from before the run.

No runner can keep every promise to such a one. `_may_delete_theirs` and `_check_repeat` hold all
the exceptions, and a thing may outlive a rollback only for a reason that the summary gives.
"""

import json
from bisect import insort
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

import httpx

from sagactl.actions.http.replies import NoReplyError
from sagactl.actions.http.transport import TimedOutError
from sagactl.core.calls import Role
from sagactl.core.notices import Verdict
from tests.core.documents import NEVER
from tests.simulation.violations import require
from tests.simulation.wire import exchange, exit_of

BY_HAND = "by hand"
_TAKEN = {"named": 409, "guarded": 412}
_REQUEST_FAULTS = (
    "400",
    "503",
    "503 with Retry-After",
    "503 that acted",
    "504 that acted",
    "504 that lands later",
    "answer within settle",
    "answer beyond settle",
    "dropped unsent",
)
_COMMAND_FAULTS = ("fails at once", "fails halfway", "times out")
# Past the timeout, and within the ten seconds for which a request is heard out by default.
_SLIGHTLY_LATE_S = 5.0
_ORDER_SENT = attrgetter("seq")
_LONGEST_ON_THE_WAY_S = 300.0


@dataclass(eq=False)
class Thing:
    """What one attempt made, or will make if it lands."""

    seq: int
    # How often a person had said to repeat, when it was sent.
    consents: int
    id: int = 0
    is_whole: bool = True
    # The runner was told that it was not made: by a probe's no, or a program's failure.
    was_denied: bool = False
    # The headings of the summary that would be true of it, were it left.
    reasons: set = field(default_factory=set)


class Ordinary:
    def __init__(self, leaf, world, luck):
        self.leaf, self._world, self._luck = leaf, world, luck
        self.ours = []
        # Whether someone else's thing has the name. That is settled by the first call.
        self.has_theirs = None
        self.was_doubled = False
        self._made = 0
        self._on_the_way = []
        self._reasons = {"undo_skipped"} if self._undo_condition == NEVER else set()
        # What the journal has been told of the forward attempts.
        self._heard = set()
        self._is_forward = False
        # The journal has heard from a look that nothing had the name.
        self.was_seen_absent = False

    @property
    def is_unfinished(self):
        """Whether the runner has seen a script stop halfway, and nobody has spoken since."""
        return "halfway" in self._heard

    @property
    def _undo_condition(self):
        return self.leaf.undos[0].get("when") if self.leaf.undos else None

    @property
    def effects(self):
        # A probe takes an unfinished thing for a whole one.
        is_probed = "probe" in self.leaf.spec
        return self.has_theirs or any(thing.is_whole or is_probed for thing in self.ours)

    @property
    def may_hold_effect(self):
        """Whether it holds something that a rollback has no reason to leave."""
        things = [*self.ours, *(thing for _, thing in self._on_the_way)]
        return any(not self.reasons_for(thing) for thing in things)

    def reasons_for(self, thing):
        return thing.reasons | self._reasons

    def land(self, now=float("inf")):
        while self._on_the_way and self._on_the_way[0][0] <= now:
            self._make(self._on_the_way.pop(0)[1])

    def answer(self, call, request):
        if self.has_theirs is None:
            may_exist = self.leaf.sort != "numbered"
            self.has_theirs = bool(may_exist and self._luck.fault(("there beforehand",), 0.15))
        stragglers = len(self._on_the_way)
        if call.action.kind != "http":
            outcome = self._run(call)
        elif call.role is Role.FORWARD:
            fault = self._luck.fault(_REQUEST_FAULTS)
            takes_s = call.timeout_s + _SLIGHTLY_LATE_S if fault == "answer within settle" else 0
            thing = Thing(call.seq, self._world.consents)
            outcome = exchange(call, request, partial(self._create, thing, fault, takes_s), takes_s)
        else:
            outcome = exchange(call, request, self._serve)
        # The worst moment for a straggler is just after the next call.
        if stragglers and self._luck.pick((True, True, False)):
            self._make(self._on_the_way.pop(0)[1])
        return outcome

    # Requests and commands

    def _create(self, thing, fault, takes_s, request):
        if fault in ("400", "503"):
            return int(fault), {}
        if fault == "503 with Retry-After":
            return 503, {}, {"retry-after": "1"}
        if fault == "dropped unsent":
            raise NoReplyError("reset")
        is_given_up = takes_s > request.timeout_s
        if is_given_up or fault in ("504 that lands later", "answer beyond settle"):
            if not (is_given_up and self.leaf.undos):
                thing.reasons.add("may_land")
            self._on_the_way.append((self._world.now + _LONGEST_ON_THE_WAY_S, thing))
            if fault.startswith("504"):
                return 504, {}
            raise TimedOutError("timed out")
        status = self._make(thing)
        if fault in ("503 that acted", "504 that acted"):
            return int(fault[:3]), {}
        return status, {"id": self._found()}

    def _serve(self, request):
        fault = self._luck.fault(("503", "504 that acted"))
        if fault == "503":
            return 503, {}
        if request.method == "DELETE":
            status, body = 204 if self._delete(httpx.URL(request.url).params.get("id")) else 404, {}
        else:
            found = self._look()
            status, body = (
                200 if found or httpx.URL(request.url).path == "/search" else 404,
                {"id": found},
            )
        return (504, {}) if fault else (status, body)

    def _run(self, call):
        if call.role is not Role.FORWARD:
            if self._luck.fault(("fails at once",)):
                return exit_of(call, 2)
            if call.role is Role.PROBE:
                return exit_of(call, 0 if self._look() else 1)
            self._delete(None)
            return exit_of(call, 0)
        fault = self._luck.fault(_COMMAND_FAULTS)
        is_script, atomic = self.leaf.sort == "script", self.leaf.spec.get("atomic")
        if fault == "fails at once" or (fault == "fails halfway" and atomic):
            return exit_of(call, 1)
        if self.has_theirs:
            # A script's last command is the one that finds the name taken.
            return exit_of(call, None if fault == "times out" else 1, is_script)
        thing = Thing(call.seq, self._world.consents, is_whole=fault != "fails halfway")
        if not thing.is_whole and atomic is None and not is_script:
            thing.was_denied = True
            thing.reasons.add("not_undone")
        self._make(thing)
        return exit_of(call, {None: 0, "fails halfway": 1}.get(fault), is_script)

    # Things

    def _make(self, thing):
        """Returns the status that a service would answer."""
        sort = self.leaf.sort
        if sort in _TAKEN and (self.has_theirs or self.ours):
            return _TAKEN[sort]
        if sort == "put" and (self.has_theirs or self.ours):
            self._note_a_200()
            return 200
        if sort != "numbered":
            # A command takes over what an earlier try of it left unfinished.
            for earlier in self.ours:
                self._check_repeat(earlier, thing)
            self.ours.clear()
        for other in self.ours:
            earlier, later = sorted((thing, other), key=_ORDER_SENT)
            self._check_repeat(earlier, later)
            earlier.reasons.add("repeated")
            self.was_doubled = True
        self._made += 1
        thing.id = self._made
        insort(self.ours, thing, key=_ORDER_SENT)
        return 201

    def _check_repeat(self, earlier, later):
        is_allowed = earlier.was_denied or later.consents > earlier.consents
        require(is_allowed, "an effect was doubled", self.leaf.path)

    def _found(self):
        if self.has_theirs:
            return "theirs"
        return self.ours[-1].id if self.ours else None

    def _look(self):
        if self._found() is None:
            for _, thing in self._on_the_way:
                thing.was_denied = True
        elif self.leaf.sort == "put":
            self._note_a_200()
        return self._found()

    def _note_a_200(self):
        if "status" in (self._undo_condition or ""):
            self._reasons.add("undo_skipped")

    def _delete(self, id):
        if self.has_theirs and id in (None, "theirs"):
            require(self._may_delete_theirs(), "what was there was deleted", self.leaf.path)
            self.has_theirs = False
            return True
        before, self.ours = self.ours, [t for t in self.ours if id not in (None, str(t.id))]
        return before != self.ours

    def _may_delete_theirs(self):
        spec = self.leaf.spec
        if "if_exists" in spec or "status" in (self._undo_condition or ""):
            return spec.get("if_exists") == "replace"
        # A probe or a command cannot tell whose it is. Any other request has a look, or asks.
        is_blind = "http" not in spec or ("probe" in spec and self.leaf.sort != "put")
        return is_blind and self._heard == {"in doubt"}

    # People and the journal

    def truth(self, is_in_doubt, with_result):
        """A verdict, its note and its result, from a person who waits for stragglers and looks."""
        self.land()
        result = {"status": 201, "headers": {}, "text": json.dumps({"id": self._found() or "new"})}
        if self.ours or not (is_in_doubt or self.has_theirs):
            is_seen = self.ours and self.ours[-1].is_whole
            return Verdict.DONE, "seen" if is_seen else BY_HAND, result if with_result else None
        return Verdict.NOT_DONE, "seen", None

    def committed(self, event):
        data = event.data
        if event.type == "step_resolved":
            self._resolved(data["verdict"], data["note"])
        elif event.type == "step_checked":
            self.was_seen_absent = data["exists"] is False
        elif event.type == "step_completed":
            self._heard.discard("halfway")
        elif event.type == "attempt_started":
            self._is_forward = data["direction"] == "forward"
        elif event.type in ("attempt_failed", "attempt_in_doubt") and self._is_forward:
            result = data.get("result", {})
            is_halfway = self.leaf.sort == "script" and "atomic" not in self.leaf.spec
            if result.get("status") in _TAKEN.values():
                self._heard.add("exists")
            elif event.type == "attempt_in_doubt" and is_halfway and result.get("exit_code"):
                self._heard |= {"halfway", "failed"}
            elif event.type == "attempt_in_doubt":
                self._heard.add("in doubt")
            elif result.get("exit_code") and "in doubt" not in self._heard:
                self._heard.add("failed")

    def _resolved(self, verdict, note):
        self._heard.discard("halfway")
        if verdict == "keep":
            self._reasons.add("kept")
        elif verdict == "undone":
            self.ours.clear()
        elif verdict == "not-done":
            self._heard.discard("in doubt")
        elif verdict == "undo":
            # If no request has arrived yet, the person's look is the first, and it found nothing.
            self.has_theirs = bool(self.has_theirs)
            self._reasons.discard("kept")
            for thing in self.ours:
                thing.reasons.discard("not_undone")
        elif note == BY_HAND:
            self.has_theirs = bool(self.has_theirs)
            self.ours = [Thing(0, self._world.consents, id="new")]
        else:
            self.ours[-1].reasons.clear()
