"""What a command is started with: the file to run, its arguments and its variables."""

import os
from collections.abc import Mapping
from functools import cache

from sagactl.actions.command import processes
from sagactl.actions.command.spool import Spool
from sagactl.actions.command.supervisor import Order
from sagactl.actions.script import notes
from sagactl.core.calls import Call
from sagactl.core.rendered import Command
from sagactl.secrets.masking.vault import Vault

# Linux's limit on one variable or argument.
_MAX_VALUE_BYTES = 128 * 2**10 - 1
USE_STDIN = "pass it through `stdin` instead"


def order_for(
    call: Call, command: Command, vault: Vault, spool: Spool, inherited: dict[str, str]
) -> Order:
    # `marshal` refuses subclasses of `str`, which rendered values may be.
    own = variables_of(call, command, vault.secrets)
    own = dict(zip(own, map(str.__str__, own.values()), strict=True))
    own |= path_of(command, own if "PATH" in own else inherited)
    own[processes.MARKER] = processes.marker_for(spool.name)
    path, argv = _program(command, own if "PATH" in own else inherited)
    if isinstance(script := command.program, str):
        is_watched = bool(call.action.watched_script) and path.endswith("bash")
        trace = spool.trace if is_watched and notes.is_worth_tracing(script) else None
        may_skip_tracing = trace is not None and not _may_define_functions([*inherited, *own])
        own |= notes.variables(str.__str__(script), trace, may_skip_tracing)
    argv = list(map(str.__str__, argv))
    path, cwd = str.__str__(path), os.path.abspath(command.cwd)
    digests, stdin = spool.digests(vault.secrets), command.stdin
    data = None if stdin is None else os.fsencode(stdin)
    return spool.base, path, argv, own, str.__str__(cwd), digests, data, has_filter(command)


def _may_define_functions(variables: list[str]) -> bool:
    """An inherited function may stand behind any name, and only tracing looks inside it."""
    return "BASH_ENV" in variables or "BASH_FUNC_" in " ".join(variables)


def notes_of(script: str, spool: Spool) -> str:
    """What bash noted, or what it would have noted of a pipeline that it did not trace."""
    if (written := spool.notes()) is not None:
        return written
    return notes.pipeline_notes(script) if shell()[0].endswith("bash") else ""


def has_filter(command: Command) -> bool:
    """Whether its output may pass through a process that the shell does not wait for."""
    parts = [command.program] if isinstance(command.program, str) else command.program
    return any(">(" in part for part in parts)


def variables_of(call: Call, command: Command, secrets: Mapping[str, str]) -> dict[str, str]:
    for name, value in command.env.items():
        if fault := _unfit(value):
            raise ValueError(f"env {name} {fault}; {USE_STDIN}")
    inputs = {}
    for name, value in {**secrets, **command.inputs}.items():
        # One unfit value must not keep every command from starting, compensations above all.
        if not (fault := _unfit(value)):
            inputs[name] = value
        elif name in command.words() and name not in command.env:
            raise ValueError(f"${name} {fault}; {USE_STDIN}")
    return {
        **inputs,
        "PWD": command.cwd,
        "SAGA_ID": call.run.run_id,
        "SAGA_STEP": call.step,
        "SAGA_DIRECTION": call.direction,
        "SAGA_ATTEMPT": str(call.attempt),
        "SAGA_IDEMPOTENCY_KEY": call.key,
        "SAGA_FORWARD_KEY": call.forward_key,
        "TRACEPARENT": call.traceparent,
        **({"TRACESTATE": call.run.trace_state} if call.run.trace_state else {}),
        **command.env,
    }


def path_of(command: Command, env: Mapping[str, str]) -> dict[str, str]:
    """`PATH` with the saga's own folders first, if it has any."""
    if not command.path:
        return {}
    if any(os.pathsep in folder for folder in command.path):
        raise ValueError("cannot start: PATH cannot hold a folder with a colon in its name")
    return {"PATH": os.pathsep.join([*command.path, env.get("PATH", os.defpath)])}


def _unfit(value: str) -> str | None:
    """Why it cannot be a variable or an argument."""
    if "\0" in value:
        return "holds a NUL"
    if len(value) > _MAX_VALUE_BYTES // 8 and len(os.fsencode(value)) > _MAX_VALUE_BYTES - 128:
        return "is over the limit of 128 KiB"
    return None


def argv_and_env(command: Command) -> tuple[list[str], dict[str, str]]:
    script = notes.variables(command.program) if isinstance(command.program, str) else {}
    return _program(command, command.env)[1], command.env | script


def _program(command: Command, env: dict[str, str]) -> tuple[str, list[str]]:
    """The file to run, and its arguments."""
    if isinstance(command.program, str):
        return shell()[0], [*shell(), "-c", notes.STARTER]
    for number, argument in enumerate(command.program):
        if fault := _unfit(argument):
            raise ValueError(f"argument {number} {fault}; {USE_STDIN}")
    program = command.program[0]
    path = os.path.join(command.cwd, program) if os.sep in program else program
    found = _find(program, command.cwd, env.get("PATH", os.defpath))
    if found is None and os.path.isdir(command.cwd):
        fault = "is not executable" if os.path.isfile(path) and path != program else "was not found"
        raise ValueError(f"cannot start: {program} {fault}")
    return os.path.abspath(found or path), list(command.program)


@cache
def shell() -> list[str]:
    bash = _find("bash", "", os.pathsep.join([*os.get_exec_path(), os.defpath]))
    return [bash, "-euo", "pipefail"] if bash else ["/bin/sh", "-eu"]


def _find(program: str, cwd: str, path: str) -> str | None:
    """Never cached, as any step may install a program."""
    for folder in [""] if os.sep in program else path.split(os.pathsep):
        place = os.path.join(cwd, folder, program)
        if os.access(place, os.X_OK) and os.path.isfile(place):
            return place
    return None
