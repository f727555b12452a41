"""Rules about the package that import-linter's contracts cannot state."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

PACKAGE = Path(__file__).parents[1] / "sagactl"
SQL = re.compile(
    r"(?s)\bSELECT\b.*\bFROM\b|\bUPDATE \w+ SET\b|\w [<>=]=? \?|\bIN \("
    r"|\b(INSERT INTO|DELETE FROM|CREATE TABLE|PRAGMA|ORDER BY|IS (NOT )?NULL)\b"
)
# The journal's own means of sending SQL.
TAKES_SQL = re.compile(r".*(journal|reader|writer|store)\.(rows|runs|oldest_first|execute\w*)")


def test_no_file_is_in_an_import_cycle():
    """Imports in functions and those for type checking count too."""
    graph = grimp.build_graph("sagactl", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A cycle raises an error that names its files.
    assert "sagactl.journal.store" in list(TopologicalSorter(imports).static_order())


def sql_in(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            is_sql = SQL.search(node.value)
        else:
            is_call = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
            is_sql = is_call and TAKES_SQL.fullmatch(ast.unparse(node.func))
        if is_sql:
            yield f"{file.relative_to(PACKAGE)}:{node.lineno}"


def test_only_the_journal_and_its_upgrades_have_sql():
    places = [place for file in PACKAGE.rglob("*.py") for place in sql_in(file)]
    assert any(place.startswith("journal/") for place in places)
    assert [place for place in places if not place.startswith(("journal/", "upgrades/"))] == []
