"""The operator, who does what a run's status asks for and, as a fault, anything else."""

from sagactl.core.notices import Answer, Compensate, Interrupt, Resolve, Resume, Verdict
from sagactl.core.rules.consent import awaiting_consent, undo_was_left_out
from sagactl.core.rules.repair import objection_to
from sagactl.core.transitions import FINISHED, RunStatus
from tests.simulation.advice import advised, report_of
from tests.simulation.ordinary import BY_HAND
from tests.simulation.violations import require
from tests.simulation.world import DONE

REQUESTS = ("compensate", "compensate --force", "approve", "reject")
WHILE_LIVE = (*REQUESTS, "SIGINT", "SIGTERM")
RESOLUTIONS = ("resolve", "resolve --result", "resolve --undone")
AT_REST = (*REQUESTS, "resume", "resume --retry", "compensate --step", *RESOLUTIONS)
# No deed of the operator's: someone else may write to whatever a step updates.
THIRD_PARTY = "third party"
# After so many resumes the operator concludes that the saga itself is at fault.
_PATIENCE = 4


class Operator:
    def __init__(self, simulation, whims):
        """`whims` are the deeds that may come at any moment."""
        self._simulation = simulation
        self._while_live = tuple(deed for deed in WHILE_LIVE if deed in whims)
        self._by_mail = tuple(deed for deed in REQUESTS if deed in whims)
        self._at_rest = tuple(deed for deed in AT_REST if deed in whims)
        self._resolutions = tuple(deed for deed in RESOLUTIONS if deed in whims)
        self._resumes = 0

    def while_live(self, state):
        return self._whim(self._while_live, state)

    def late_mail(self, state):
        """A request that reaches a process just as its run has come to rest."""
        return self._whim(self._by_mail, state) if state.signal is None else []

    def at_rest(self, state):
        """What sets the next process going; nothing if there is no more to be done."""
        if notices := self._whim(self._at_rest, state):
            # A request left in the inbox is read along with the resume, and so may be a signal.
            resume = [] if isinstance(notices[0], Resume) else [Resume()]
            return [*notices, *resume, *self.while_live(state)]
        if state.status is RunStatus.COMPENSATED and self._simulation.luck.pick((True, False)):
            return self._add_undos(state)
        if state.status in FINISHED:
            return []
        if state.status is RunStatus.WAITING:
            return [*self._end_wait(state), Resume()]
        if state.status in (RunStatus.PAUSED, RunStatus.STUCK) and state.signal is None:
            return self._repair(state)
        return [Resume()]

    def _end_wait(self, state):
        simulation = self._simulation
        if _approvals(state) and (state.due_at is None or simulation.luck.pick((1, 1, 1, 0))):
            return self._notices("approve", state)
        require(state.due_at is not None, "parked with nothing to wake it")
        simulation.now = max(simulation.now, state.due_at)
        return []

    def _repair(self, state):
        self._resumes += 1
        if notices := self._follow_advice(state):
            return notices
        deed = self._simulation.luck.pick((None, *self._resolutions))
        if deed and (notices := self._notices(deed, state)):
            return [*notices, Resume()]
        if self._simulation.saga.units and (notices := self._undo_alone(state)):
            return [*notices, Resume()]
        if awaiting_consent(state) and state.status is RunStatus.PAUSED:
            choice = self._simulation.luck.fault(("keep", "resume", "resume --retry"), 0.5)
            if choice in (None, "keep"):
                return self._decide(state, choice)
            return self._notices(choice, state)
        if notices := self._lend_a_hand(state):
            return [*notices, Resume()]
        if self._resumes > _PATIENCE:
            # A deadline may be too short for one of the saga's own sleeps.
            is_hopeless = self._simulation.saga.is_broken or "deadline" in (state.error or "")
            is_hopeless |= any("max_failures" in (s.error or "") for s in state.steps.values())
            is_hopeless |= self._is_beyond_repair(state)
            if is_hopeless and not state.unwinding:
                return self._notices("compensate --force", state)
            if self._is_beyond_repair(state):
                return []
        return self._notices("resume" if self._resumes % 2 else "resume --retry", state)

    def _follow_advice(self, state):
        """Types any of the printed commands, when only updates wait for a decision."""
        simulation = self._simulation
        asking = [simulation.world.participants[step.path] for step in awaiting_consent(state)]
        if not asking or any(participant.leaf.sort != "update" for participant in asking):
            return []
        # These are choices. The other verdicts are claims about the world, which `_truth` makes.
        requests = {
            command: request
            for command, request in advised(report_of(state))
            if getattr(request, "verdict", Verdict.UNDO) in (Verdict.UNDO, Verdict.KEEP)
        }
        decisive = [key for key, request in requests.items() if not isinstance(request, Resume)]
        require(decisive, "no advice answers the question")
        others = tuple(command for command in requests if command != decisive[0])
        request = requests[(others and simulation.luck.fault(others, 0.7)) or decisive[0]]
        if isinstance(request, Resume):
            simulation.world.consents += request.retry
            for participant in simulation.luck.pick((asking, [])):
                participant.take_theirs_back()
        simulation.checkers.is_forced |= getattr(request, "force", False)
        return [request, Resume()] if isinstance(request, Resolve) else [request]

    def _undo_alone(self, state):
        """Mostly has a unit that waits for a decision undone, and not the whole run."""
        luck, participants = self._simulation.luck, self._simulation.world.participants
        for step in state.steps.values():
            has_theirs = getattr(participants.get(step.path), "has_theirs", False)
            verdicts = [Verdict.KEEP] if has_theirs else [Verdict.UNDO, Verdict.KEEP]
            requests = [Resolve(step.path, verdict, "ada", "looked") for verdict in verdicts]
            if allowed := [request for request in requests if not objection_to(state, request)]:
                return luck.pick([*([request] for request in allowed), allowed[:1], []])
        return []

    def _decide(self, state, choice):
        """Never has an undo run that would take someone else's thing."""
        participants = self._simulation.world.participants
        paths = [step.path for step in awaiting_consent(state)]
        keep = [path for path in paths if choice == "keep" or participants[path].has_theirs]
        undo = [path for path in paths if path not in keep]
        force = bool(state.possible_pivot)
        self._simulation.checkers.is_forced |= force
        return [Compensate("ada", force, "looked", undo, keep)]

    def _add_undos(self, state, kept_too=False):
        """For the commands that failed by themselves, and left something."""
        participants = self._simulation.world.participants
        paths = [path for path, step in state.steps.items() if undo_was_left_out(step)]
        undo = [path for path in paths if participants[path].ours]
        undo = [path for path in undo if kept_too or not state.steps[path].kept]
        return [Compensate("ada", note="looked", undo=undo)] if undo else []

    def _lend_a_hand(self, state):
        """With an ordinary service's step that no resume could free."""
        for leaf in self._simulation.saga.main:
            step = state.steps.get(leaf.path)
            if leaf.sort and step and step.status == "stuck" and step.lacks_result_for_undo:
                return [self._truth(step, "--result")]
            participant = self._simulation.world.participants[leaf.path]
            if step and step.status == "stuck" and getattr(participant, "is_recounted", False):
                return [self._truth(step, "--undone")]
        if self._resumes > _PATIENCE and not state.unwinding:
            # The name is taken, so the run can never go forward.
            for path, participant in self._simulation.world.participants.items():
                is_taken = participant.leaf.sort and (participant.has_theirs or participant.ours)
                is_gone = participant.leaf.sort == "update" and path in state.steps
                if (is_taken or is_gone) and state.steps[path].status == "failed":
                    return self._notices("compensate --force", state)
        return []

    def _is_beyond_repair(self, state):
        """A compensation needs a result that never came."""
        return any(
            leaf.undo_needs_result and step.status == "stuck" and step.result is None
            for leaf in self._simulation.saga.main
            if (step := state.steps.get(leaf.path))
        )

    def _whim(self, deeds, state):
        deed = deeds and self._simulation.luck.fault(deeds)
        return self._notices(deed, state) if deed else []

    def _notices(self, deed, state):
        simulation = self._simulation
        verb, _, flag = deed.partition(" ")
        if verb == "resume":
            simulation.world.consents += bool(flag)
            return [Resume(retry=bool(flag))]
        if flag == "--step":
            return self._add_undos(state, kept_too=True)
        if verb == "compensate":
            simulation.checkers.is_forced |= bool(flag)
            return [Compensate(force=bool(flag))]
        if verb == "resolve":
            truths = [self._truth(step, flag) for step in state.steps.values() if step.forward]
            accepted = [truth for truth in truths if truth and not objection_to(state, truth)]
            return [simulation.luck.pick(accepted)] if accepted else []
        if verb in ("approve", "reject"):
            path = simulation.luck.pick(_approvals(state) or ["nobody"])
            if verb == "approve":
                simulation.checkers.approved.add(path)
            return [Answer(path, verb == "approve", "ada", simulation.now)]
        return [Interrupt(2, pause=True) if verb == "SIGINT" else Interrupt(15, pause=False)]

    def _truth(self, step, flag):
        """What a person could honestly say of the step, having looked or lent a hand."""
        world = self._simulation.world
        if (participant := world.participants.get(step.path)) is None:
            return None
        if participant.leaf.closes:
            return _on_closer(step, flag, participant)
        if participant.leaf.sort:
            verdict, note, result = participant.truth(step.possible_effect != "none", bool(flag))
            if flag != "--undone":
                return Resolve(step.path, verdict, "ada", note, result)
        if flag == "--undone":
            return Resolve(step.path, Verdict.UNDONE, "ada", BY_HAND)
        result = DONE.result if flag else None
        if participant.effects:
            return Resolve(step.path, Verdict.DONE, "ada", "seen", result)
        if participant.may_hold_effect or participant.applied["do"]:
            return None
        if step.possible_effect == "none":
            return Resolve(step.path, Verdict.DONE, "ada", BY_HAND, result)
        return Resolve(step.path, Verdict.NOT_DONE, "ada", "seen")


def _on_closer(step, flag, participant):
    if step.status not in ("failed", "stuck"):
        return None
    if not flag and not participant.runs and step.effect.is_unsure:
        return Resolve(step.path, Verdict.NOT_DONE, "ada", "seen")
    verdict = Verdict.UNDONE if step.status == "stuck" else Verdict.DONE
    return Resolve(step.path, verdict, "ada", BY_HAND)


def _approvals(state):
    return [step.path for step in state.waiting if step.prompt is not None]
