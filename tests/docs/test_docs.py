"""The examples and links in the README and under docs/ work."""

import re

import pytest
import yaml

from sagactl.spec.loader import load_saga
from tests.docs.pages import PAGES, README, blocks, file_name, name_of, prose, read, save_files


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")], ids=name_of)
def test_every_yaml_example_is_a_saga_with_no_errors_or_warnings(page, tmp_path):
    """A block that starts with its file's name is there for the page's sagas to use."""
    save_files(page, tmp_path)
    for example in blocks(page, "yaml"):
        if "jobs" in yaml.safe_load(example):
            continue  # A CI workflow, which need only be YAML.
        file = tmp_path / (file_name(example) or "example.yaml")
        file.write_text(example, encoding="utf-8")
        definition, warnings = load_saga(str(file))
        assert definition.plan.root.children
        assert warnings == [], example


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page).lower(), re.MULTILINE)
    return [re.sub(r"[^-\w ]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_within_the_project_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    names = [name_of(page) for page in PAGES if page != README]
    assert [name for name in names if f"({name})" not in read(README)] == []
