"""The README and docs/ agree with the product."""

import re

import pytest
import yaml
from typer.main import get_command

from sagactl.cli.main import COMMANDS, build_app, load_command
from sagactl.spec.checking.schema import SCHEMA
from sagactl.spec.loader import load_saga
from tests.support.cli import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ROOT_COMMAND = get_command(build_app())


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page):
    return re.findall(r"^```yaml\n(.*?)^```", read(page), re.MULTILINE | re.DOTALL)


def options(command):
    shown = [parameter for parameter in command.params if not parameter.hidden]
    return {name for parameter in shown for name in parameter.opts if name.startswith("-")}


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][-a-z]*", text))


def keys_of(schema):
    for key, inner in schema.get("properties", {}).items():
        yield key
        yield from keys_of(inner)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_every_yaml_example_is_a_saga_with_no_errors_or_warnings(page, tmp_path):
    """An example that starts with `# NAME.yaml` is there for later ones to call."""
    for example in examples(page):
        if "jobs" in yaml.safe_load(example):
            continue  # A CI workflow, which need only be YAML.
        named = re.match(r"# (\S+\.yaml)\n", example)
        file = tmp_path / (named[1] if named else "example.yaml")
        file.write_text(example, encoding="utf-8")
        definition, warnings = load_saga(str(file))
        assert definition.plan.root.children
        assert warnings == [], example


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_section_with_its_options(name):
    shared, *sections = read("docs/commands.md").split("\n### ")
    [section] = [s for s in sections if re.search(rf"`sagactl {name}\b", s.partition("\n")[0])]
    wanted = options(load_command(name)) | options(ROOT_COMMAND)
    assert wanted - options_in(shared + section) == set()


def test_the_docs_name_no_option_that_does_not_exist():
    known = {"--help", "-h"}.union(*map(options, [ROOT_COMMAND, *map(load_command, COMMANDS)]))
    assert options_in(read("docs/commands.md")) - known == set()


def test_every_key_of_a_saga_file_is_documented():
    text = "".join(map(read, PAGES))
    keys = {*keys_of(SCHEMA), *keys_of(SCHEMA["$defs"]["step"])}
    assert {key for key in keys if not re.search(rf"`{key}`|\b{key}:\s", text)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_project_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^-\w ]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in read("README.md")] == []
