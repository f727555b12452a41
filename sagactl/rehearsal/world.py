"""Runs a drill's `--verify` and `--reset`, which are all that it knows of the outside world."""

import asyncio
import tempfile
from collections.abc import Callable
from contextlib import suppress
from subprocess import DEVNULL, CompletedProcess
from typing import IO

from sagactl.errors import UsageError
from sagactl.secrets.masking.vault import Vault

_CHECK_FOR_SIGNAL_S = 0.05


class World:
    """Once `is_interrupted`, nothing that it reports means anything."""

    def __init__(self, verify: str, vault: Vault, is_interrupted: Callable[[], bool]) -> None:
        self._verify, self._vault, self._is_interrupted = verify, vault, is_interrupted
        # What `--verify` must print after each scenario.
        self.before = ""
        self._latest = ""
        # A `--verify` that never sees a change would pass any saga.
        self.was_seen_to_change = False

    async def take_baseline(self) -> None:
        self.before = await self._output_of("--verify", self._verify)
        if await self._output_of("--verify", self._verify) != self.before:
            self._refuse("--verify prints something else each time, with nothing run in between")

    async def look(self) -> str:
        ending = await self._run(self._verify)
        self._latest = ending.stdout
        if ending.returncode:
            self._latest += f"\n({self._failure('--verify', ending)})\n"
        self.was_seen_to_change |= self._latest != self.before
        return self._latest

    async def reset(self, command: str) -> None:
        """Takes a new baseline, since the command may remove more than the drill made."""
        await self._output_of("--reset", command)
        await self.take_baseline()
        if self.before == self._latest:
            self._refuse("--reset changed nothing that --verify prints")

    async def _output_of(self, option: str, command: str) -> str:
        ending = await self._run(command)
        if ending.returncode:
            self._refuse(self._failure(option, ending))
        return ending.stdout

    def _refuse(self, why: str) -> None:
        if not self._is_interrupted():
            raise UsageError(why)

    def _failure(self, option: str, ending: CompletedProcess[str]) -> str:
        said = self._vault.mask(ending.stderr).strip().rpartition("\n")[2]
        return f"{option} exits {ending.returncode}" + (f": {said}" if said else "")

    async def _run(self, command: str) -> CompletedProcess[str]:
        if self._is_interrupted():
            return CompletedProcess(command, 0, "", "")
        # Files, so that a daemon which the command starts cannot keep it from ending.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            process = await asyncio.create_subprocess_shell(
                command, stdin=DEVNULL, stdout=stdout, stderr=stderr
            )
            while process.returncode is None:
                with suppress(TimeoutError, ProcessLookupError):
                    if self._is_interrupted():
                        process.kill()
                    await asyncio.wait_for(process.wait(), _CHECK_FOR_SIGNAL_S)
            return CompletedProcess(command, process.returncode, _text_of(stdout), _text_of(stderr))


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="surrogateescape")
