"""Hands each attempt to the sender of its kind."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from sagactl.actions.command.attempt import Commands, OnOutput
from sagactl.actions.command.outcomes import may_be_running, unasked
from sagactl.actions.results import not_started
from sagactl.core.calls import Call
from sagactl.core.outcomes import LOST, Ending, Outcome
from sagactl.core.plan import ExpressionError
from sagactl.secrets.masking.vault import Vault
from sagactl.spec.kinds.base import Sender
from sagactl.spec.kinds.table import KINDS

if TYPE_CHECKING:
    from sagactl.secrets.fetching.attempts import Credentials
    from sagactl.secrets.fetching.recall import Derivations


class Actions:
    def __init__(self, commands: Commands) -> None:
        self.commands = commands
        self._senders: dict[str, Sender[object]] = {}

    @cached_property
    def _credentials(self) -> "Credentials":
        from sagactl.secrets.fetching.attempts import Credentials

        return Credentials(self.commands, self._send)

    @cached_property
    def _derivations(self) -> "Derivations":
        from sagactl.secrets.fetching.recall import Derivations

        return Derivations(self.commands.takes_turns)

    async def attempt(self, call: Call, vault: Vault, on_output: OnOutput | None) -> Outcome:
        try:
            if call.action.sources:
                return await self._credentials.attempt(call, vault, on_output)
            if not vault.is_empty:
                self._derivations.catch_up(call, vault)
            if call.adopted and not call.action.is_remote:
                with suppress(ExpressionError):  # The vault learns what it derived from secrets.
                    call.action.render(call.names)
                is_command = call.action.is_command
                return await self.commands.adopt(call, vault, on_output) if is_command else LOST
            try:
                request = call.action.render(call.names)
            except ExpressionError as error:
                return unasked(str(error)) if call.adopted else not_started(str(error))
            return await self._send(call, request, vault, on_output)
        except Exception as error:
            # Wherever it broke, the only safe answer is that the action may have happened.
            message = vault.withhold(f"sagactl failed during the attempt: {error!r}")
            if call.action.is_command:
                return may_be_running(f"{message}, and it", None)
            return Outcome(Ending.LOST, error=message)

    async def _send(
        self, call: Call, request: object, vault: Vault, on_output: OnOutput | None
    ) -> Outcome:
        kind = "ssh" if call.action.is_remote else call.action.kind
        if kind not in self._senders:
            try:
                self._senders[kind] = KINDS[kind].sender(self.commands)
            except ImportError as error:
                if call.adopted:
                    raise
                return Outcome(Ending.PUT_OFF, error=f"sagactl cannot load its own code: {error}")
        return await self._senders[kind].attempt(call, request, vault, on_output)

    def forget(self, call: Call) -> None:
        """Removes an attempt's traces, once its outcome is in the journal."""
        if call.action.is_command:
            self.commands.forget(call)

    async def close(self) -> None:
        await self.commands.close()
        if "_credentials" in vars(self):
            await self._credentials.close()
        for sender in self._senders.values():
            await sender.close()
        if "routes" in vars(self.commands):
            await self.commands.routes.close()
