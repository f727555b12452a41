"""Reads a file of variables. An error names the line, and never shows it: it may hold a secret."""

import codecs
import io
import os
import re

from dotenv.parser import Binding, parse_stream

from sagactl.errors import UsageError
from sagactl.spec.definition import read_source

_NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
_MOST_FAULTS = 20
_UNEXPANDED = (
    "and nothing is expanded here; write the value out, or put it in single quotes to mean it "
    "as it is"
)
_BACKSLASH = (
    "has a backslash that a shell reads in another way; put the value in single quotes without "
    "it, or to keep it, in double quotes with each backslash doubled"
)
_SEVERAL = "would end early in a shell; give each variable a line of its own, or quote the value"
_INNER_QUOTES = "has quotes inside it that a shell would drop; put quotes around the whole value"
_QUOTED = re.compile(r"""\s*((["'])(?:\\.|(?!\2)[^\\])*\2)""", re.DOTALL)
_EXPANDS = re.compile(r"\$[\w{(\[$@*#?!-]|`.*`", re.ASCII | re.DOTALL)
# Where a shell would read another value than dotenv does, by the quote that the value is in.
_UNLIKE_A_SHELL = {
    "'": {r"\\\\": _BACKSLASH},
    '"': {r"(?<!\\)(?:\\\\)*\\[$`'\nabfv]": _BACKSLASH},
    "": {
        r"\s[A-Za-z_]\w*=": _SEVERAL,
        # Not in a connection string, such as `Server=db;Port=5432;`.
        r"^(?!\s*\w[\w ]*=[^=;]).*;(?:[A-Za-z_]\w*=|$)": _SEVERAL,
        r"(?:^\s*|:)~[\w.+-]*(?:[/:\s]|$)": f"has a ~ for a home folder, {_UNEXPANDED}",
        r"\\(?!\w)": _BACKSLASH,
        # Not in JSON.
        r"""^(?!\s*[\[{]).*?(["']).*\1""": _INNER_QUOTES,
    },
}


def read_env_file(file: str) -> dict[str, str]:
    source = read_source(file)
    # Windows PowerShell's `>` writes UTF-16.
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = source.decode("utf-16", "replace")
    else:
        text = source.decode("utf-8-sig", "surrogateescape")
    variables: dict[str, str] = {}
    faults: list[str] = []
    for binding in parse_stream(io.StringIO(text, newline=None)):
        if fault := _fault_in(binding):
            written = binding.original.string
            blank_lines = written[: len(written) - len(written.lstrip())].count("\n")
            faults.append(f"{file}:{binding.original.line + blank_lines}: {fault}")
            if len(faults) == _MOST_FAULTS:
                break
        elif binding.key is not None and binding.value is not None:
            # As the environment holds it, which under an ASCII locale is not as text.
            variables[binding.key] = os.fsdecode(binding.value.encode(errors="surrogateescape"))
    if faults:
        raise UsageError("\n".join(faults))
    return variables


def _fault_in(binding: Binding) -> str | None:
    name, value = binding.key, binding.value
    if binding.error:
        return "write NAME=VALUE, with any quote closed and nothing but a comment after it"
    if name is None:
        return None
    if value is None or not re.fullmatch(_NAME, name):
        return "write NAME=VALUE; a value of several lines goes in quotes"
    if "\0" in value:
        return f"{name} holds a NUL"
    before, _, written = binding.original.string.partition("=")
    quoted = _QUOTED.match(written)
    text, quote = quoted.groups() if quoted else (written[: written.find(value)] + value, "")
    is_exported = len(before.split()) > 1
    for pattern, fault in _UNLIKE_A_SHELL[quote].items():
        if re.search(pattern, text):
            return f"{name} {fault}"
    if quote != "'" and _EXPANDS.search(value):
        return f"{name} seems to use a variable or a command, {_UNEXPANDED}"
    return (
        f"{name} {_SEVERAL}" if is_exported and not quote and re.search(r"[\s;]", value) else None
    )
