"""Checks and compiles the secrets that come from a request or a command."""

import math
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from sagactl.core.plan import Action, Retry, Source
from sagactl.spec.credentials import HomeOrigin
from sagactl.spec.durations import parse_duration_s
from sagactl.spec.problems import Finding, Path
from sagactl.spec.request_templates import command_template, http_template
from sagactl.spec.templates import bare_expression, origin_text, references_in
from sagactl.spec.walking import Document, actions_of, all_steps, kind_of, sources_of

TIMEOUT_S = 30
_VARIABLE = re.compile(r"\$\{?(\w+)")


def compile_sources(document: Document, folder: str) -> dict[str, Source]:
    """The saga's `defaults` are for steps: they may name results, and the very secret."""
    specs, sources = sources_of(document), {}
    for name, spec in specs.items():
        if kind_of(spec) == "http":
            render, whole = http_template(spec["http"], {}, folder, HomeOrigin({})), "result.text"
        else:
            render, whole = command_template(spec, folder), "result.stdout"
        timeout_s = parse_duration_s(spec.get("timeout", TIMEOUT_S))
        sources[name] = Source(
            Action(str(kind_of(spec)), render, timeout_s, Retry(1), idempotent=True),
            bare_expression(spec.get("value", whole)),
            parse_duration_s(spec["ttl"]) if "ttl" in spec else math.inf,
            _variables(name, specs),
        )
    return sources


def check_sources(
    document: Document, root: Document, outside_calls: list[tuple[Path, str]]
) -> Iterator[Finding]:
    """`root` is the saga of the whole run, whose fetched secrets its children share."""
    fetched = sources_of(root)
    for name in sources_of(document) if document is not root else ():
        message = f"a child saga cannot fetch secret {name}; move it to the saga that is run"
        yield Finding(("secrets", name), message, at_key=True)
    if not fetched:
        return
    for path, name in outside_calls:
        if name in fetched:
            key = next(part for part in reversed(path) if isinstance(part, str))
            message = (
                f"secret {name} is fetched only for a call, so '{key}' cannot use it; "
                "use it in the request or the command itself"
            )
            yield Finding(path, message)
    for step_path, step in all_steps(document):
        for path, action in actions_of(step, step_path):
            origin = origin_text(action.get("http", {}).get("url", ""))
            for name in sorted(_secrets_in(origin) & fetched.keys()):
                message = (
                    f"secret {name} is fetched only for a call, so it cannot give a URL's scheme, "
                    "host or port; write those out, or take them from an input"
                )
                yield Finding((*path, "http", "url"), message)
    if document is root:
        yield from _cycles(fetched)


def _cycles(specs: dict[str, Document]) -> Iterator[Finding]:
    needs = {}
    for name, spec in specs.items():
        value = bare_expression(spec["value"]).references() if "value" in spec else []
        in_value = {str(path[1]) for path in value if path[0] == "secrets"}
        needs[name] = sorted({*_secrets_in(spec), *in_value, *_variables(name, specs)})
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"these secrets need each other: {' -> '.join(cycle)}"
        yield Finding(("secrets", cycle[0]), message, at_key=True)


def _secrets_in(value: object) -> set[str]:
    return {str(path[1]) for path in references_in(value) if path[0] == "secrets"}


def _variables(name: str, specs: dict[str, Document]) -> tuple[str, ...]:
    """Its own name is left to the environment, as in a token that is traded for a shorter one."""
    spec = specs[name]
    text = " ".join(filter(None, [spec.get("shell"), *spec.get("exec", ())]))
    read = set(_VARIABLE.findall(text)) - {name, *spec.get("env", ())}
    return tuple(sorted(read & specs.keys()))
