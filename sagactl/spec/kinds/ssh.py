"""`ssh`: a script on another host."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from sagactl.core.plan import Names
from sagactl.core.rendered import Command
from sagactl.spec.checking.schema_parts import LOGIN, WORDS, about, hinted, record
from sagactl.spec.kinds.base import Sender, Surroundings
from sagactl.spec.kinds.command import CommandKind, check_script
from sagactl.spec.places import check_place
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import ActionSpec
from sagactl.spec.walking import remote_of

if TYPE_CHECKING:
    from sagactl.actions.command.attempt import Commands


class Ssh(CommandKind[dict[str, str]]):
    key = "ssh"
    schema = about(
        "Runs a script on another host, with a login of its own.",
        record(
            {
                "host": about("The host for this action alone; by default the step's.", WORDS),
                "script": about(
                    "The script, as for `shell`.",
                    hinted(WORDS, "write | and put the script on the next line"),
                ),
                **LOGIN,
                "new_login": about("Logs in anew, to check the login.", {"type": "boolean"}),
            },
            "script",
            hint="write {host: HOST, script: SCRIPT}",
        ),
    )
    # The output would be written to the host's disk.
    output_field = None

    def program_template(self, body: dict[str, str]) -> Callable[[Names], str]:
        return lambda names: body["script"]

    def program(self, action: ActionSpec) -> str:
        return self.body(action).get("script", "")

    watched_script = program

    def check(self, action: ActionSpec, path: Path, around: Surroundings) -> Iterator[Finding]:
        yield from check_script(self.program(action), (*path, "ssh", "script"), action, around)
        yield from check_place(self.body(action), (*path, "ssh"))
        if "host" not in remote_of(action):
            yield Finding((*path, "ssh", "host"), "'ssh' needs 'host'")

    def sender(self, commands: "Commands") -> Sender[Command]:
        from sagactl.actions.ssh.attempt import RemoteScripts

        return RemoteScripts(commands)
