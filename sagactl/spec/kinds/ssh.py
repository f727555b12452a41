"""`ssh`: a script on another host."""

import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from sagactl.core.plan import ExpressionError, Names, has_placeholder
from sagactl.core.rendered import Command, Remote
from sagactl.core.values.json_types import Fields
from sagactl.spec.checking.schema_parts import TEXT, WORDS, about, hinted, record
from sagactl.spec.kinds.base import Sender, Surroundings, detail_lines
from sagactl.spec.kinds.command import CommandKind, check_script
from sagactl.spec.language.templates import text_template, texts_template
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import ActionSpec

if TYPE_CHECKING:
    from sagactl.actions.command.attempt import Commands

# ssh puts a host's and a user's name into a ProxyCommand or a `Match exec`, which a shell runs.
_FORMS = {
    "host": (r"(?:\w[\w.@-]*@)?[\w:][\w.:%+-]*", "a name or an address, or USER@HOST"),
    "user": (r"(?:\w[\w.@-]*)?", "letters, digits and _ . @ -"),
    "port": (
        r"(?:[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5])?",
        "a port",
    ),
}


class Ssh(CommandKind[dict[str, str]]):
    key = "ssh"
    schema = about(
        "A script to run on another host, through the system's ssh.",
        record(
            {
                "host": about("A name that ssh knows, an address, or USER@HOST.", WORDS),
                "script": about(
                    "For bash -euo pipefail, or for sh -eu on a host that has no bash.",
                    hinted(WORDS, "write | and put the script on the next line"),
                ),
                "user": about("Whom to log in as.", TEXT),
                "port": about("The port of the host's sshd.", TEXT),
                "config": about("A file to use in place of ~/.ssh/config.", TEXT),
            },
            "host",
            "script",
            hint="write {host: HOST, script: SCRIPT}",
        ),
    )
    is_remote = True
    # The output would be written to the host's disk.
    output_field = None

    def program_template(self, body: dict[str, str]) -> Callable[[Names], str]:
        return lambda names: body["script"]

    def program(self, action: ActionSpec) -> str:
        return self.body(action).get("script", "")

    watched_script = program

    def needs_folder(self, action: ActionSpec) -> bool:
        return not self.body(action).get("config", "/").startswith(("/", "~"))

    def check(self, action: ActionSpec, path: Path, around: Surroundings) -> Iterator[Finding]:
        yield from check_script(self.program(action), (*path, "ssh", "script"), action, around)
        for key, value in self.body(action).items():
            if "${{" not in value and (fault := _fault(key, value)):
                yield Finding((*path, "ssh", key), fault)

    def template(self, action: ActionSpec, around: Surroundings) -> Callable[[Names], Command]:
        command, body = super().template(action, around), self.body(action)
        target = texts_template({key: body.get(key, "") for key in Remote._fields})
        cwd = text_template(self.written_cwd(action, around))

        def render(names: Names) -> Command:
            given = target(names)
            for key, value in given.items():
                if fault := _fault(key, value):
                    raise ExpressionError(fault)
            if given["config"]:
                given["config"] = os.path.join(around.folder, os.path.expanduser(given["config"]))
            return command(names)._replace(cwd=cwd(names), remote=Remote(**given))

        return render

    def preview(self, request: Command) -> Fields:
        assert request.remote is not None
        fields: Fields = request.remote._asdict() | super().preview(request)
        return {key: value for key, value in fields.items() if value != "" or key == "stdin"}

    def lines(self, preview: Fields) -> list[str]:
        script = [f"  {line}" for line in super().lines(preview)]
        return [f"ssh {preview['host']}", *detail_lines(preview, "user", "port", "config"), *script]

    def sender(self, commands: "Commands") -> Sender[Command]:
        from sagactl.actions.ssh.attempt import RemoteScripts

        return RemoteScripts(commands)


def _fault(key: str, value: str) -> str | None:
    # A preview has masks, and placeholders for what is not known yet.
    if key not in _FORMS or has_placeholder(value):
        return None
    form, words = _FORMS[key]
    if re.fullmatch(form, value.replace("***", "1"), re.ASCII):
        return None
    return f"the ssh {key} must be {words}, not '{value}'"
