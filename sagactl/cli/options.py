"""The options that several commands share, and how their values are read."""

import os
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from sagactl.engine.opening import is_on_step_functions, journal_address
from sagactl.errors import UsageError

if TYPE_CHECKING:
    from sagactl.journal.reader import Reader
    from sagactl.journal.search.filters import Filters
    from sagactl.journal.writer import Writer


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def _complete_run(context: typer.Context, incomplete: str) -> list[tuple[str, str]]:
    with Location(context.params.get("journal")).reader() as reader:
        recent = reader.newest(50)
    choices = [("last", "the newest run"), *((run.id, run.status) for run in recent)]
    return [choice for choice in choices if choice[0].startswith(incomplete)]


def _use_env_files(files: list[str] | None) -> list[str] | None:
    """Before any other option is read, since the files may set those options' variables."""
    for file in files or ():
        from sagactl.secrets.environment.env_file import read_env_file

        os.environ.update(read_env_file(file))
    Location.env_files = files or []
    return files


def filled_in(note: str) -> str:
    """Refuses the placeholder that suggested commands have for a note."""
    if note.strip() == "WHY":
        raise typer.BadParameter("write your reason in place of WHY")
    return note


_JOURNAL_HELP = "The journal. Default: $SAGACTL_JOURNAL, or one in your state folder."
_RUN_HELP = "A run's id, the start of one, or 'last'."

Journal = Annotated[str | None, typer.Option("--journal", metavar="PATH|URL", help=_JOURNAL_HELP)]
Temporal = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", envvar="SAGACTL_TEMPORAL", help="Use a Temporal server."),
]
StepFunctions = Annotated[
    bool | None, typer.Option("--step-functions", help="Use AWS Step Functions.")
]
Broker = Annotated[
    str | None, typer.Option(metavar="URL", help="NATS, for events. Default: $SAGACTL_BROKER.")
]
EnvFile = Annotated[
    list[str] | None,
    typer.Option(
        "--env-file",
        metavar="FILE",
        help="Set the variables in this file. A later file wins.",
        callback=_use_env_files,
        is_eager=True,
    ),
]
From = Annotated[
    str | None, typer.Option("--from", metavar="STEP", help="Leave out the steps before this one.")
]
Only = Annotated[
    list[str] | None, typer.Option("--only", metavar="STEP", help="Leave out all other steps.")
]
Skip = Annotated[
    list[str] | None, typer.Option("--skip", metavar="STEP", help="Leave out this step.")
]
WaitLock = Annotated[
    str, typer.Option(metavar="DURATION", help="How long to wait for the saga's lock.")
]
Detach = Annotated[
    bool, typer.Option("--detach", help="Only queue it for a worker, and print its id.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")]
# Accepted everywhere, so that a script can pass the same option to every command.
UnusedJournal = Annotated[str | None, typer.Option("--journal", hidden=True)]
RunId = Annotated[str, typer.Argument(metavar="ID", help=_RUN_HELP, autocompletion=_complete_run)]
MaybeRunId = Annotated[
    str | None, typer.Argument(metavar="[ID]", help=_RUN_HELP, autocompletion=_complete_run)
]
SagaFile = Annotated[str, typer.Argument(metavar="FILE", help="The saga file.")]
InputPairs = Annotated[
    list[str] | None, typer.Option("--input", "-i", metavar="NAME=VALUE", help="Set one input.")
]
InputFile = Annotated[
    list[str] | None,
    typer.Option("--inputs", metavar="FILE", help="Inputs, as YAML or JSON. A later file wins."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only failures and doubts.")]
Format = Annotated[LogFormat, typer.Option("--log-format", help="The form of progress lines.")]
MaxWait = Annotated[
    str,
    typer.Option(
        "--max-wait", metavar="DURATION", help="Stop driving a run whose next wait exceeds this."
    ),
]
Status = Annotated[list[str] | None, typer.Option(metavar="STATE", help="Only runs in this state.")]
Saga = Annotated[str | None, typer.Option(metavar="NAME", help="Only runs of this saga.")]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN", help="Only runs created since: 24h, or an ISO time (UTC by default)."
    ),
]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the record.", callback=filled_in)]
AcceptEnv = Annotated[
    bool,
    typer.Option("--accept-env", help="From now on, give its commands the present environment."),
]
Drain = Annotated[
    str, typer.Option(metavar="DURATION", help="How long runs under way may go on after a signal.")
]
Concurrency = Annotated[
    int | None,
    typer.Option(min=1, max=10_000, metavar="N", help="How many runs at a time. Default: 16."),
]
Processes = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=16,
        metavar="N",
        help="How many processes share a batch. Default: up to four.",
    ),
]


class Location:
    """Where the runs are: which journal, which Temporal server, or Step Functions."""

    # `--journal` before the command's name.
    given_first: str | None = None
    env_files: Sequence[str] = ()

    def __init__(
        self, given: str | None, temporal: str | None = None, step_functions: bool | None = None
    ) -> None:
        """`step_functions` is None for a command that has no such option."""
        from sagactl.journal.address import without_password

        given = self.given_first if given is None else given
        if given == "":
            raise UsageError("--journal is empty")
        self.address = journal_address(given)
        self.path = without_password(self.address)
        # Suggested commands leave the password out, so take it from the variable if that has one.
        usual = os.environ.get("SAGACTL_JOURNAL", "")
        with suppress(UsageError):
            if without_password(usual) == given:
                self.address = journal_address(usual)
        # For a command that may be pasted in any shell, whatever its variables.
        self.full_option = f" --journal {shlex.quote(self.path)}"
        # What to add to a command that is suggested, so that it finds the same journal and secrets.
        self.option = self.full_option if given else ""
        # Any option that says where the runs are wins over any variable that does.
        is_from_variable = temporal == os.environ.get("SAGACTL_TEMPORAL")
        is_named = bool(temporal and not is_from_variable)
        if is_named and given:
            raise UsageError("give either --journal or --temporal")
        if step_functions and (is_named or given):
            raise UsageError("--step-functions goes with neither --journal nor --temporal")
        self.temporal = None if given or step_functions else temporal or None
        self.step_functions = bool(step_functions)
        if step_functions:
            self.option = " --step-functions"
        elif is_named:
            self.option = f" --temporal {shlex.quote(temporal or '')}"
        elif step_functions is not None and not given:
            self.step_functions = is_on_step_functions()
        # Only real files are suggested again, as a pipe cannot be read a second time.
        for file in filter(os.path.isfile, self.env_files):
            self.option += f" --env-file {shlex.quote(os.path.abspath(file))}"

    def reader(self) -> "Reader":
        from sagactl.journal.reader import Reader

        return Reader.open(self.address)

    def writer(self) -> "Writer":
        from sagactl.journal.writer import Writer

        return Writer(self.address)


def moment(option: str, text: str) -> float:
    """The option's value is a time, or a duration that is counted back from now."""
    from sagactl.spec.reading.durations import parse_duration_s, parse_time

    try:
        return parse_time(text)
    except ValueError:
        with suppress(ValueError):
            return time.time() - parse_duration_s(text)
    raise UsageError(f"{option}: write a duration such as 24h, or a time such as 2030-01-31T02:00Z")


def filters_from(statuses: list[str] | None, saga: str | None, since: str | None) -> "Filters":
    from sagactl.journal.search.filters import Filters
    from sagactl.journal.search.finding import parse_statuses

    return Filters(
        parse_statuses(statuses or ()), saga, moment("--since", since) if since else None
    )


def seconds(option: str, text: str) -> float:
    from sagactl.spec.reading.durations import parse_duration_s

    try:
        return parse_duration_s(text)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def assignments(option: str, pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise UsageError(f"{option} takes NAME=VALUE, not '{pair}'")
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs or ())}
