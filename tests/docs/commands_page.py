"""Lists the commands from their help. `python -m tests.docs.commands_page` rewrites their page."""

import re
from enum import Enum
from functools import cache

from sagactl.cli.main import COMMANDS, load_command
from tests.support.cli import ROOT

PAGE = ROOT / "docs/reference/commands.md"
START, END = "<!-- generated: commands -->", "<!-- end -->"
# The commands that make a run's calls. What they all take is listed once, as shared options.
DRIVING = ("run", "rerun", "resume", "compensate", "approve", "reject", "resolve")
# Where a command or an option is explained at length.
LINKS = {
    "rerun": "runs.md#rerunning",
    "compensate": "undoing.md",
    "approve": "flow.md#timers-and-approvals",
    "resolve": "../guide/stuck-run.md#repairs",
    "history": "runs.md#finding-a-run",
    "worker": "../engines/README.md#workers",
    "listen": "../engines/choreography.md",
    "stats": "runs.md#statistics",
    "dashboard": "runs.md#the-dashboard",
    "export": "runs.md#moving-runs",
    "prune": "runs.md#pruning",
    "plan": "rehearsal.md#plan",
    "test": "rehearsal.md#test",
    "drill": "rehearsal.md#drill",
    "compile": "../engines/README.md",
    "--accept-env": "secrets.md#the-environment-of-a-run",
    "--amend": "../guide/stuck-run.md#amending-a-run",
    "--batch": "runs.md#batches",
    "--due": "../guide/cron-and-ci.md#the-sweep",
    "--env-file": "secrets.md#variables-from-a-file",
    "--from": "runs.md#taking-only-some-steps",
    "--json": "#json-output",
    "--key": "flow.md#deadlines-keys-and-locks",
    "--step-functions": "../engines/step-functions.md",
    "--temporal": "../engines/temporal.md",
}


@cache
def parameters(name, kind):
    return [p for p in load_command(name).params if p.param_type_name == kind and not p.hidden]


def prose(text):
    """Help is plain text, in which options and variables have no quotes."""
    return re.sub(r"(?<![`\w-])(--[a-z][-a-z]*|\$[A-Z_]+)", r"`\g<0>`", " ".join(text.split()))


def linked(name, text):
    return f"[{text}]({LINKS[name]})" if name in LINKS else text


def spelling(option):
    value = option.metavar or "|".join(getattr(option.type, "choices", ()))
    long, *short = option.opts
    first = linked(long, f"`{long} {value}`" if value else f"`{long}`")
    return ", ".join([first, *(f"`{each}`" for each in short)])


def meaning(option):
    default = option.default.value if isinstance(option.default, Enum) else option.default
    remarks = {
        "Required.": option.required and "Required" not in option.help,
        "Repeatable.": option.multiple,
        f"Default: {default}.": default,
    }
    return " ".join([prose(option.help), *(text for text, holds in remarks.items() if holds)])


def entry(option):
    return f"{spelling(option)}: {meaning(option)}"


def names(commands):
    return ", ".join(f"`{name}`" for name in commands)


def shared_options():
    """Each with the other commands that take it."""
    takers = {}
    for name in COMMANDS:
        for option in parameters(name, "option"):
            takers.setdefault(entry(option), []).append(name)
    return {
        text: [name for name in commands if name not in DRIVING]
        for text, commands in takers.items()
        if set(DRIVING) <= set(commands)
    }


def section(name, shared, first_taker):
    """An option that an earlier command has is only named. `first_taker` keeps track of those."""
    usage = " ".join(["sagactl", name, *(p.metavar for p in parameters(name, "argument"))])
    paragraphs = [p for p in load_command(name).help.split("\n\n") if not p.startswith("\b")]
    own, borrowed = [], {}
    for option in parameters(name, "option"):
        text = entry(option)
        if text in shared:
            continue
        if first_taker.setdefault(text, name) == name:
            own.append(f"- {text}")
        else:
            borrowed.setdefault(first_taker[text], []).append(option.opts[0])
    own += [f"- As for `{other}`: {names(options)}." for other, options in borrowed.items()]
    about = f"{linked(name, f'`{usage}`')}: {prose(' '.join(paragraphs))}"
    return "\n\n".join(filter(None, [f"### {name}", about, "\n".join(own)]))


def generated():
    shared, first_taker = shared_options(), {}
    items = [
        f"- {text} Also for {names(others)}." if others else f"- {text}"
        for text, others in shared.items()
    ]
    sections = [section(name, shared, first_taker) for name in COMMANDS]
    return "\n\n".join(["\n".join(items), "## Each command", *sections])


def rewritten(page):
    before, _, rest = page.partition(START)
    _, end, after = rest.partition(END)
    assert end, "the page has no place for the commands"
    return f"{before}{START}\n\n{generated()}\n\n{END}{after}"


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text("utf-8")), "utf-8")
