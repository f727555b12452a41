"""Where an action runs, and as whom: `host`, `sudo` and `defaults.ssh`.

As a file is loaded, each action is given what the steps around it say, so that nothing else need
look outwards. A group's `env` is handed down in the same way.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from sagactl.core.plan import ExpressionError, Names, has_placeholder
from sagactl.core.rendered import Remote
from sagactl.spec.language.expressions import Expression
from sagactl.spec.language.templates import OPENING, reads, split, texts_template
from sagactl.spec.problems import Finding, Path
from sagactl.spec.saga import ActionSpec, Saga, StepSpec
from sagactl.spec.walking import SECTIONS, actions_of, children_of, remote_of

LOCAL = "local"
_PORT = r"[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]"
_USER = r"\w[\w.@-]*"
# An address with several colons is IPv6, and takes a port only after brackets.
_HOST = (
    rf"(?P<user>{_USER}@)?(?:\[(?P<inner>[\w:][\w.:%]*)\]|(?P<name>\w[\w.%+-]*))"
    rf"(?::(?P<port>{_PORT}))?|(?:{_USER}@)?(?=.*:.*:)[\w:][\w.:%]*"
)
# ssh puts a host's and a user's name into a ProxyCommand or a `Match exec`, which a shell runs.
_FORMS = {
    "host": (_HOST, "a name or an address, with USER@ or :PORT if you like"),
    "user": (f"(?:{_USER})?", "letters, digits and _ . @ -"),
    "sudo": (_USER, "true, or a user's name"),
    "port": (f"(?:{_PORT})?", "a port"),
}


class _Around(NamedTuple):
    """What the steps around an action say."""

    place: dict[str, str]
    env: dict[str, str]

    def within(self, spec: ActionSpec) -> "_Around":
        place = dict(self.place)
        if "host" in spec:
            place["host"] = "" if spec["host"] == LOCAL else spec["host"]
        if "sudo" in spec:
            place["sudo"] = "root" if spec["sudo"] is True else str(spec["sudo"] or "")
        return _Around(place, self.env | spec.get("env", {}))

    def across_loop(self, outer: str | None) -> "_Around":
        """Inside a further loop, `item` and `index` are that loop's, so the outer one is named."""
        return _Around(*({k: _of_loop(text, outer) for k, text in each.items()} for each in self))


def hand_down(saga: Saga, takes_place: Callable[[ActionSpec], bool]) -> list[Finding]:
    login = saga.get("defaults", {}).get("ssh", {})
    findings: list[Finding] = []

    def visit(step: StepSpec, path: Path, outside: _Around, loop: str | None) -> None:
        if "foreach" in step:
            outside, loop = outside.across_loop(loop), step.get("id")
        around = outside.within(step)
        if "saga" in step:
            findings.extend(_child_saga(step, path, around))
        for _, action in actions_of(step, path):
            if takes_place(action):
                place, env = around.within(action)
                place = {key: text for key, text in place.items() if text}
                if remote := (login if "host" in place or "ssh" in action else {}) | place:
                    action["remote"] = remote
                if (outside.env or any(children_of(step, path))) and env and "file" not in action:
                    action["env"] = env
        for child_path, child in children_of(step, path):
            visit(child, child_path, around, loop)

    for path, step in children_of(saga, (), *SECTIONS):
        visit(step, path, _Around({}, {}), None)
    return findings


def _child_saga(step: StepSpec, path: Path, around: _Around) -> Iterator[Finding]:
    """It would otherwise run on this machine what was meant for another."""
    for key, way_out in (("host", LOCAL), ("sudo", "false")):
        if around.place.get(key):
            message = f"a child saga takes no '{key}' from outside; pass it through `with`"
            fix = f"write `{key}: {way_out}` on this step"
            yield Finding((*path, key if key in step else "saga"), f"{message}, and {fix}")


def _of_loop(text: str, loop: str | None) -> str:
    if loop is None or not reads(text, "item", "index"):
        return text
    from sagactl.spec.language.syntax import tokens_of

    def renamed(part: Expression) -> str:
        words = [word for _, word in tokens_of(part.source)]
        for place, word in enumerate(words):
            before, after = "".join(words[:place]).rstrip(), "".join(words[place + 1 :]).lstrip()
            is_keyword = after[:1] == "=" and after[:2] != "=="
            if word in ("item", "index") and not before.endswith(".") and not is_keyword:
                words[place] = f"steps['{loop}'].{word}"
        return f"{OPENING} {''.join(words)} }}}}"

    return "".join(part if isinstance(part, str) else renamed(part) for part in split(text))


def check_place(given: Mapping[str, object], path: Path) -> Iterator[Finding]:
    """Of a step, an action, an `ssh` body or `defaults.ssh`."""
    for key, value in given.items():
        if isinstance(value, str) and OPENING not in value and (fault := _fault(key, value)):
            yield Finding((*path, key), fault)


def remote_template(action: ActionSpec, folder: str) -> Callable[[Names], Remote]:
    written, own = remote_of(action), action.get("ssh", {})
    new_login = bool(written.pop("new_login", False))
    template = texts_template(written)

    def render(names: Names) -> Remote:
        given = template(names)
        if given.get("sudo") == "true":
            given["sudo"] = "root"
        elif given.get("sudo") == "false":
            del given["sudo"]
        for key, value in given.items():
            if fault := _fault(key, value):
                raise ExpressionError(fault)
        if given.get("config"):
            given["config"] = os.path.join(folder, os.path.expanduser(given["config"]))
        if (parts := re.fullmatch(_HOST, given.get("host", ""), re.ASCII)) and "@" in parts[0]:
            given["user"] = given.get("user", "") if "user" in own else ""
        if parts and (name := parts["inner"] or parts["name"]):
            given["host"] = (parts["user"] or "") + name
            if parts["port"] and not (own.get("port") and given["port"]):
                given["port"] = parts["port"]
        return Remote(**given, new_login=new_login)

    return render


def needs_folder(action: ActionSpec) -> bool:
    """Whether it runs in its saga's folder, or finds ssh's configuration from there."""
    remote = remote_of(action)
    return "host" not in remote or not remote.get("config", "/").startswith(("/", "~"))


def shown(remote: Remote) -> dict[str, str | bool]:
    return {key: value for key, value in remote._asdict().items() if value}


def _fault(key: str, value: str) -> str | None:
    # A preview has masks, and placeholders for what is not known yet.
    if key not in _FORMS or has_placeholder(value):
        return None
    form, words = _FORMS[key]
    if re.fullmatch(form, value.replace("***", "1"), re.ASCII):
        return None
    return f"{'sudo' if key == 'sudo' else f'the ssh {key}'} must be {words}, not '{value}'"
