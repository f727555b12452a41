"""The participants, and the network in front of them. They know nothing of the machine."""

from collections import Counter

from sagactl.core.calls import Role
from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.core.plan import ExpressionError
from tests.core.bench import IDENTITY
from tests.simulation.ordinary import BY_HAND, Ordinary
from tests.simulation.updated import Updated
from tests.simulation.violations import require

DONE = Outcome(Ending.DONE, {"status": 200, "good": True})
OUTCOMES = {
    None: DONE,
    "bad result": Outcome(Ending.DONE, {"status": 200, "good": False}),
    "refusal": Outcome(Ending.REJECTED, error="refused"),
    "transient failure": Outcome(Ending.UNAVAILABLE, error="busy"),
    "lost reply": Outcome(Ending.UNCLEAR, error="dropped"),
    "late arrival": Outcome(Ending.UNCLEAR, error="timed out"),
}
FAULTS = ("refusal", "transient failure", "lost reply", "late arrival")
NOT_FOUND = Outcome(Ending.REFUSED, error="not found")


class Participant:
    """The service or machine that one step acts on."""

    def __init__(self, leaf):
        self.leaf = leaf
        # The forward keys under which an effect is in place.
        self.effects = set()
        # The barrier: a forward call that comes after its compensation does nothing.
        self.barred = set()
        self.seen_keys = set()
        self.applied = Counter()
        self.consents_at = {}
        self.on_the_way = []

    @property
    def may_hold_effect(self):
        late = (call.forward_key for call, verb in self.on_the_way if verb == "do")
        return bool(self.effects) or any(key not in self.barred for key in late)

    def spec_of(self, verb):
        return self.leaf.spec if verb == "do" else self.leaf.undos[int(verb[-1])]

    def honours_keys(self, verb):
        spec = self.spec_of(verb)
        return spec.get("idempotent", "http" in spec or verb != "do" or "poll" in spec)

    def handle(self, call, verb, consents):
        if self.honours_keys(verb):
            # Each round of a poll has its own key, so what is polled must bear repeating.
            key = (verb, call.forward_key) if "poll" in self.spec_of(verb) else call.key
            if key in self.seen_keys:
                return
            self.seen_keys.add(key)
        if verb == "do" and call.forward_key in self.barred:
            return
        if self.applied[verb]:
            require(self._may_repeat(verb, consents), "an effect was doubled", call.step, verb)
        self.applied[verb] += 1
        self.consents_at[verb] = consents
        if verb == "do":
            self.effects.add(call.forward_key)
            return
        index = int(verb[-1])
        require(not index or self.applied[f"undo/{index - 1}"], "undone out of order", call.step)
        self.barred.add(call.forward_key)
        if index == len(self.leaf.undos) - 1:
            self.effects.discard(call.forward_key)

    def _may_repeat(self, verb, consents):
        leaf = self.leaf
        is_check = verb == "do" and "expect" in leaf.spec and not (leaf.undos or leaf.is_pivot)
        return not self.honours_keys(verb) and (is_check or consents > self.consents_at[verb])

    def take_late_arrivals(self, consents):
        while self.on_the_way:
            self.handle(*self.on_the_way.pop(0), consents)


class Closer(Participant):
    """What is reloaded or tidied up. It can be called again, but a key that it knows is ignored."""

    runs = 0

    def honours_keys(self, verb):
        return "http" in self.leaf.spec

    def handle(self, call, verb, consents):
        self.runs += not (self.honours_keys(verb) and call.key in self.seen_keys)
        self.seen_keys.add(call.key)


class World:
    def __init__(self, saga, luck, has_third_party=False):
        self._saga, self._luck, self.has_third_party = saga, luck, has_third_party
        self.participants = {path: self._meet(leaf) for path, leaf in saga.leaves.items()}
        self.now = 0.0
        # What the commands left behind, for a later process to adopt.
        self._spool = {}
        # How often a person has said to repeat what is in doubt.
        self.consents = 0

    def _meet(self, leaf):
        if leaf.closes:
            return Closer(leaf)
        if leaf.sort == "update":
            return Updated(leaf, self, self._luck)
        return Ordinary(leaf, self, self._luck) if leaf.sort else Participant(leaf)

    def attempt(self, call):
        if call.adopted:
            is_spooled = call.seq in self._spool and not self._luck.fault(("machine lost",))
            return self._spool[call.seq] if is_spooled else LOST
        outcome = self._send(call)
        if call.action.kind != "http":
            self._spool[call.seq] = outcome
        return outcome

    def committed(self, event):
        """What a person does by hand counts from when they have said so."""
        self.now = max(self.now, event.at)
        if event.type == "attempt_started" and event.step not in self.participants:
            self.participants[event.step] = self._meet(self._saga.leaf(event.step))
        if isinstance(participant := self.participants.get(event.step), Ordinary | Updated):
            participant.land(self.now)
            participant.committed(event)
        elif isinstance(participant, Closer):
            participant.runs += event.type == "step_resolved" and event.data["note"] == BY_HAND
        elif event.type == "step_resolved" and event.data["note"] == BY_HAND:
            key = IDENTITY.key(event.step, Role.FORWARD)
            if event.data["verdict"] == "done":
                participant.effects.add(key)
                participant.applied["do"] += 1
            else:
                participant.effects.discard(key)
                participant.barred.add(key)

    def between_processes(self):
        for participant in self.participants.values():
            if isinstance(participant, Updated):
                participant.let_them_write()

    def settle(self):
        for participant in self.participants.values():
            if participant.leaf.sort:
                participant.land()
            else:
                participant.take_late_arrivals(self.consents)

    def _send(self, call):
        participant = self.participants[call.step]
        try:
            request = call.action.render(call.names)
        except ExpressionError as error:
            return Outcome(Ending.UNBUILT, error=str(error))
        if participant.leaf.sort:
            return participant.answer(call, request)
        verb = _verb_of(call, request)
        if verb == "probe":
            return self._probe(participant)
        is_judged = call.action.expect or call.action.poll
        fault = self._luck.fault((*FAULTS, "bad result") if is_judged else FAULTS)
        if fault in (None, "lost reply", "bad result"):
            participant.handle(call, verb, self.consents)
            participant.take_late_arrivals(self.consents)
        elif participant.leaf.closes:
            pass  # No runner could put a late reload in its place, so it never arrives.
        elif fault == "late arrival" and participant.honours_keys(verb):
            # Without keys no runner could make a straggler safe, so there it never arrives.
            participant.on_the_way.append((call, verb))
        return OUTCOMES[fault]

    def _probe(self, participant):
        if fault := self._luck.fault(FAULTS[:3]):
            return OUTCOMES[fault]
        # A probe's "no" is a promise, which it can only make once nothing is on the way.
        participant.take_late_arrivals(self.consents)
        return DONE if participant.effects else NOT_FOUND


def _verb_of(call, request):
    """`do`, `probe` or `undo/N`."""
    text = request.url if call.action.kind == "http" else request.program[0]
    return text.removeprefix("http://service/").partition("?")[0]
