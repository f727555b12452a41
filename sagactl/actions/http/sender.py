"""Makes HTTP attempts, and holds back those that this process has no descriptors for yet."""

from sagactl.actions.command.attempt import HELD_UP, Commands, OnOutput
from sagactl.actions.descriptors import Backoff, Connections, is_shortage
from sagactl.actions.http.attempt import Http
from sagactl.core.calls import Call
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.rendered import HttpRequest
from sagactl.secrets.masking.vault import Vault


class HttpSender:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._http, self._connections, self._backoff = Http(), Connections(), Backoff()

    async def attempt(
        self, call: Call, request: HttpRequest, vault: Vault, on_output: OnOutput | None
    ) -> Outcome:
        async with self._connections:
            # The wait may have been long enough for the run to pass to another process.
            if not self._commands.holds_lease():
                return HELD_UP
            outcome = await self._http.attempt(call, request, vault)
        if outcome.ending is Ending.PUT_OFF:  # As when there is no room for its file.
            await self._backoff.wait()
            return outcome
        is_unsent = outcome.effect is Effect.NONE and outcome.result is None
        if is_unsent and is_shortage(outcome.error or ""):
            return await self._backoff.put_off(f"sagactl could not send it yet: {outcome.error}")
        self._backoff.reset()
        return outcome

    async def close(self) -> None:
        await self._http.close()
