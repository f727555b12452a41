"""The shell functions that run a script on a host, and the record that they keep there.

An attempt has a private folder. `waiting` names the boot in which it was made, `out` and `err` hold
the output, and `trace` bash's notes. Whoever creates `status` decides whether the script ever
starts. It grows by a line at a time:

    barred                 instead of all that follows: it will never start
    started PID DIGEST     the leader of its session, and a digest of what it was given
    watcher PID            the shell that waits for it
    nofolder               its `cwd` could not be entered
    stopped                sagactl is about to signal it, so a later exit code means nothing
    ended CODE
    drained                nothing holds its output open any more

With no terminal, sshd signals nothing when a connection drops, and no output passes through one.
"""

from collections.abc import Iterable, Mapping
from shlex import join, quote
from typing import NamedTuple

from sagactl.actions.results import MAX_RESULT_BYTES
from sagactl.actions.script import notes
from sagactl.core.rendered import Command

# For a record that no runner came back to remove.
_KEPT_DAYS = 30
# Written after the script's own output, which is whole only if this is there.
TRAILER = b"<sagactl:\x1eend\x1e>"
_BLOCKS = MAX_RESULT_BYTES // 512 + 1

# Nothing here may read standard input, from which the shell takes its further commands.
# After `&` a script would ignore INT and QUIT, and dash cannot undo that. So `_start` runs it in
# the foreground of a shell that is then killed.
# The time of a boot is not used to name it, as a correction of the clock moves that.
_FUNCTIONS = rf"""
_root=$_home/.sagactl-ssh _boot=
_dir=$_root/$_name
{{ read -r _boot </proc/sys/kernel/random/boot_id ||
  _boot=$(PATH=$PATH:/sbin:/usr/sbin; sysctl -n kern.bootsessionuuid); }} 2>/dev/null
_make() {{ mkdir -p -m 700 "$_root" "$_dir"; }}
_prepare() {{ {{ _make && echo "made $_boot" >>"$_dir/waiting"; }} 2>&1 || echo; }}
_claim() {{ (set -C; echo "$*" >"$_dir/status") 2>/dev/null; }}
_note() {{ [ -f "$_dir/status" ] && echo "$*" >>"$_dir/status"; }}
_bar() {{ _make && _claim barred; }}
_keep() {{
  trap '' HUP TERM XFSZ; ulimit -f {_BLOCKS}
  cat -u >"$_dir/$1" || exec cat
}}
_watch() {{
  trap : HUP TERM
  (_script) 4>&-
  _note ended $?
  trap '' PIPE
  _put '{TRAILER.decode()}'; _put '{TRAILER.decode()}' >&2
  echo "$_nonce" >&4 2>/dev/null
}}
_start() {{
  _claim started ${{_leader:-$$}} "$1" || {{ echo unclaimed; return; }}
  export SAGA_SSH_ATTEMPT="$_tag"
  {{ ( {{
    trap : HUP TERM
    sh -c 'echo "watcher $PPID" >>"$0"; echo' "$_dir/status"; exec >/dev/null
    {{ _watch 2>&1 >&3 3>&- | _keep err >/dev/null 3>&- 4>&-; }} 3>&1 | _keep out 4>&-
    _note drained
  }} | sh -c 'read -r _; kill -KILL $PPID'; : ); }} 4>&2 </dev/null >/dev/null 2>&1
}}
_look() {{
  _wanted=$3
  echo "boot $_boot"
  [ ! -e "$_dir/out" ] || echo ran
  read -r _line <"$_dir/waiting" && echo "$_line"
  while read -r _key _line; do
    [ "$_key" != watcher ] || kill -0 "$_line" || echo dead
  done <"$_dir/status"
  while read -r _key _line; do
    echo "$_key $_line"; [ "$_key" != ended ] || _wanted=1
  done <"$_dir/status"
  _part; [ -z "$_wanted" ] || tail -c "+$1" "$_dir/out"
  _part; [ -z "$_wanted" ] || tail -c "+$2" "$_dir/err"
}}
"""
READ_NOTES = 'cat "$_dir/trace"'
SWEEP = f'find "$_root"/* -prune -mtime +{_KEPT_DAYS} -exec rm -rf {{}} +'


def tag_of(name: str) -> str:
    """In the arguments of the shells around a script, and in the environment of its processes."""
    return f"sagactl_{name}_"


def prelude(name: str) -> str:
    return f"_name={name} _tag={tag_of(name)}{_FUNCTIONS}"


def removal(names: Iterable[str]) -> str:
    folders = " ".join(f'"$_root/{name}"' for name in names)
    return f"rm -rf {folders}" if folders else ":"


def start_script(command: Command, trace: str | None, env: Mapping[str, str], digest: str) -> str:
    """The shell code that starts it. `trace` is the file for notes, which only bash can make."""
    program, cwd, stdin = command.program, command.cwd, command.stdin
    script = program if isinstance(program, str) else f"exec {join(program)}"
    for_sh = notes.variables(script)
    for_bash = notes.variables(script, trace)[notes.PRELUDE]
    exports = " ".join(quote(f"{name}={value}") for name, value in {**env, **for_sh}.items())
    folder = quote(cwd)
    if not cwd.startswith("/"):
        below = "" if cwd == "~" else cwd.removeprefix("~/")
        folder = f'"$HOME"/{quote(below)}' if cwd else '"$_home"'
    feed, starter = "", quote(notes.STARTER)
    if stdin is not None:
        escaped = stdin.replace("\\", "\\\\").replace("\0", "\\0000")
        feed = f"_put {quote(escaped)} | "
    # Without --norc, a bash that sshd started reads ~/.bashrc, and would do so under -eu.
    return f"""_script() {{
      cd {folder} 2>/dev/null || {{ _note nofolder; exit 1; }}
      if _shell=$(command -v bash); then set -- --norc -euo pipefail -c {starter} bash
      else _shell=$(command -v sh); set -- -euc {starter} sh; fi
      export {exports}
      [ "$1" != --norc ] || {notes.PRELUDE}={quote(for_bash)}
      {feed}exec "$_shell" "$@"
    }}; _start {digest}"""


class Record(NamedTuple):
    """What `_look` has found."""

    is_barred: bool = False
    # Its folder dates from this boot, and nothing is missing from it.
    is_whole: bool = False
    has_rebooted: bool = False
    has_status: bool = False
    session: int | None = None
    digest: str | None = None
    is_watched: bool = False
    lacks_folder: bool = False
    was_stopped: bool = False
    exit_code: int | None = None
    is_drained: bool = False


def parse_record(data: bytes) -> Record:
    facts: dict[str, str] = {}
    for line in data.decode(errors="replace").splitlines():
        key, _, value = line.partition(" ")
        if key != "ended" or "stopped" not in facts:
            facts.setdefault(key, value.strip())
    boot, made, code = facts.get("boot"), facts.get("made"), facts.get("ended", "")
    session, _, digest = facts.get("started", "").partition(" ")
    has_rebooted = bool(boot and made and boot != made)
    return Record(
        "barred" in facts,
        bool(boot) and boot == made and ("started" in facts or "ran" not in facts),
        has_rebooted,
        "barred" in facts or "started" in facts,
        int(session) if session.isdigit() else None,
        digest or None,
        not (has_rebooted or "dead" in facts),
        "nofolder" in facts,
        "stopped" in facts,
        int(code) if code.isdigit() else None,
        "drained" in facts,
    )
