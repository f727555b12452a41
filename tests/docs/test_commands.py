"""The manual agrees with the commands and their options."""

import re
from functools import cache

import pytest
from typer.main import get_command

from sagactl.cli.main import COMMANDS, build_app
from tests.docs.commands_page import PAGE, parameters, rewritten
from tests.docs.pages import PAGES, name_of, prose, read

OPTION = re.compile(r"(?<![\w-])--?[a-z][-a-z]*")
NAME = "|".join(COMMANDS)
QUOTED = re.compile(r"""'[^'\n]*'|"[^"\n]*\"""")
OF_OTHER_PROGRAMS = {"docs/performance.md": {"--scale"}}


@cache
def options_of(name):
    """With no name, the options of sagactl itself."""
    listed = parameters(name, "option") if name else get_command(build_app()).params
    return {spelling for option in listed for spelling in option.opts}


def accepted_by(name):
    commands = [name] if name else [None, *COMMANDS]
    return {"--help", "-h", "--journal"}.union(*map(options_of, commands))


def unknown_options(text, spans):
    """Looks at each `sagactl run --batch`, and at spans such as `run --batch` or `--batch`."""
    joined = QUOTED.sub("", "\n".join([text.replace("\\\n", " "), *spans]))
    uses = re.findall(rf"sagactl (?:({NAME})\b|(?=-))([^\n`|&;#)]*)", joined)
    for span in spans:
        uses += re.findall(rf"^(?:({NAME}) |(?=--))(.*)", QUOTED.sub("", span))
    return {
        f"{name} {option}".strip()
        for name, rest in uses
        for option in set(OPTION.findall(rest)) - accepted_by(name)
    }


def test_the_page_is_up_to_date():
    page = read(PAGE)
    assert page == rewritten(page), "remake it with: python -m tests.docs.commands_page"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_is_under_its_command_or_shared_with_it(name):
    page = read(PAGE)
    shared = page.partition("## Shared options")[2].partition("\n## ")[0]
    driving, *items = shared.split("\n- ")
    [section] = re.findall(rf"(?s)\n### {name}\n(.*?)\n##", page)
    lines = [item for item in items if f"`{name}`" in driving + item]
    long_names = {option.opts[0] for option in parameters(name, "option")}
    assert long_names - set(OPTION.findall(" ".join([section, *lines]))) == set()
    assert options_of(name) - set(OPTION.findall(page)) == set()


def test_a_shared_option_is_described_once_and_those_of_sagactl_itself_are_named():
    page = read(PAGE)
    assert page.count("`--journal PATH|URL`") == 1
    assert options_of(None) <= set(OPTION.findall(page))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_page_names_an_option_that_does_not_exist(page):
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    assert unknown_options(read(page), spans) <= OF_OTHER_PROGRAMS.get(name_of(page), set())


def test_a_wrong_option_is_noticed_and_another_programs_is_not():
    text = "sagactl drill a.yaml --verify 'ls -l' --due | jq -e .\nsagactl --nope"
    found = unknown_options(text, ["history --batch", "--gone", "--due", "mkdir -p"])
    assert found == {"drill --due", "--nope", "history --batch", "--gone"}
