"""One attempt's work on one path: to read it, to change it, or to put it back."""

import os
import re
from contextlib import suppress
from shlex import quote
from typing import Any

from sagactl.actions.file.content import Content, with_line
from sagactl.actions.file.functions import short_name
from sagactl.actions.file.shells import Reply, Shell
from sagactl.actions.file.state import ABSENT, DIRECTORY, FILE, LINK, OTHER, State
from sagactl.actions.results import MAX_RESULT_BYTES, TOO_LONG
from sagactl.actions.ssh.link import LinkError
from sagactl.core.calls import Call
from sagactl.core.outcomes import Ending
from sagactl.core.rendered import FileRequest

# A reading's result.
Found = dict[str, Any]
_CHANGED = "someone else has changed it since it was read"


class FileError(Exception):
    def __init__(self, why: str, ending: Ending = Ending.REJECTED, printed: bytes = b"") -> None:
        super().__init__(why)
        self.ending, self.printed = ending, printed


class Work:
    def __init__(self, call: Call, request: FileRequest, shell: Shell) -> None:
        self._call, self._request, self._shell = call, request, shell
        self._wanted: dict[str, Any] = request.wanted
        self._before: Found = dict(request.before or {})
        # A step's actions share one record. A `file` that is an undo or an `on_change` has its own.
        self._step = short_name(call.forward_key if request.before else call.key)
        self.tag = f"sagactl_{self._step}_{call.seq}_"
        # From here on, a lost connection or a timeout leaves a doubt.
        self.may_have_acted = False

    async def read(self) -> Found:
        return await (self._read_again() if self._before else self.read_first())

    async def read_first(self) -> Found:
        """Writes nothing. It settles which path is meant, wherever links lead later on."""
        follows = self._wanted.keys().isdisjoint(("link", "absent"))
        commands = ["_follow"] if follows else []
        commands += ["_locate", '_describe "$_path"']
        if self._wanted.keys() & {"owner", "group"}:
            listing = '$(LC_ALL=C ls -ld "$_path" 2>/dev/null | head -n 1)'
            commands.append(f"{{ _names={listing}; true; }}")
        reply = await self._run(commands, self._request.path)
        if {"", ".", ".."} & set(reply.path.split("/")[1:]):
            raise FileError("it does not name one file or folder")
        found = _found(reply) | {"store": f"{self._shell.store}/{self._call.run.run_id}"}
        remote = self._request.remote
        found["thing"] = short_name(repr((remote.host, remote.port, remote.config, reply.path)))
        if names := reply.names.split()[2:4]:
            found["names"] = names
        return found | ({} if remote.host else {"machine": os.uname().nodename})

    async def _read_again(self) -> Found:
        """Bars the step's earlier attempts first, and clears away what they have left."""
        before = State.of(self._before)
        commands = [*self._fence(), *self._pruning(before), '_describe "$_path"']
        if not self._request.needs_old_copy:
            commands.append(f"_forget_if {quote(self._before['seen'])}")
        reply = await self._run(commands)
        is_elsewhere = self._before.get("machine", here := os.uname().nodename) != here
        if not reply.intent and (self._request.has_changed or is_elsewhere):
            where = self._before["machine"] if is_elsewhere else "the host that the step changed"
            raise FileError(f"its record is not in {self._before['store']}; is this {where}?")
        now = State.read(reply.seen)
        if now == before or reply.intent == "nothing":
            return _found(reply) | {"acted": False}
        # Anything else is a later change, or the step's own if its record is lost.
        return _found(reply) | {"acted": True if now.identity == reply.intent else None}

    async def clear_away(self, shell: Shell) -> None:
        """What it had begun, when its own shell was cut off."""
        self._shell = shell
        await self._read_again()

    async def change(self, is_private: bool) -> Found:
        """Returns the reading from afterwards."""
        is_fresh = not self._before
        self._before = now = self._before or await self.read_first()
        if self._call.in_doubt and not is_fresh:
            now = await self._read_again()
            if now["seen"] != self._before["seen"] and not now["acted"]:
                raise FileError(_CHANGED)
        goal, content = await self.goal(now, is_private)
        is_untouched = now["seen"] == self._before["seen"]
        after = await self._make(now, goal, content, self._request.is_undoable and is_untouched)
        return after | {"acted": after["seen"] != self._before["seen"]}

    async def restore(self) -> Found:
        assert self._request.now is not None
        return await self._make(dict(self._request.now), State.of(self._before), None, False)

    async def goal(self, found: Found, is_private: bool) -> tuple[State, Content | None]:
        """What the step wants there, given what is."""
        wanted, now = self._wanted, State.of(found)
        kind = next((key for key in (ABSENT, LINK, DIRECTORY) if key in wanted), FILE)
        if now.type == OTHER or (now.type == ABSENT and "line" in wanted):
            raise FileError("there is no such file" if now.type == ABSENT else f"it is a {OTHER}")
        if kind == ABSENT:
            return State(ABSENT), None
        usual = 0o600 if is_private and kind == FILE else 0o666 if kind == FILE else 0o777
        goal = now if now.type == kind else State(kind, usual & ~self._shell.umask)
        names = self._before.get("names") if found["seen"] == self._before.get("seen") else None
        for key, name in zip(("owner", "group"), names or ("", ""), strict=True):
            if key in wanted:
                is_as_asked = wanted[key] == name
                goal = goal._replace(**{key: getattr(now, key) if is_as_asked else wanted[key]})
        goal = goal._replace(mode=wanted.get("mode", goal.mode))
        if kind != FILE:
            return goal._replace(mode=0, link=wanted[LINK]) if kind == LINK else goal, None
        if found.get("acted"):
            return goal, None  # An earlier attempt has put the content there.
        content = await self._content(found)
        return goal._replace(size=content.size, checksum=content.checksum), content

    async def _content(self, found: Found) -> Content:
        wanted, has_sha256 = self._wanted, self._shell.has_sha256
        if "source" in wanted:
            return await Content.of_source(wanted["source"], has_sha256)
        if line := wanted.get("line"):
            data = with_line(await self.old_bytes(found), line["text"], line.get("match"))
        else:
            data = wanted["content"].encode(errors="surrogateescape")
        return Content.of(data, has_sha256)

    async def old_bytes(self, found: Found) -> bytes:
        now = State.of(found)
        if now.type != FILE or now.size > MAX_RESULT_BYTES:
            raise FileError(TOO_LONG if now.type == FILE else f"it is a {now.type}")
        reply = await self._shell.run(found["path"], ['cat "$_path"'], self._call.timeout_s)
        if not reply.is_ok or len(reply.printed) != now.size:
            raise FileError(_CHANGED, Ending.UNAVAILABLE)
        return reply.printed

    async def _make(self, found: Found, goal: State, content: Content | None, saves: bool) -> Found:
        now = State.of(found)
        if now == goal:
            return found
        self.refuse_if_impossible(now, goal, saves)
        commands = [*self._fence(), "_try"]
        if now.identity != goal.identity and goal.type != ABSENT:
            commands += [f"_folder {each}" for each in self._folders()]
            commands = await self._staging(commands, now, goal, content)
        # All paths share sixteen locks, so that none need ever be removed.
        commands.append(f"_take_turn {short_name(found['path'])[0]}")
        commands.append(f"_expect {quote(found['seen'])}")
        commands += self._landing(now, goal, saves and now.type == FILE)
        if self._request.restores:
            commands += ["_forget", *self._pruning(goal)]
        self.may_have_acted = True
        return _found(await self._run_tidily(commands))

    def refuse_if_impossible(self, now: State, goal: State, is_undoable: bool) -> None:
        types, shell = {now.type, goal.type} - {ABSENT}, self._shell
        if OTHER in types or (DIRECTORY in types and len(types) > 1):
            raise FileError(f"it is a {now.type}, and not a {goal.type}")
        if shell.user == "0" or self._request.restores:
            return
        keeps_group = now.group in shell.groups or now.group == goal.group
        if is_undoable and now.type != ABSENT and not (now.owner == shell.user and keeps_group):
            raise FileError("only root could give it back its owner and group; add `sudo: true`")
        if goal.type == FILE and not goal.mode & 0o400:
            raise FileError(f"with mode {goal.mode:04o} only root could read it again")

    async def _staging(
        self, commands: list[str], now: State, goal: State, content: Content | None
    ) -> list[str]:
        """Adds the commands that make the new thing beside the path, where nothing reads it."""
        if goal.type == LINK:
            commands.append(f'ln -s -- {quote(goal.link)} "$_new"')
        elif goal.type == DIRECTORY:
            commands.append('(umask "$_umask"; mkdir "$_new")')
        elif content is None:
            commands.append("_fetch -a" if goal.has_attributes else "_fetch")
        else:
            with_attributes = 'cp -a "$_path" "$_new" && chmod 600 "$_new" && true >"$_new"'
            commands.append(with_attributes if now.has_attributes else "_create")
            commands = await self._filling(commands, content)
        # A new folder keeps what it inherits, such as the setgid bit of a shared one.
        has_mode = goal.type == FILE or "mode" in self._wanted or self._request.restores
        commands += _owning(goal, '"$_new"', has_mode)
        if check := self._wanted.get("validate"):
            script = re.sub(r"""(['"]?)%s\1""", '"$1"', check)
            commands.append(f"_validate {quote(script)} {self.tag}")
        if goal.type == FILE:
            return [*commands, f"_holds '{goal.size} {goal.checksum}'"]
        return [*commands, '_describe "$_new" && _made=$_seen']

    async def _filling(self, commands: list[str], content: Content) -> list[str]:
        if (word := content.inline()) is not None:
            return [*commands, f"_fill {word}"]
        self.may_have_acted = True  # It may leave a folder, or a part of the file, to clear away.
        await self._run_tidily(commands)
        new = f"{os.path.dirname(self._before['path']).rstrip('/')}/.sagactl-{self._step}"
        new = quote(f"{new}-{self._call.seq}")
        link, _ = await self._shell.route.open("umask 077")
        try:
            await link.feed(f"cat >>{new}", content.chunks())
        except LinkError as error:
            with suppress(FileError):
                await self._run_tidily([*self._fence(), "false"])
            raise FileError(str(error), Ending.UNAVAILABLE) from None
        finally:
            link.close()
        return ["_locate", f"_new={new}"]

    def _landing(self, now: State, goal: State, saves: bool) -> list[str]:
        # An undo leaves the step's own intent in the log, where a later reading looks for it.
        commands = [] if self._request.restores else [f"_intend {quote(goal.identity)}"]
        needed = []
        if saves:
            commands.append("_save -a" if now.has_attributes else "_save")
            needed.append('"$_old"')
        if now.identity == goal.identity:
            changes = [*_owning(goal, '"$_path"'), '_describe "$_path"']
        elif goal.type == ABSENT:
            changes = [f'{"rmdir" if now.type == DIRECTORY else "rm -f"} "$_path"', "_seen=absent"]
        else:
            changes = ["_land", "_seen=$_made"]
            needed += ['"$_new"'] if goal.type == FILE else []
        # If the host loses power, a change that has lasted must still have its record.
        record = '"$_log" "$_run"'
        if needed:
            commands.append(f"_sync {' '.join(needed)} {record}")
        return [*commands, "_begin", *changes, f'_sync "$_dir/" {"" if needed else record}']

    def _fence(self) -> list[str]:
        return ["_locate", f"_fence {quote(self._before['store'])} {self._step} {self._call.seq}"]

    def _folders(self) -> list[str]:
        """The arguments for each folder on the way to the path, from the top."""
        parts = self._before["path"].split("/")
        folders = ("/".join(parts[:end]) for end in range(2, len(parts)))
        return [f"{quote(folder)} {short_name(folder)}" for folder in folders]

    def _pruning(self, before: State) -> list[str]:
        """Removes the folders that were made for a thing which is not there."""
        prunes = "; ".join(f"_prune {each}" for each in reversed(self._folders()))
        is_due = before.type == ABSENT and prunes
        return [f'{{ _is_there "$_path" || {{ {prunes}; }}; }}'] if is_due else []

    async def _run_tidily(self, commands: list[str]) -> Reply:
        """A failure before the landing has no effect, once its folders are gone."""
        try:
            return await self._run(commands)
        except FileError as error:
            prune = self._pruning(State.of(self._before))
            if prune and error.ending is not Ending.UNUSABLE:
                await self._shell.run(self._before["path"], prune, self._call.timeout_s)
            raise

    async def _run(self, commands: list[str], path: str = "") -> Reply:
        reply = await self._shell.run(path or self._before["path"], commands, self._call.timeout_s)
        if reply.is_ok:
            return reply
        stage, _, code = reply.stage.partition(" ")
        if stage == "changed":
            raise FileError(_CHANGED, Ending.UNAVAILABLE)
        why = f"`validate` refuses the new content, with exit {code}" if code else ""
        raise FileError(
            why, Ending.UNUSABLE if stage == "landing" else Ending.REJECTED, reply.printed
        )


def _owning(goal: State, path: str, has_mode: bool = True) -> list[str]:
    """The mode comes last, as a new owner clears its setuid bit."""
    owners = goal.owner + (goal.group and f":{goal.group}")
    commands = [f"_own {quote(owners)} {path}"] if owners else []
    # With fewer digits, GNU's chmod would keep a folder's setgid bit.
    if has_mode and goal.type != LINK:
        commands.append(f"chmod {goal.mode:05o} {path}")
    return commands


def _found(reply: Reply) -> Found:
    state = State.read(reply.seen)
    return {
        "path": reply.path,
        **state.fields(),
        "is_absent": state.type == ABSENT,
        "seen": reply.seen,
    }
