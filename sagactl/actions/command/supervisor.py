"""The process that starts a runner's commands, stores their output and records how they end.

It starts each command in a session of its own, and outlives its runner for as long as a command
runs or a daemon holds one of its pipes. It imports little, as a run's first command waits for it.
`spool.py` describes the files, and `supervisor_link.py` is the runner's end of the socket that is
this process's standard input.
"""

# `signal` only adds enumerations to this, and importing those would take a third of the start.
import _signal as signal  # type: ignore[import-not-found]
import errno
import fcntl
import marshal
import os
import resource
import select
import sys
import time

from sagactl.actions.command.capture import Capture, write_all

WAITING = b"waiting\n"
# A command has its output file open under this number, with a lock that its children inherit.
WITNESS_FD = 19
# A status file and two pipes.
FDS_PER_COMMAND = 3
FDS_RESERVED = WITNESS_FD + 13
# Some systems report no hard limit, and yet refuse a soft one above this.
_MOST_FDS_IF_UNLIMITED = 10240
# For output that is still on its way when a command exits. It is short, as a daemon may hold a pipe
# for good, unless the output goes through a filter, as with `exec > >(tee log)`.
LINGER_S, FILTER_LINGER_S = 0.1, 5.0
# A line of the status file, with the number of a stream whose filter had not finished.
UNFINISHED = b"unfinished %d\n"
_PR_SET_CHILD_SUBREAPER = 36
_RUNNER = 0
# After this many starts it reports the commands that have ended, so that the runner has work.
_STARTS_A_TURN = 24

# An attempt's files without their suffix, the program's path, its arguments, its own variables,
# its folder, the digests of its secrets, its input, and whether it has a filter.
Order = tuple[str, str, list[str], dict[str, str], str, list[str], bytes | None, bool]


def pack(message: tuple[object, ...]) -> bytes:
    data = marshal.dumps(message)  # type: ignore[arg-type]
    return len(data).to_bytes(4) + data


def unpack(buffer: bytearray) -> list[bytearray]:
    """Takes the messages that have arrived whole out of the buffer."""
    messages = []
    while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
        messages.append(buffer[4:end])
        del buffer[:end]
    return messages


def most_descriptors() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    return max(soft, _MOST_FDS_IF_UNLIMITED) if hard == resource.RLIM_INFINITY else hard


def limit_descriptors(soft: int) -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


class _CannotStartError(Exception):
    """For a reason of the command's own, such as a folder that is missing."""


class _Command:
    def __init__(self, base: str, status: int, has_filter: bool) -> None:
        self.base, self.status, self.has_filter = base, status, has_filter
        self.captures = (Capture(f"{base}.out"), Capture(f"{base}.err"))
        self.pipes: dict[int, Capture] = {}
        self.exit_code: int | None = None

    def note(self, line: bytes) -> None:
        """Adds a line to the status file. If that fails, only a later runner is left in doubt."""
        try:  # noqa: SIM105
            write_all(self.status, line)
        except OSError:
            pass


class _Supervisor:
    def __init__(self, commands_limit: int, is_linux: bool) -> None:
        limit_descriptors(most_descriptors())
        self._own_limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._commands_limits = commands_limit, self._own_limits[1]
        has_proc = is_linux and os.path.isdir("/proc/self/fd")
        self._own_fds = os.open("/proc/self/fd", os.O_RDONLY) if has_proc else None
        self._is_reaper = is_linux and _become_reaper()
        self._null = os.open(os.devnull, os.O_RDWR)
        # A command's descriptors pass through these, which are below its limit as ours may not be.
        self._slots = {target: os.dup(self._null) for target in (0, 1, 2, WITNESS_FD)}
        os.dup2(self._null, WITNESS_FD, inheritable=False)
        self._file_actions = [(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in self._slots.items()]
        # Most pipes are gone in a moment, and unlike `epoll` this takes one on with no system call.
        self._poll = select.poll()
        self._writers: dict[int, _Command] = {}
        self._orders: list[bytearray] = []
        self._inherited: dict[str, str] = {}
        self._running: dict[int, _Command] = {}
        # Those that have exited with a pipe still open, and when to stop waiting for it.
        self._lingering: dict[_Command, float] = {}
        self._has_children = False
        self._inbox, self._outbox = bytearray(), bytearray()
        self._has_runner = True

    def serve(self) -> None:
        self._signals, wake = os.pipe()
        for fd in (_RUNNER, wake):
            os.set_blocking(fd, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, _ignore)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        # Whoever signals a whole service still wants its commands' ends recorded. A handler,
        # unlike SIG_IGN, is not passed on to them.
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _ignore)
        for fd in (self._signals, _RUNNER):
            self._poll.register(fd, select.POLLIN)
        while self._has_runner or self._orders or self._running or self._writers:
            for fd, _ in self._poll.poll(self._poll_timeout_ms()):
                if fd == _RUNNER:
                    self._take_orders()
                elif fd == self._signals:
                    self._reap()
                else:
                    self._drain(fd)
            self._end_overdue()
            self._flush()
            self._start_some()
            self._flush()

    def _poll_timeout_ms(self) -> float | None:
        if self._orders:
            return 0
        soonest = min(self._lingering.values(), default=None)
        return soonest and 1000 * max(soonest - time.monotonic(), 0)

    def _take_orders(self) -> None:
        try:
            data = os.read(_RUNNER, 2**16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._has_runner = False
            self._poll.unregister(_RUNNER)
        self._inbox += data
        self._orders += unpack(self._inbox)

    def _start_some(self) -> None:
        messages, self._orders[:_STARTS_A_TURN] = self._orders[:_STARTS_A_TURN], []
        for message in messages:
            # The variables that commands inherit are sent only when they change.
            inherited, order = marshal.loads(message)
            if inherited is not None:
                self._inherited = inherited
            try:
                self._start(order)
            except _CannotStartError as error:
                self._tell(order[0], "refused", *error.args)
            except OSError as error:
                self._tell(order[0], "trouble", error.errno, os.strerror(error.errno or 0))
            except Exception as error:
                # Its text could quote the command, and so a secret.
                self._tell(order[0], "trouble", None, f"its supervisor met {type(error).__name__}")

    def _tell(self, *message: object) -> None:
        if self._has_runner:
            self._outbox += pack(message)

    def _flush(self) -> None:
        """Never waits, as a runner that is frozen must not hold up its commands' output."""
        if not (self._outbox and self._has_runner):
            return
        try:
            del self._outbox[: os.write(_RUNNER, self._outbox)]
        except BlockingIOError:
            pass
        except OSError:
            self._outbox.clear()
        self._poll.modify(_RUNNER, select.POLLIN | (select.POLLOUT if self._outbox else 0))

    def _start(self, order: Order) -> None:
        base, path, argv, env, cwd, digests, stdin, has_filter = order
        command = _Command(base, os.open(f"{base}.status", os.O_RDWR | os.O_APPEND), has_filter)
        try:
            # Whoever else has the lock lets go at once.
            fcntl.flock(command.status, fcntl.LOCK_EX)
            if os.read(command.status, 64) != WAITING:
                raise OSError(errno.ECANCELED, "another process has withdrawn it")
            self._hand_over(os.open(f"{base}.out", os.O_RDONLY | os.O_CREAT, 0o600), WITNESS_FD)
            fcntl.flock(self._slots[WITNESS_FD], fcntl.LOCK_EX)
            if stdin is not None:
                # It may hold a secret, so it goes in a file that has lost its name already.
                self._hand_over(os.open(f"{base}.in", os.O_RDWR | os.O_CREAT, 0o600), 0)
                os.unlink(f"{base}.in")
                write_all(self._slots[0], stdin)
                os.lseek(self._slots[0], 0, os.SEEK_SET)
            for target, capture in enumerate(command.captures, 1):
                ours, theirs = os.pipe()
                command.pipes[ours] = capture
                if self._own_fds is not None:
                    # A pipe that is also open for reading does not break if this process is killed.
                    os.close(theirs)
                    theirs = os.open(str(ours), os.O_RDWR, dir_fd=self._own_fds)
                self._hand_over(theirs, target)
            write_all(command.status, " ".join(["starting", *digests]).encode() + b"\n")
            pid = self._spawn(path, argv, self._inherited | env, cwd)
        except BaseException:
            for fd in (command.status, *command.pipes):
                os.close(fd)
            raise
        finally:
            for slot in self._slots.values():
                os.dup2(self._null, slot, inheritable=False)
        command.note(b"%d\n" % pid)
        self._tell(base, "started", pid, self._is_reaper and not self._has_children)
        self._running[pid], self._has_children = command, True
        for fd in command.pipes:
            # The command can read its own pipe, so what was ready may be gone.
            os.set_blocking(fd, False)
            self._writers[fd] = command
            self._poll.register(fd, select.POLLIN)

    def _hand_over(self, fd: int, target: int) -> None:
        os.dup2(fd, self._slots[target], inheritable=False)
        os.close(fd)

    def _spawn(self, path: str, argv: list[str], env: dict[str, str], cwd: str) -> int:
        try:
            os.chdir(cwd)
        except (OSError, ValueError) as error:
            raise _CannotStartError(getattr(error, "errno", errno.EINVAL), True) from None
        resource.setrlimit(resource.RLIMIT_NOFILE, self._commands_limits)
        try:
            return self._spawn_in_session(path, argv, env)
        except ValueError:
            raise _CannotStartError(errno.EINVAL, False) from None
        except OSError as error:
            if error.errno == errno.ENOEXEC and path != "/bin/sh":
                # A script with no `#!` line, which a shell would run too.
                return self._spawn("/bin/sh", ["sh", path, *argv[1:]], env, cwd)
            if error.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE):
                raise
            raise _CannotStartError(error.errno, False) from None
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, self._own_limits)
            os.chdir("/")

    def _spawn_in_session(self, path: str, argv: list[str], env: dict[str, str]) -> int:
        try:
            return os.posix_spawn(
                path,
                argv,
                env,
                file_actions=self._file_actions,
                setsid=True,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        except NotImplementedError:
            # A Python built for an old C library, as conda-forge's is, has no `setsid` here.
            # Others are spared this import, which would delay a run's first command.
            from subprocess import Popen
        os.dup2(self._slots[WITNESS_FD], WITNESS_FD, inheritable=False)
        try:
            process = Popen(
                argv,
                executable=path,
                env=env,
                stdin=self._slots[0],
                stdout=self._slots[1],
                stderr=self._slots[2],
                pass_fds=[WITNESS_FD],
                start_new_session=True,
            )
        finally:
            os.dup2(self._null, WITNESS_FD, inheritable=False)
        process.returncode = 0  # Or `subprocess` would take its exit code before `_reap` could.
        return process.pid

    def _drain(self, fd: int) -> None:
        if (command := self._writers.get(fd)) is None:
            return
        try:
            data = os.read(fd, 2**16)
        except BlockingIOError:
            return
        if not data:
            self._poll.unregister(fd)
            os.close(fd)
            del command.pipes[fd], self._writers[fd]
            if not command.pipes and command in self._lingering:
                self._end(command)
        elif command.exit_code is None or command in self._lingering:
            command.pipes[fd].take(data)

    def _reap(self) -> None:
        os.read(self._signals, 2**16)
        exited = []
        try:
            while (found := os.waitpid(-1, os.WNOHANG))[0]:
                if command := self._running.pop(found[0], None):
                    code = os.waitstatus_to_exitcode(found[1])
                    command.exit_code = code if code >= 0 else 128 - code
                    exited.append(command)
        except ChildProcessError:
            self._has_children = False
        for command in exited:
            linger_s = FILTER_LINGER_S if command.has_filter else LINGER_S
            self._lingering[command] = time.monotonic() + linger_s
            if not command.pipes:
                self._end(command)

    def _end_overdue(self) -> None:
        now = time.monotonic()
        for command in [each for each, due_at in self._lingering.items() if due_at <= now]:
            # Enough reads to empty the largest pipe, and no more, as a daemon may keep it full.
            for fd in [*command.pipes] * 16:
                self._drain(fd)
            if command in self._lingering:
                self._end(command)

    def _end(self, command: _Command) -> None:
        del self._lingering[command]
        out, err = command.captures
        unfinished = command.pipes.values() if command.has_filter else ()
        record = b"".join(UNFINISHED % (1 if each is out else 2) for each in unfinished)
        record += f"ended {command.exit_code} {out.size} {err.size}\n".encode()
        record += out.short + err.short
        command.note(record)
        os.close(command.status)
        self._tell(command.base, "ended", record, self._is_reaper and not self._has_children)


def _ignore(*_: object) -> None:
    pass


def _become_reaper() -> bool:
    """Makes a process whose parent has gone a child of this one, and so easy to find."""
    try:
        import ctypes

        return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)
    except (ImportError, OSError, AttributeError):
        return False


def main() -> None:
    _Supervisor(int(sys.argv[2]), sys.argv[3] == "linux").serve()
    os._exit(0)
