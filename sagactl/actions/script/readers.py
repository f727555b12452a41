"""The programs that only read, and the arguments with which they or a builtin would do more."""

import re
from collections.abc import Callable

from sagactl.actions.script.syntax import Word

READERS = frozenset(
    """awk basename cat cksum cmp comm cut date df diff dirname du egrep expr fgrep free getent git
    grep head hostname id jq ls md5sum nproc paste pgrep pidof printenv ps readlink realpath sed seq
    sha1sum sha256sum sha512sum sleep sort stat tac tail tr uname uniq uptime wc which
    whoami""".split()
)
_FORMATS = ("+", "-I", "--iso", "--rfc", "--date=")


def has_harmless_arguments(name: str | None, words: list[Word]) -> bool:
    return name not in _CHECKS or _CHECKS[name](words)


def _only(words: list[Word], allowed: str) -> bool:
    return all(word.value in allowed.split() for word in words)


def _lacks_flag(words: list[Word], flags: str) -> bool:
    """Whether no argument is, or could turn out to be, an option with one of these letters."""
    for word in words:
        if word.value == "--":
            break
        if word.value is None or (word.value[:1] in "-+" and set(flags) & set(word.value)):
            return False
    return True


def _only_shows_date(words: list[Word]) -> bool:
    rest = iter(words)
    for word in rest:
        if word.value in ("-d", "--date", "-r"):
            word = next(rest, word)
        elif not (_only([word], "-u --utc -R") or word.text.lstrip("'\"").startswith(_FORMATS)):
            return False
        if word.value is None and not word.text.endswith('"'):
            return False  # It may be split into more arguments.
    return True


def _sed_only_prints(words: list[Word]) -> bool:
    scripts, rest = [], (word.value for word in words)
    for value in rest:
        if value is None or (value[:1] == "-" and not re.fullmatch("-[nEr]*e?", value)):
            return False
        if value[:1] == "-" and value[-1] == "e":
            scripts.append(next(rest, None))
        elif value[:1] != "-" and not scripts:
            scripts.append(value)
    return all(script is not None and re.fullmatch(_SED_SCRIPT, script) for script in scripts)


def _sed_text(end: str) -> str:
    """Up to a delimiter. Seds disagree on whether one within brackets counts, so none may be."""
    brackets = rf"\[\^?+(?:\[:\w++:\]|\\\w|[^][\\\n{end}])++\]"
    return rf"(?:\\.|{brackets}|[^[\\\n{end}])*+[{end}]"


_SED_ADDRESS = rf"(?:\d++|\$|/{_sed_text('/')})"
_SED_SUBSTITUTIONS = "|".join(f"s[{end}](?:{_sed_text(end)}){{2}}[gpiI0-9]*+" for end in "/|#,@")
_SED_SCRIPT = rf"""(?x) (?: [\s;}}]++ | (?:{_SED_ADDRESS} (?:,{_SED_ADDRESS})?)? [ !]*+
    (?: \{{ | (?:[pdq=]|{_SED_SUBSTITUTIONS}) [ ]*+ (?=[;\n}}]|\Z) ) )*+"""


def _awk_only_prints(words: list[Word]) -> bool:
    rest = iter(words)
    for word in rest:
        if word.text.startswith(("-F", "-v")):
            word = next(rest, word) if word.value in ("-F", "-v") else word
            if word.value is None and not re.fullmatch(r'(?!-.")[\w=-]*"[^"@]*"', word.text):
                return False  # It may be split, or be empty and take the next argument.
            continue
        program = word.value
        if program is None or re.search(r"^-|system|getline|extension|@|\\\r?\n", program):
            return False
        # Until something is printed, `>` compares and `|` is part of a pattern or of `||`.
        is_redirected = {">", "|"} & set(program.partition("print")[2])
        return not is_redirected and not any(re.match("-.", each.value or "") for each in rest)
    return True


_CHECKS: dict[str | None, Callable[[list[Word]], bool]] = {
    "awk": _awk_only_prints,
    "command": lambda words: _only(words[:1], "-v -V"),
    "date": _only_shows_date,
    "exec": lambda words: not words,
    "git": lambda words: _only(words[:1], "describe ls-files merge-base rev-parse show-ref status"),
    "hostname": lambda words: _only(words, "-A -I -d -f -i -s --fqdn --long --short"),
    "mapfile": lambda words: _lacks_flag(words, "C"),
    "sed": _sed_only_prints,
    "set": lambda words: _lacks_flag(words, "k") and "keyword" not in [w.value for w in words],
    "shopt": lambda words: _lacks_flag(words, "o") and "extdebug" not in [w.value for w in words],
    "sort": lambda words: _lacks_flag(words, "o"),
    # Its second file is written to.
    "uniq": lambda words: _only(words, "-c -d -i -u"),
}
