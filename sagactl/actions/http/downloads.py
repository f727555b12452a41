"""Streams a reply's body to a file, which appears whole or not at all."""

import asyncio
import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import cast

from msgspec.structs import replace

from sagactl.actions.http.transport import Send, WireRequest
from sagactl.actions.results import not_started, without_effect
from sagactl.core.calls import Call
from sagactl.core.event_data import Result
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.core.rendered import Destination

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE)


class Download:
    def __init__(self, call: Call, destination: Destination, request: WireRequest) -> None:
        self._call, self._request, self._only_reads = call, request, request.method == "GET"
        self._path, self._may_replace = destination
        self._size, self._digest = 0, hashlib.sha256()
        self._fault: OSError | None = None

    async def attempt(self, send: Send) -> Outcome:
        if os.path.lexists(self._path) and not (self._may_replace or self._may_be_own()):
            return self._taken(was_sent=False)
        try:
            self._open()
        except OSError as error:
            return self._unwritten(error, was_sent=False)
        except ValueError as error:
            return not_started(f"cannot save to {self._path}: {error}")
        try:
            return await self._finish(await send(replace(self._request, sink=self)))
        finally:
            os.close(self._fd)
            with suppress(OSError):
                os.unlink(self._partial)

    def _open(self) -> None:
        # A link stays a link, and the file that it names is replaced.
        self._target = os.path.realpath(self._path)
        old = os.stat(self._target) if os.path.exists(self._target) else None
        if self._path.endswith("/") or (old and not stat.S_ISREG(old.st_mode)):
            raise ValueError("it is not a regular file")
        self._folder = os.path.dirname(self._target)
        # Named by the key, so that the next attempt clears away what a killed one left.
        self._partial = os.path.join(self._folder, f".sagactl-{self._call.key}.part")
        with suppress(FileNotFoundError):
            os.unlink(self._partial)
        is_private = self._call.action.sensitive
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        self._fd = os.open(self._partial, flags, 0o600 if old or is_private else 0o666)
        if old:
            with suppress(OSError):  # Only root can give a file away.
                os.fchown(self._fd, old.st_uid, old.st_gid)
            with suppress(OSError):  # Not every file system has modes.
                os.fchmod(self._fd, old.st_mode & (0o700 if is_private else 0o777))

    def accepts(self, status: int, length: int = 0) -> bool:
        """An error page is never saved, even if `ok` lists its status."""
        if not 200 <= status < 300 or status in self._call.action.refused:
            return False
        # Filling the disk only to find that out would hurt whatever else writes there.
        with suppress(OSError):
            room = shutil.disk_usage(self._folder)
            if room.total and length > room.free:
                self._fault = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return True

    def write(self, chunk: bytes) -> int:
        left = memoryview(chunk)
        try:
            while left and not self._fault:
                left = left[os.write(self._fd, left) :]
        except OSError as error:
            self._fault = error
        self._size += len(chunk)
        self._digest.update(chunk)
        return 0 if self._fault else len(chunk)

    async def _finish(self, outcome: Outcome) -> Outcome:
        result = outcome.result
        if outcome.effect is not Effect.APPLIED or result is None:
            # With no file there is nothing to undo, and an undo could remove an older one.
            return without_effect(outcome) if self._only_reads else outcome
        if not self.accepts(result["status"]):
            return outcome
        if self._fault:
            return self._unwritten(self._fault)
        if why := result.get("incomplete", {}).get("text"):
            ending = Ending.UNAVAILABLE if self._only_reads else Ending.UNCLEAR
            return Outcome(ending, result, f"{self._path} was not saved: {why}")
        try:
            await asyncio.to_thread(os.fsync, self._fd)
            if not (self._rename() or await asyncio.to_thread(self._is_there_already)):
                return self._taken()
        except OSError as error:
            return self._unwritten(error)
        await asyncio.to_thread(_sync_folder, self._folder)
        saved: Result = {"path": self._path, "size": self._size, "sha256": self._digest.hexdigest()}
        saved["incomplete"] = {"text": "it was saved to a file"}
        return replace(outcome, result=result | saved)

    def _rename(self) -> bool:
        if not self._may_replace:
            # Unlike a rename, a link cannot replace a file. Some file systems have no links.
            with suppress(OSError):
                os.link(self._partial, self._target)
                return True
            if os.path.lexists(self._target):
                return False
        os.replace(self._partial, self._target)
        return True

    def _may_be_own(self) -> bool:
        """Whether an attempt whose outcome was lost can have saved the file that is there."""
        return self._call.in_doubt and os.lstat(self._path).st_ctime >= self._step_started_at()

    def _is_there_already(self) -> bool:
        if not self._may_be_own():
            return False
        with open(self._target, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest() == self._digest.digest()

    def _step_started_at(self) -> float:
        step = cast("Mapping[str, str]", self._call.names["step"])
        return datetime.fromisoformat(step["started_at"]).timestamp()

    def _taken(self, was_sent: bool = True) -> Outcome:
        error = f"{self._path} exists already; remove it, or add `overwrite: true` to replace it"
        has_acted = was_sent and not self._only_reads
        return Outcome(Ending.MAYBE_TAKEN if has_acted else Ending.TAKEN, error=error)

    def _unwritten(self, error: OSError, was_sent: bool = True) -> Outcome:
        """Lack of room is no failure of the step's."""
        ending = Ending.PUT_OFF if error.errno in _NO_ROOM else Ending.REJECTED
        if was_sent and not self._only_reads:
            ending = Ending.UNUSABLE
        return Outcome(ending, error=f"sagactl cannot write {self._path}: {error.strerror}")


def _sync_folder(folder: str) -> None:
    with suppress(PermissionError):  # A folder may be writable and not readable.
        fd = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)
