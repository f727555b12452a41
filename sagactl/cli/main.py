"""The entry point, and the one place where an error becomes a message and an exit code."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from sagactl import __version__
from sagactl.cli import answer_commands, file_commands, inspect_commands, run_commands
from sagactl.cli.options import Location, UnusedJournal
from sagactl.cli.terminal import ERR, OUT, reopen_closed_streams
from sagactl.errors import SagactlError
from sagactl.spec.problems import InvalidFileError

app = typer.Typer(
    name="sagactl",
    no_args_is_help=True,
    rich_markup_mode=None,
    # Its tracebacks can show local variables, and those hold secrets.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "run": run_commands.run,
    "resume": run_commands.resume,
    "compensate": run_commands.compensate,
    "approve": answer_commands.approve,
    "reject": answer_commands.reject,
    "history": inspect_commands.history,
    "logs": inspect_commands.logs,
    "validate": file_commands.validate,
    "schema": file_commands.schema,
    "init": file_commands.init,
}


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Typer writes a required argument as `{FILE}`, which reads as a choice."""
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]


for name, command in COMMANDS.items():
    app.command(name, cls=_Command)(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        OUT.say(f"sagactl {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
    journal: UnusedJournal = None,
) -> None:
    """Run sagas: steps that are undone, newest first, if a later one fails.

    \b
    Example:
      sagactl init && sagactl run saga.yaml

    \b
    Exit codes: 0 completed, 1 sagactl or its journal failed, 2 bad usage,
    3 failed and compensated, 4 stuck or paused, 5 waiting, 6 busy.
    """
    Location.given_first = journal


def main() -> None:
    reopen_closed_streams()
    try:
        app()
    except SagactlError as error:
        # A file's problems start with their place, as editors expect.
        label = "" if isinstance(error, InvalidFileError) else "error: "
        ERR.show([(label, "bold red"), line] for line in str(error).split("\n"))
        ERR.show([note] for note in getattr(error, "__notes__", ()))
        sys.exit(error.exit_code)
