"""What a drill knows of the outside world: its `--verify` and `--reset`, and the snapshots."""

import asyncio
import tempfile
from collections.abc import Callable, Coroutine
from contextlib import suppress
from subprocess import DEVNULL, CompletedProcess
from typing import IO

from sagactl.errors import UsageError
from sagactl.rehearsal.snapshot_view import SnapshotView
from sagactl.secrets.masking.vault import Vault

_CHECK_FOR_SIGNAL_S = 0.05


class World:
    """Once `is_interrupted`, nothing that it reports means anything."""

    def __init__(
        self,
        verify: str | None,
        view: SnapshotView,
        vault: Vault,
        is_interrupted: Callable[[], bool],
    ) -> None:
        self.verify, self.view = verify, view
        self._vault, self._is_interrupted = vault, is_interrupted
        # What a look must give after each scenario.
        self.before = ""
        self._latest = ""
        # A `--verify` that never sees a change would pass any saga.
        self.was_seen_to_change = False

    async def take_baseline(self) -> None:
        printed = await self._output_of("--verify", self.verify)
        if await self._output_of("--verify", self.verify) != printed:
            self._refuse("--verify prints something else each time, with nothing run in between")
        self.before = await self._unless_interrupted(self.view.take_baseline()) + printed

    async def look(self) -> str:
        ending = await self._run(self.verify)
        self._latest = await self._unless_interrupted(self.view.look()) + ending.stdout
        if ending.returncode:
            self._latest += f"\n({self._failure('--verify', ending)})\n"
        self.was_seen_to_change |= self._latest != self.before
        return self._latest

    async def reset(self, command: str) -> None:
        """Takes a new baseline, since the command may remove more than the drill made."""
        await self._output_of("--reset", command)
        await self.take_baseline()
        if self.before == self._latest:
            seen = "--verify prints" if self.verify else "the snapshots read"
            self._refuse(f"--reset changed nothing that {seen}")

    async def _unless_interrupted(self, reading: Coroutine[object, object, str]) -> str:
        task = asyncio.create_task(reading)
        while not (task.done() or self._is_interrupted()):
            await asyncio.wait([task], timeout=_CHECK_FOR_SIGNAL_S)
        if task.cancel():
            await asyncio.wait([task])
        return "" if task.cancelled() else task.result()

    async def _output_of(self, option: str, command: str | None) -> str:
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

    async def _run(self, command: str | None) -> CompletedProcess[str]:
        if command is None or self._is_interrupted():
            return CompletedProcess("", 0, "", "")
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
