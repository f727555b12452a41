"""Hands each attempt to the action of its kind."""

import sys
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sagactl.actions.command import HELD_UP, Commands, OnOutput
from sagactl.actions.descriptors import Backoff, Connections, is_shortage
from sagactl.actions.results import not_started
from sagactl.core.calls import LOST, Call, Effect, Outcome
from sagactl.core.plan import ExpressionError
from sagactl.core.vault import Vault

if TYPE_CHECKING:
    from sagactl.actions.broker import Broker
    from sagactl.actions.credentials import Credentials
    from sagactl.actions.http import Http


class Actions:
    def __init__(self, commands: Commands) -> None:
        self.commands = commands
        self._backoff = Backoff()

    @cached_property
    def _connections(self) -> Connections:
        return Connections()

    @cached_property
    def _http(self) -> "Http":
        # httpx loads twice as fast if its own command line, which is optional, cannot be imported.
        sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
        from sagactl.actions.http import Http

        return Http()

    @cached_property
    def _broker(self) -> "Broker":
        from sagactl.actions.broker import Broker

        return Broker()

    @cached_property
    def _credentials(self) -> "Credentials":
        from sagactl.actions.credentials import Credentials

        return Credentials(self.commands, self._send)

    async def attempt(self, call: Call, vault: Vault, on_output: OnOutput | None) -> Outcome:
        try:
            if call.action.sources:
                return await self._credentials.attempt(call, vault, on_output)
            if call.adopted:
                with suppress(ExpressionError):  # The vault learns what it derived from secrets.
                    call.action.render(call.names)
                is_command = call.action.is_command
                return await self.commands.adopt(call, vault, on_output) if is_command else LOST
            try:
                request = call.action.render(call.names)
            except ExpressionError as error:
                return not_started(str(error))
            return await self._send(call, request, vault, on_output)
        except Exception as error:
            # Wherever it broke, the only safe answer is that the action may have happened.
            message = vault.withhold(f"sagactl failed during the attempt: {error!r}")
            return Outcome(Effect.IN_DOUBT, error=message)

    async def _send(
        self, call: Call, request: Any, vault: Vault, on_output: OnOutput | None
    ) -> Outcome:
        if call.action.kind == "publish":
            from sagactl.actions.publish import publish

            return await publish(self._broker, call, request, vault)
        if call.action.kind == "http":
            return await self._request(call, request, vault)
        return await self.commands.attempt(call, request, vault, on_output)

    async def _request(self, call: Call, request: Any, vault: Vault) -> Outcome:
        async with self._connections:
            # The wait may have been long enough for the run to pass to another process.
            if self.commands.holds_lease and not self.commands.holds_lease():
                return HELD_UP
            outcome = await self._http.attempt(call, request, vault)
        is_unsent = outcome.effect is Effect.NONE and outcome.result is None
        if is_unsent and is_shortage(outcome.error or ""):
            return await self._backoff.put_off(f"sagactl could not send it yet: {outcome.error}")
        self._backoff.reset()
        return outcome

    def forget(self, call: Call) -> None:
        """Removes an attempt's traces, once its outcome is in the journal."""
        if call.action.is_command:
            self.commands.spool(call).remove()

    async def close(self) -> None:
        await self.commands.close()
        if "_credentials" in vars(self):
            await self._credentials.close()
        if "_http" in vars(self):
            await self._http.close()
        if "_broker" in vars(self):
            await self._broker.close()
