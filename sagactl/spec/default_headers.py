"""Keeps `defaults.auth`, and default headers that hold a credential, to one origin."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from sagactl.core.plan import ExpressionError, Names, Placeholder, Template
from sagactl.spec.language.templates import (
    OPENING,
    is_known_before_run,
    origin_of,
    origin_text,
    reads,
    references_in,
    url_template,
)
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import HttpSpec, Saga, StepSpec
from sagactl.spec.walking import all_actions, all_steps, is_sensitive

# Among the names of headers, none of which has a space.
_AUTH = "the login in defaults.auth"
_CREDENTIAL_NAME = (
    r"(?i)(?:^|[-_])(?:authorization|authentication|auth|cookie|session|jwt)(?:$|[-_])"
    r"|(?:token|secret|password|credentials?|(?:api|access|app|application|private|license"
    r"|subscription|functions)[-_]?key)$"
)


def names_credential(name: str) -> bool:
    """Of a header or a variable."""
    return bool(re.search(_CREDENTIAL_NAME, name))


def has_own_login(http: HttpSpec) -> bool:
    return "auth" in http or "authorization" in map(str.lower, http.get("headers", ()))


class HomeOrigin:
    """The origin of the first request that takes them, preferring one known before the run."""

    def __init__(self, saga: Saga) -> None:
        headers = saga.get("defaults", {}).get("headers", {})
        self._names = [name for name in headers if _is_sensitive(name, headers[name], saga)]
        self._names += [_AUTH] * ("auth" in saga.get("defaults", {}))
        self._takers: list[tuple[Path, str, str]] = [
            ((*path, "http", "url"), header, origin_text(action["http"]["url"]))
            for path, action in (all_actions(saga) if self._names else ())
            if "url" in action.get("http", {}) and (header := self.header_taken_by(action["http"]))
        ]
        origins = [origin for _, _, origin in self._takers]
        self._home = min(origins, key=lambda origin: not is_known_before_run(origin), default="")
        self._render_home = url_template(self._home)

    def header_taken_by(self, http: HttpSpec) -> str | None:
        own = {name.lower() for name in http.get("headers", ())}
        own |= {_AUTH} if has_own_login(http) else set()
        return next((name for name in self._names if name.lower() not in own), None)

    def check_in_run(self, header: str, url: str, names: Names) -> None:
        try:
            self._check(header, url, names)
        except ExpressionError as error:
            advice = (
                "a run that this leaves stuck takes the corrected file with `sagactl resume ID "
                "--amend FILE`, or on Temporal is settled by hand with `sagactl resolve`"
            )
            raise ExpressionError(f"{error}; {advice}") from None

    def check_before_run(self, inputs: Mapping[str, object], secrets: Mapping[str, str]) -> None:
        names = {"inputs": inputs, "secrets": secrets}
        for header, render in self._in_question:
            self._check(header, render(names), names)

    @cached_property
    def _in_question(self) -> list[tuple[str, Template[str]]]:
        """Worked out once, as a batch asks for each row."""
        pairs = dict.fromkeys(taker[1:] for taker in self._takers)
        return [(header, url_template(url)) for header, url in pairs if is_known_before_run(url)]

    def findings(self) -> Iterator[Finding]:
        for path, header, origin in self._takers:
            if reads(self._home, "item", "index", "step"):
                yield Finding(path, _message(header, "would go to another origin for each item"))
            elif OPENING not in origin + self._home:
                try:
                    self._check(header, origin, {})
                except ExpressionError as error:
                    yield Finding(path, str(error))

    def _check(self, header: str, url: str, names: Names) -> None:
        try:
            home_url = self._render_home(names)
        except ExpressionError as error:
            fault = f"belongs to an origin that is not known here ({error})"
            raise ExpressionError(_message(header, fault)) from None
        if isinstance(url, Placeholder) or isinstance(home_url, Placeholder):
            return
        origin, home = origin_of(url), origin_of(home_url)
        if origin != home:
            raise ExpressionError(_message(header, f"belongs to {home}, and would go to {origin}"))


def _is_sensitive(header: str, value: str | None, saga: Saga) -> bool:
    for root, *keys in references_in(value):
        if root == "secrets" or names_credential(header):
            return True
        if root == "steps":
            # Which step is meant may itself be worked out, and then it could be any.
            named = (found for found in all_steps(saga) if keys[:1] in ([], [found[1].get("id")]))
            if any(_has_sensitive_result(step, path) for path, step in named):
                return True
    return False


def _has_sensitive_result(block: StepSpec, path: Path) -> bool:
    """A child saga may pass one on in its outputs."""
    steps = [block, *(step for _, step in all_steps(block, path))]
    return any(is_sensitive(step) or "saga" in step for step in steps)


def _message(header: str, fault: str) -> str:
    if header == _AUTH:
        return f"{_AUTH} {fault}; in this request, write `auth: null` to leave it out"
    return (
        f"the secret in defaults.headers.{header} {fault}; in this request's own headers, "
        f"write `{header}: null` to leave it out, or give it a value"
    )
