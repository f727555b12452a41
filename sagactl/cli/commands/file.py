"""The commands about saga files: `validate`, `schema` and `init`."""

import json
import os
import shlex
from importlib.resources import files
from typing import Annotated, Any

import typer

from sagactl.cli.options import Json, UnusedJournal
from sagactl.cli.terminal import ERR, OUT
from sagactl.errors import ExitCode, UsageError
from sagactl.rehearsal.traps import traps_by_file
from sagactl.reports.words import counted
from sagactl.spec.checking.schema import SCHEMA
from sagactl.spec.loader import load_saga
from sagactl.spec.problems import InvalidFileError, Problem


def validate(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Saga files.")],
    as_json: Json = False,
    journal: UnusedJournal = None,
) -> None:
    """Child sagas are checked too. Errors give exit code 2, and warnings do not.

    \b
    Example:
      sagactl validate sagas/*.yaml
    """
    verdicts: list[dict[str, Any]] = []
    for file in files:
        try:
            problems = load_saga(file, lint=traps_by_file)[1]
        except InvalidFileError as error:
            problems = list(error.problems)
        except UsageError as error:
            problems = [Problem(file, 1, 1, str(error))]
        is_valid = all(problem.is_warning for problem in problems)
        listed = [problem._asdict() for problem in problems]
        verdicts.append({"file": file, "valid": is_valid, "problems": listed})
        if not as_json:
            ERR.show([(str(p), "yellow" if p.is_warning else "red")] for p in problems)
            if is_valid:
                remark = f", with {counted(len(problems), 'warning')}" if problems else ""
                OUT.say(f"{file}: ", ("ok", "green"), remark)
    if as_json:
        OUT.write_json(verdicts)
    raise typer.Exit(ExitCode.OK if all(v["valid"] for v in verdicts) else ExitCode.USAGE)


def schema(journal: UnusedJournal = None) -> None:
    """Save it, and start a saga with `# yaml-language-server: $schema=saga.schema.json`.

    \b
    Example:
      sagactl schema > saga.schema.json
    """
    OUT.write(json.dumps(SCHEMA, indent=2) + "\n")


def init(
    file: Annotated[str, typer.Argument(metavar="[FILE]", help="Where to write it.")] = "saga.yaml",
    journal: UnusedJournal = None,
) -> None:
    """It never overwrites a file. The default name is `saga.yaml`.

    \b
    Example:
      sagactl init && sagactl run saga.yaml
    """
    starter = files("sagactl.spec").joinpath("starter.yaml").read_bytes()
    if os.path.isdir(file):
        file = os.path.join(file, "saga.yaml")
    try:
        os.makedirs(os.path.dirname(file) or ".", exist_ok=True)
        with open(file, "xb") as stream:
            stream.write(starter)
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}; give another name") from None
    OUT.say(f"Wrote {file}")
    OUT.say("  run it:          ", (f"sagactl run {shlex.quote(file)}", "bold"))
    OUT.say("  see a rollback:  ", (f"sagactl run {shlex.quote(file)} -i fail=true", "bold"))
