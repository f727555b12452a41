"""Keeps default headers that hold a secret to one origin."""

import re
from collections.abc import Iterator
from typing import Any

from sagactl.core.plan import ExpressionError, Names, Placeholder
from sagactl.spec.outline import Document, actions_of, all_steps
from sagactl.spec.problems import Finding, Path
from sagactl.spec.templates import (
    OPENING,
    is_known_before_run,
    origin_of,
    origin_text,
    url_template,
)

_VARIES_BY_ITEM = re.compile(r"\$\{\{.*\b(?<!\.)(item|index|step)\b")


class HomeOrigin:
    """The origin of the first request that takes them, preferring one known before the run."""

    def __init__(self, document: Document) -> None:
        headers = document.get("defaults", {}).get("headers", {})
        self._names = [
            name for name, value in headers.items() if re.search(r"\$\{\{.*secrets", value or "")
        ]
        self._takers: list[tuple[Path, str]] = [
            ((*path, "http", "url"), origin_text(action["http"]["url"]))
            for step_path, step in (all_steps(document) if self._names else ())
            for path, action in actions_of(step, step_path)
            if "url" in action.get("http", ()) and self.is_taken_by(action["http"])
        ]
        origins = [origin for _, origin in self._takers]
        self._home = min(origins, key=lambda origin: not is_known_before_run(origin), default="")
        self._render_home = url_template(self._home)

    def is_taken_by(self, http: Document) -> bool:
        own = {name.lower() for name in http.get("headers", ())}
        return any(name.lower() not in own for name in self._names)

    def check(self, url: str, names: Names) -> None:
        home_url = self._render_home(names)
        if isinstance(url, Placeholder) or isinstance(home_url, Placeholder):
            return
        origin, home = origin_of(url), origin_of(home_url)
        if origin != home:
            raise ExpressionError(self._message(f"belongs to {home}, and would go to {origin}"))

    def check_before_run(self, inputs: dict[str, Any], secrets: Any) -> None:
        names = {"inputs": inputs, "secrets": secrets}
        for origin in dict.fromkeys(origin for _, origin in self._takers):
            if is_known_before_run(origin):
                self.check(url_template(origin)(names), names)

    def findings(self) -> Iterator[Finding]:
        for path, origin in self._takers:
            if _VARIES_BY_ITEM.search(self._home):
                yield Finding(path, self._message("would go to another origin for each item"))
            elif OPENING not in origin + self._home:
                try:
                    self.check(origin, {})
                except ExpressionError as error:
                    yield Finding(path, str(error))

    def _message(self, fault: str) -> str:
        name = self._names[0]
        return (
            f"the secret in defaults.headers.{name} {fault}; in this request's own headers, "
            f"write `{name}: null` to leave it out, or give it a value"
        )
