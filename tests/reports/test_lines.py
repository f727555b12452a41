"""Tables line up by what a terminal shows."""

import subprocess
import sys

import pytest

from sagactl.reports.lines import columns, unstyled


def table(*rows):
    return [unstyled(line) for line in columns(rows)]


@pytest.mark.parametrize(
    ("text", "width"),
    [("注文処理", 8), ("🚀 go", 5), ("cafe\u0301", 4), ("größe", 5), ("\u0301", 0)],
)
def test_a_cell_is_as_wide_as_it_looks(text, width):
    assert table([(text, "bold"), "a"], ["123456789", "b"]) == [
        text + " " * (11 - width) + "a",
        "123456789  b",
    ]


def test_a_control_character_is_as_wide_as_its_spelling():
    assert table(["\x1b", "a"], ["x", "b"]) == ["\\x1b  a", "x     b"]


def test_nothing_is_cut_and_no_line_ends_in_spaces():
    assert table(["x" * 500, "a", ""], ["y", "", ""], ["z", "\u0301", ""]) == [
        "x" * 500 + "  a",
        "y",
        "z" + " " * 501 + "\u0301",
    ]


def test_a_table_in_ascii_does_not_load_rich():
    script = """import sys
from sagactl.reports.lines import columns
columns([["a", "b"]])
sys.exit("rich" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
