"""The pages of the manual, and the blocks of code in them."""

import re

from tests.support.cli import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"\{?# ([\w./-]+\.\w+)( #\})?\n")


def name_of(page):
    return str(page.relative_to(ROOT))


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose(page):
    return _BLOCK.sub("", read(page))


def blocks(page, language):
    return [text for kind, text in _BLOCK.findall(read(page)) if kind == language]


def file_name(block):
    """The name in a first line such as `# shop.yaml` or `{# shop.conf.j2 #}`, if it has one."""
    named = _FILE_NAME.match(block)
    return named and named[1]


def save_files(page, folder):
    """Saves each block that names a file, as the page's reader would, and returns the files."""
    named = {file_name(block): block for _, block in _BLOCK.findall(read(page))}
    files = {folder / name: block for name, block in named.items() if name}
    for file, block in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(block, encoding="utf-8")
    return list(files)
