"""Reads a file of variables. An error names the line, and never shows it: it may hold a secret."""

import codecs
import io
import os
import re
from collections.abc import Container

from dotenv.parser import Binding, parse_stream

from sagactl.errors import UsageError
from sagactl.spec.definition import read_source

_NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
_MOST_FAULTS = 20


def read_env_file(file: str, environ: Container[str]) -> dict[str, str]:
    source = read_source(file)
    # Windows PowerShell's `>` writes UTF-16.
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = source.decode("utf-16", "replace")
    else:
        text = source.decode("utf-8-sig", "surrogateescape")
    variables: dict[str, str] = {}
    faults: list[str] = []
    for binding in parse_stream(io.StringIO(text, newline=None)):
        if fault := _fault_in(binding, environ, variables):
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


def _fault_in(binding: Binding, environ: Container[str], earlier: Container[str]) -> str | None:
    name, value = binding.key, binding.value
    if binding.error:
        return "write NAME=VALUE, with any quote closed and nothing but a comment after it"
    if name is None:
        return None
    if value is None or not re.fullmatch(_NAME, name):
        return "write NAME=VALUE; a value of several lines goes in quotes"
    if "\0" in value:
        return f"{name} holds a NUL"
    if binding.original.string.partition("=")[2].lstrip().startswith("'"):
        return None
    # A password may have a dollar in it. Only what a shell would surely have replaced is refused.
    read = re.findall(r"\$([A-Za-z_]\w+)", value)
    if re.search(r"\$\{\w.*\}|\$\(.+\)", value) or any(n in environ or n in earlier for n in read):
        return (
            f"{name} seems to use a variable or a command, and nothing is expanded here; write "
            "the value out, or put it in single quotes to mean it as it is"
        )
    return None
