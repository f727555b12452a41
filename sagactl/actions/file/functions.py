"""The shell functions that read and change one path, and the record that they keep on its host.

Each run has a private folder there. For each step it holds `STEP.old`, the content from before,
and `STEP.log`, to which every attempt adds lines under its number:

    N seen            no earlier attempt may land after this line
    N tries           it is an attempt at a change, and not a reading
    N intends WHAT    what the step is about to put at the path
    N landing PID     it has passed the point at which it could be barred
    N over

So an attempt that outlives its runner either lands before the next one looks, or never does. A new
thing is made beside the path and renamed over it. `FOLDER.STEP` marks a folder that a step made on
the way, and `FOLDER.left` one that it could not remove, for the last file in it to take along.
Beside the runs' folders are the `.lock-X` files, on which the changes of all runs take turns.
"""

import os
from hashlib import blake2b


def short_name(key_or_path: str) -> str:
    return blake2b(os.fsencode(key_or_path), digest_size=8).hexdigest()


def old_copy(store: object, forward_key: str) -> str:
    return f"{store}/{short_name(forward_key)}.old"


# Its reply is the user's id, its groups, its umask, its program for checksums, and the folder
# for records.
FUNCTIONS = r"""
trap : HUP PIPE
unset BLOCK_SIZE LS_BLOCK_SIZE
_umask=$(umask) _sum=$(command -v sha256sum || echo cksum) _me=$(id -u); umask 077
echo "$_me"; id -G; echo "$_umask"; echo "$_sum"
printf %s "${XDG_STATE_HOME:-$_home/.local/state}/sagactl/files"
_no() { printf '%s\n' "$*"; return 1; }
_is_there() { [ -e "$1" ] || [ -h "$1" ]; }
_target() { _link=$(readlink "$1" && echo .) && _link=${_link%?.}; }

_describe() {
  _seen=absent _content=
  _is_there "$1" || return 0
  _line=$(LC_ALL=C ls -ldn "$1") || return
  set -f; set -- "$1" $_line; set +f
  _seen="$2 $4 $5"
  case $2 in
    -*) _content=$("$_sum" <"$1") && _content=${_content%% *} && _seen="$_seen $6 $_content";;
    l*) _target "$1" && _seen="$_seen $_link";;
  esac
}

_follow() {
  _hops=0
  while [ -h "$_path" ]; do
    [ $((_hops += 1)) -le 40 ] || _no "its links go round in a loop" || return
    _describe "$_path" || return
    _line=${_seen#* }
    case ${_line%% *} in 0|"$_me") ;; *) _no "it is another user's link"; return;; esac
    case $_link in /*) _path=$_link;; *) _path=${_path%/*}/$_link;; esac
    while [ "${_path%/}" != "$_path" ]; do _path=${_path%/}; done
    case $_path in */.|*/..) cd -P "$_path" && _path=$PWD || return;; esac
  done
}

_locate() {
  _rest=${_path##*/} _path=${_path%/*}
  until [ -d "$_path/" ]; do _rest=${_path##*/}/$_rest _path=${_path%/*}; done
  cd -P "$_path/" && _path=${PWD%/}/$_rest && _dir=${_path%/*} && cd /
}

_scan() {
  _busy= _by= _latest=0 _intent=
  [ ! -e "$_log" ] || while read -r _n _word _line; do
    [ "$_n" -le "$_latest" ] || _latest=$_n
    case $_word in
      tries) _intent=${_intent:-nothing};;
      intends) _intent=$_line;;
      landing) _busy=$_line _by=$_n;;
      over) [ "$_n" != "$_by" ] || _busy=;;
    esac
  done <"$_log"
}

_is_latest() { _scan; [ "$_latest" -le "$_seq" ] || _no "a later attempt has taken its place"; }

_fence() {
  _run=$1 _step=$2 _seq=$3 _log=$1/$2.log _old=$1/$2.old _new=$_dir/.sagactl-$2-$3 _turns=0
  { { [ -d "$_run" ] || mkdir -p "$_run"; } && echo "$_seq seen" >>"$_log"; } 2>/dev/null
  while _scan; [ -n "$_busy" ] && kill -0 "$_busy" 2>/dev/null && [ $((_turns += 1)) -le 30 ]; do
    sleep 1
  done
  _is_latest || return
  for _each in "$_dir/.sagactl-$2"-*; do
    ! _is_there "$_each" || rm -rf "$_each" || return
  done
}

_try() { { [ -d "$_run" ] || mkdir -p "$_run"; } && echo "$_seq tries" >>"$_log"; }
_folder() {
  [ -d "$1" ] || { true >"$_run/$2.$_step" && { (umask "$_umask"; mkdir "$1") || [ -d "$1" ]; }; }
}
_prune() {
  [ -e "$_run/$2.$_step" ] || [ -e "$_run/$2.left" ] || return 0
  true >"$_run/$2.left"
  rmdir "$1" 2>/dev/null; [ -d "$1" ] || rm -f "$_run/$2.$_step" "$_run/$2.left"
}

_create() { set -C; true >"$_new"; set -- $?; set +C; return "$1"; }
_fill() { _put "$1" 2>/dev/null >>"$_new" || _no "it cannot be written; is its disk full?"; }
_validate() { SAGA_SSH_ATTEMPT=$2 sh -c "$1" sh "$_new" || { _stage="invalid $?"; false; }; }
# Until the order ends, so that no other attempt lands between this one's last look and its landing.
_take_turn() { { command exec 9>>"${_run%/*}/.lock-$1" && flock 9; } 2>/dev/null; true; }
_expect() { _describe "$_path" && { [ "$_seen" = "$1" ] || { _stage=changed; false; }; }; }
_sync() { sync "$@" 2>/dev/null || sync; }
_holds() {
  _describe "$_new" && _made=$_seen && [ "${_seen#* * * }" = "$1" ] ||
    _no "its content did not arrive as it was read"
}
_intend() { _is_latest && echo "$_seq intends $1" >>"$_log"; }
_forget() { [ ! -e "$_old" ] || rm -f "$_old"; }
_forget_if() { [ "$_seen" != "$1" ] || [ -n "$_busy" ] || _forget; }
# -a carries the attributes that ls does not show, but is not in POSIX.
_copy() { cp -a "$1" "$2" 2>/dev/null || { rm -f "$2" && cp ${3-} "$1" "$2"; }; }
_save() { _forget && _copy "$_path" "$_old" "$@"; }
_fetch() {
  [ -f "$_old" ] || _no "its old content is no longer in $_old" || return
  # A second name takes no room, which a full disk may not have.
  { ln "$_old" "$_new" 2>/dev/null || _copy "$_old" "$_new" "$@"; } && touch "$_new"
}
# Even a chown to the same owner takes a file's capabilities away.
_own() {
  set -f; set -- "$1" "$2" $(LC_ALL=C ls -ldn "$2"); set +f
  [ "$5:$6" = "$1" ] || chown -h -- "$1" "$2"
}
_begin() { echo "$_seq landing $$" >>"$_log" && _stage=landing && _is_latest; }
# If a folder has just appeared at the path, mv has put the new thing inside it.
_is_in_place() {
  _is_there "$_path/${_new##*/}" || return 0
  _new=$_path/${_new##*/} _stage=changed
  echo "$_seq intends nothing" >>"$_log"; echo "$_seq over" >>"$_log"; false
}
_land() {
  [ -h "$_path" ] || { mv -f "$_new" "$_path" && _is_in_place; return; }
  # Over a link to a folder, mv would move it into that folder.
  mkdir "$_new.d" && mv "$_new" "$_new.d/${_path##*/}" && mv -f "$_new.d/${_path##*/}" "$_dir/" &&
    rmdir "$_new.d"
}

_start() { _path=$1 _stage= _new= _seen= _intent= _names=; }
_end() {
  [ "$1" = 0 ] || [ -z "$_new" ] || rm -rf "$_new" "$_new.d"
  [ "$_stage" != landing ] || echo "$_seq over" >>"$_log"
  exec 9>&-
  _part; printf '%s\n' "$1" "$_stage" "$_intent" "$_names"; printf %s "$_seen"
  _part; printf %s "$_path"
}
"""
