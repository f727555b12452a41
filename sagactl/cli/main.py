"""The entry point, and the one place where an error becomes a message and an exit code."""

from collections.abc import Iterable
from importlib import import_module
from keyword import iskeyword
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from sagactl import __version__
from sagactl.cli.options import Location, UnusedJournal
from sagactl.cli.terminal import ERR, OUT, reopen_closed_streams
from sagactl.errors import SagactlError
from sagactl.spec.problems import InvalidFileError

# Each command, and the module of `cli` that has the function of that name.
COMMANDS = {
    **dict.fromkeys(["run", "resume"], "run"),
    "compensate": "compensate",
    **dict.fromkeys(["approve", "reject"], "answer"),
    **dict.fromkeys(["resolve", "abandon"], "repair"),
    **dict.fromkeys(["history", "logs"], "inspect"),
    "worker": "worker",
    "listen": "listen",
    "stats": "stats",
    "dashboard": "dashboard",
    **dict.fromkeys(["export", "import", "prune"], "journal"),
    **dict.fromkeys(["plan", "drill"], "rehearsal"),
    **dict.fromkeys(["validate", "schema", "init"], "file"),
}


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Typer writes a required argument as `{FILE}`, which reads as a choice."""
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        OUT.say(f"sagactl {__version__}")
        raise typer.Exit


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


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        name="sagactl",
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,
        # Its tracebacks can show local variables, and those hold secrets.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    )
    for name in names:
        module = import_module(f"sagactl.cli.commands.{COMMANDS[name]}")
        app.command(name, cls=_Command)(getattr(module, f"{name}_" if iskeyword(name) else name))
    return app


def run_command(arguments: list[str]) -> int:
    """Returns the exit code."""
    reopen_closed_streams()
    # Typer takes a millisecond over each command that it is told of.
    named = [name for name in arguments[:1] if name in COMMANDS]
    try:
        build_app(named or COMMANDS)(arguments, prog_name="sagactl")
    except SystemExit as ending:
        return int(ending.code or 0)
    except SagactlError as error:
        # A file's problems start with their place, as editors expect.
        label = "" if isinstance(error, InvalidFileError) else "error: "
        ERR.show([(label, "bold red"), line] for line in str(error).split("\n"))
        ERR.show([note] for note in getattr(error, "__notes__", ()))
        return error.exit_code
    return 0
