"""Makes a worker's attempts, for whichever runs Temporal or Step Functions hands it."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from sagactl.actions.command.attempt import Commands
from sagactl.core.calls import Call
from sagactl.core.outcomes import Outcome
from sagactl.engine.dispatch import Actions
from sagactl.engine.observer import Observer
from sagactl.engine.run import Run
from sagactl.journal.store import state_folder
from sagactl.secrets.environment import inheritance
from sagactl.secrets.environment.kept import Needs
from sagactl.secrets.environment.reading import environment_for_commands


class HostedAttempts:
    def __init__(self, folder_name: str, observer: Observer, broker: str | None) -> None:
        # Commands keep their output and exit status here, so that another worker can adopt them.
        self.folder = os.path.join(state_folder(), folder_name)
        self.environ = environment_for_commands(broker)
        os.makedirs(self.folder, 0o700, exist_ok=True)
        commands = Commands(self.folder, site=None, is_one_of_many=True, environ=self.environ)
        self.broker = commands.broker = broker
        self._actions, self._observer = Actions(commands), observer
        self.forget, self.close = self._actions.forget, self._actions.close
        # The names of the secrets of all the sagas that this worker has met.
        self._declared: set[str] = set()
        self._environ_of: dict[str, dict[str, str]] = {}
        self._attempts_of = Counter[str]()
        commands.environment_of = self._environ_of.__getitem__

    @contextmanager
    def environment_for(
        self, run: Run, needs: Needs | None, is_guarded: bool = True
    ) -> Iterator[None]:
        """Sets the variables that the run's commands inherit, for the length of an attempt.

        A worker cannot know every saga's secrets, as a journal does. So if `is_guarded`, a variable
        that looks like a credential is withheld unless the saga asks for it.
        """
        assert run.vault is not None
        self._declared.update(run.definition.secrets)
        if needs is None:
            yield
            return
        denied = inheritance.foreign(self.environ, needs, self._declared)
        if is_guarded:
            denied |= inheritance.unasked(self.environ, needs)
        environ = inheritance.without(self.environ, denied, needs)
        for name, value in inheritance.to_mask(environ, needs, self._declared).items():
            run.vault.hide(name, value)
        self._environ_of[run_id := run.record.id] = environ
        self._attempts_of[run_id] += 1
        try:
            yield
        finally:
            self._attempts_of[run_id] -= 1
            if not self._attempts_of[run_id]:
                del self._attempts_of[run_id], self._environ_of[run_id]

    async def attempt(self, run: Run, call: Call) -> Outcome:
        assert run.vault is not None
        shows_output = self._observer.wants_output and not call.action.sensitive
        on_output = partial(self._observer.printed, run, call) if shows_output else None
        outcome = await self._actions.attempt(call, run.vault, on_output)
        ending = run.mask(outcome.error) or "ok"
        self._observer.note(
            f"{run.record.id} {call.step}: {call.role} attempt {call.attempt}: {ending}"
        )
        return outcome
