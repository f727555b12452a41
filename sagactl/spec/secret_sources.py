"""Checks and compiles the secrets that come from a request or a command."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import TypeGuard

from sagactl.core.plan import Action, Names, Retry, Source, Template
from sagactl.spec.kinds.base import Surroundings
from sagactl.spec.kinds.table import kind_of, program_of
from sagactl.spec.language.templates import bare_expression, origin_text, references_in
from sagactl.spec.problems import Finding, Path
from sagactl.spec.reading.durations import DURATION_HINT, parse_duration_s
from sagactl.spec.saga import ActionSpec, Duration, Saga
from sagactl.spec.walking import all_actions, sources_of

TIMEOUT_S = 30
_VARIABLE = re.compile(r"\$\{?(\w+)")


def compile_sources(saga: Saga, folder: str) -> dict[str, Source]:
    """The saga's `defaults` are for steps: they may name results, and the very secret."""
    specs, sources = sources_of(saga), {}
    for name, spec in specs.items():
        kind = kind_of(spec)
        assert kind is not None
        around = Surroundings({"path": saga.get("path", [])}, spec, folder)
        render = kind.template(spec, around)
        timeout_s = parse_duration_s(spec.get("timeout", TIMEOUT_S))
        is_safe = kind.is_command or kind.is_safe_to_repeat(around, False)
        idempotent, ok = spec.get("idempotent", is_safe), frozenset(spec.get("ok", ()))
        sources[name] = Source(
            Action(
                kind.key, render, timeout_s, Retry(1), idempotent, ok, is_command=kind.is_command
            ),
            bare_expression(spec.get("value", f"result.{kind.output_field}")),
            _ttl_template(spec["ttl"]) if "ttl" in spec else None,
            _variables(name, specs),
        )
    return sources


def _ttl_template(ttl: Duration) -> Template[float]:
    given = bare_expression(ttl) if is_expression(ttl) else None

    def ttl_s(names: Names) -> float:
        value = given(names) if given else ttl
        try:
            return parse_duration_s(value)
        except ValueError:
            # The value is not quoted, as it may be the secret.
            raise ValueError(f"it does not give a duration: {DURATION_HINT}") from None

    return ttl_s


def is_expression(ttl: object) -> TypeGuard[str]:
    return isinstance(ttl, str) and "result" in ttl


def check_sources(
    saga: Saga, root: Saga, outside_calls: list[tuple[Path, str]]
) -> Iterator[Finding]:
    """`root` is the saga of the whole run, whose fetched secrets its children share."""
    fetched = sources_of(root)
    for name in sources_of(saga) if saga is not root else ():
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
    for path, action in all_actions(saga):
        origin = origin_text(action.get("http", {}).get("url", ""))
        for name in sorted(_secrets_in(origin) & fetched.keys()):
            message = (
                f"secret {name} is fetched only for a call, so it cannot give a URL's scheme, "
                "host or port; write those out, or take them from an input"
            )
            yield Finding((*path, "http", "url"), message)
    if saga is root:
        yield from _cycles(fetched)


def _cycles(specs: dict[str, ActionSpec]) -> Iterator[Finding]:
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


def _variables(name: str, specs: dict[str, ActionSpec]) -> tuple[str, ...]:
    """Its own name is left to the environment, as in a token that is traded for a shorter one."""
    spec = specs[name]
    read = set(_VARIABLE.findall(program_of(spec))) - {name, *spec.get("env", ())}
    return tuple(sorted(read & specs.keys()))
