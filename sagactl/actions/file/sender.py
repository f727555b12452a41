"""Makes the attempts of `file` actions, and says what the end of each means."""

import asyncio
from contextlib import suppress
from typing import cast

from sagactl.actions.command.attempt import HELD_UP, Commands, OnOutput
from sagactl.actions.descriptors import Backoff
from sagactl.actions.file.changing import FileError, Found, Work
from sagactl.actions.file.comparison import comparison
from sagactl.actions.file.shells import Shells
from sagactl.actions.results import excerpt, not_started
from sagactl.actions.ssh import stopping
from sagactl.actions.ssh.link import LinkError
from sagactl.actions.ssh.routes import Route, name_of
from sagactl.core.calls import Call, Role
from sagactl.core.event_data import Result
from sagactl.core.outcomes import Ending, Outcome
from sagactl.core.plan import ExpressionError, Moment
from sagactl.core.rendered import FileRequest
from sagactl.secrets.masking.vault import Vault

_STOP_S = 10.0
_MOST_REMEMBERED = 4096


class Files:
    def __init__(self, commands: Commands) -> None:
        self._commands, self._shells, self._backoff = commands, Shells(), Backoff()
        # By a step's key: what its change found as it ended, which answers the reading after it.
        self._afterwards: dict[str, Found] = {}

    async def attempt(
        self, call: Call, request: FileRequest, vault: Vault, on_output: OnOutput | None
    ) -> Outcome:
        found = self._afterwards.pop(call.forward_key, None)
        # Where workers take turns, another may have made attempts since.
        if found and call.action.moment is Moment.AFTER and not self._commands.takes_turns:
            return Outcome(Ending.DONE, cast(Result, found))
        remote = request.remote
        place = request.path + (f" on {name_of(remote)}" if remote.host or remote.sudo else "")
        try:
            route = self._commands.routes.to(remote, self._commands.environment_of(call.run.run_id))
            async with self._shells.room:
                return await self._attempt(call, request, route, vault)
        except FileError as error:
            said = excerpt(error.printed.decode(errors="replace"), vault) if error.printed else ""
            said = "" if call.action.sensitive and str(error) else said
            return Outcome(error.ending, error=f"{place}{': ' if str(error) else ''}{error}{said}")
        except (ValueError, ExpressionError) as error:
            return not_started(str(error))

    async def _attempt(
        self, call: Call, request: FileRequest, route: Route, vault: Vault
    ) -> Outcome:
        work: Work | None = None
        try:
            async with asyncio.timeout(call.timeout_s), self._shells.one_at(route) as shell:
                if not self._commands.holds_lease():
                    return HELD_UP
                work = Work(call, request, shell)
                return Outcome(
                    Ending.DONE, cast(Result, await self._do(work, call, request, vault))
                )
        except TimeoutError:
            why, ending = f"timed out after {call.timeout_s:.3g}s", Ending.UNAVAILABLE
            if work:
                await self._clear_up(work, request, route)
        except LinkError as error:
            why, ending = f"cannot {error.verb} its host: {error}", error.ending
        except OSError as error:
            if work is None:
                return await self._backoff.put_off(f"sagactl could not start it yet: {error}")
            why, ending = f"sagactl failed: {error}", Ending.UNAVAILABLE
        raise FileError(why, Ending.UNCLEAR if work and work.may_have_acted else ending)

    async def _clear_up(self, work: Work, request: FileRequest, route: Route) -> None:
        with suppress(FileError, LinkError, OSError):
            async with asyncio.timeout(_STOP_S):
                if "validate" in request.wanted:
                    await _stop_validating(route, work.tag)
                # A step's own attempt is followed by a reading, which does this.
                if work.may_have_acted and not request.before:
                    async with self._shells.one_at(route) as shell:
                        await work.clear_away(shell)

    async def _do(self, work: Work, call: Call, request: FileRequest, vault: Vault) -> Found:
        if request.compares:
            return await comparison(work, request, is_private(call, request, vault))
        if call.role is Role.PROBE:
            return await work.read()
        if request.restores:
            return {"path": (await work.restore())["path"]}
        found = await work.change(is_private(call, request, vault))
        if request.before:
            self._afterwards[call.forward_key] = found
            if len(self._afterwards) > _MOST_REMEMBERED:
                del self._afterwards[next(iter(self._afterwards))]
        return {"path": found["path"]}

    async def close(self) -> None:
        self._shells.close()


def is_private(call: Call, request: FileRequest, vault: Vault) -> bool:
    """Whether a new file is for its owner alone, unless the step gives a mode."""
    content = request.wanted.get("content", "")
    return call.action.sensitive or vault.mask(content) != content


async def _stop_validating(route: Route, tag: str) -> None:
    link, _ = await route.open(f"_tag={tag}")
    try:
        await stopping.stop(link, None, is_fresh=False)
    finally:
        link.close()
