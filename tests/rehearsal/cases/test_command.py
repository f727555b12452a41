"""`sagactl test` as a user meets it, with the example of its page."""

import re
from xml.etree import ElementTree

import pytest

from sagactl.errors import UsageError
from tests.rehearsal.cases.support import complaints
from tests.support.cli import ROOT, Cli

PAGE = (ROOT / "docs/reference/rehearsal.md").read_text("utf-8")
SAGA, CASES, FAILURE = re.findall(r"^```\w+\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[:3]


@pytest.mark.slow
def test_the_example_passes_and_then_fails_as_shown(tmp_path):
    cli = Cli(tmp_path)
    cli.write(SAGA, "order.yaml")
    cli.write(CASES, "order.test.yaml")
    assert cli("test", "order.yaml", ".", code=0).stdout.endswith("\n2 passed\n")
    assert cli("test", "-q", ".", code=0).output == ""

    cli.write(SAGA.replace("DELETE", "PUT"), "order.yaml")
    assert FAILURE in cli("test", "order.yaml", "--junit", "report.xml", code=4).stdout
    [suite] = ElementTree.parse(tmp_path / "report.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert '+ "PUT"' in suite.find("testcase/failure").text
    report = cli("test", "order.test.yaml", "--json", code=4).json
    assert [report["passed"], *(case["passed"] for case in report["cases"])] == [False, True, False]
    assert not cli.journal.exists()

    cli.write(CASES.replace("ship:", "shp:"), "order.test.yaml")
    assert cli("test", ".", code=2).stderr.startswith("order.test.yaml:10:9: error:")


def test_a_saga_finds_its_own_cases_and_to_find_none_is_an_error(tmp_path):
    cli = Cli(tmp_path)
    order, other = cli.write(SAGA, "order.yaml"), cli.write(SAGA, "other.yaml")
    with pytest.raises(UsageError, match=r"there is no \*.test.yaml"):
        complaints(tmp_path)
    cli.write(CASES.replace("saga: ", "saga: ../"), "tests/any.test.yaml")
    assert complaints(order) == complaints(tmp_path) == ""
    with pytest.raises(UsageError, match="has no test cases"):
        complaints(other)
