"""The entry point, and the one place where an error becomes a message and an exit code.

Imports are most of a short run's time, so only the command that is called is loaded.
"""

from importlib import import_module
from inspect import getdoc
from keyword import iskeyword
from typing import Annotated, Any, cast

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_command

from sagactl import __version__
from sagactl.cli.options import Location, UnusedJournal
from sagactl.cli.terminal import ERR, OUT, reopen_closed_streams
from sagactl.errors import SagactlError

# Each command's module, which is imported only when it is called, and its line in the help. The
# rest of its help is its function's docstring.
COMMANDS = {
    "run": ("run", "Start a run of a saga."),
    "rerun": ("rerun", "Start a new run with the inputs of a finished one."),
    "resume": ("resume", "Carry on a run or a batch from its stored definition."),
    "compensate": ("compensate", "Undo a run, newest step first."),
    "approve": ("answer", "Say yes to an approval, and carry the run on."),
    "reject": ("answer", "Say no to an approval, which fails its step."),
    "resolve": ("repair", "Say what really happened to a step, and carry the run on."),
    "abandon": ("repair", "Give up on a run, and free its lock. Nothing is undone."),
    "history": ("inspect", "List runs, newest first, or show one."),
    "logs": ("inspect", "Show what a run's steps printed or answered."),
    "worker": ("worker", "Keep carrying on what is queued, due or interrupted."),
    "listen": ("listen", "Start and undo runs as events come, until a signal."),
    "stats": ("stats", "Count runs by state over time, and show how each step fares."),
    "dashboard": ("dashboard", "Show runs in a browser: read-only, and to this machine alone."),
    "export": ("export", "Write whole runs as JSON Lines, for `import`."),
    "import": ("journal", "Add exported runs to the journal, or bring them up to date."),
    "prune": ("journal", "Remove finished runs."),
    "plan": ("plan", "Show what a run would send, and what each failure would undo."),
    "test": ("cases", "Play a saga's test cases, with given answers and no effects."),
    "drill": ("drill", "Run a saga under each fault, and check its rollback."),
    "compile": ("compile", "Print a saga for AWS Step Functions or for Camunda."),
    "validate": ("file", "Check saga files, and warn of likely traps. Nothing runs."),
    "schema": ("file", "Print the JSON Schema of saga files, for editors."),
    "init": ("file", "Write a starter saga that runs as it is."),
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
    3 failed and compensated, 4 stuck or paused, 5 waiting, 6 busy,
    7 completed but short of its `expect`.
    """
    Location.given_first = journal


def _new_app(**settings: Any) -> typer.Typer:
    # Typer's own tracebacks can show local variables, and those hold secrets.
    return typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, **settings)


def load_command(name: str) -> TyperCommand:
    module, summary = COMMANDS[name]
    functions = import_module(f"sagactl.cli.commands.{module}")
    function = getattr(functions, f"{name}_" if iskeyword(name) else name)
    app = _new_app(add_completion=False)
    app.command(name, cls=_Command, help=f"{summary}\n\n{getdoc(function)}")(function)
    return cast(TyperCommand, get_command(app))


class _LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        listed = {name: TyperCommand(name, help=line) for name, (_, line) in COMMANDS.items()}
        super().__init__(**settings)
        self.commands.update(listed)

    def resolve_command(
        self, ctx: Any, args: list[str]
    ) -> tuple[str | None, TyperCommand | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load_command(name) if name else None, rest


def build_app() -> typer.Typer:
    return _new_app(
        name="sagactl",
        cls=_LazyGroup,
        callback=_root,
        no_args_is_help=True,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    )


def run_command(arguments: list[str]) -> int:
    """Returns the exit code."""
    reopen_closed_streams()
    try:
        build_app()(arguments, prog_name="sagactl")
    except SystemExit as ending:
        return int(ending.code or 0)
    except SagactlError as error:
        from sagactl.spec.problems import InvalidFileError

        # A file's problems start with their place, as editors expect.
        label = "" if isinstance(error, InvalidFileError) else "error: "
        ERR.show([(label, "bold red"), line] for line in str(error).split("\n"))
        ERR.show([note] for note in getattr(error, "__notes__", ()))
        return error.exit_code
    return 0
