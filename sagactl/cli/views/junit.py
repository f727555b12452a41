"""JUnit XML, which CI systems show as a list of tests."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from sagactl.errors import UsageError
from sagactl.reports.lines import Line, safe, unstyled


class JunitCase(NamedTuple):
    name: str
    seconds: float
    # The element inside `<testcase>`. A case that has passed needs none.
    tag: Literal["failure", "skipped", "system-out"] | None = None
    message: str = ""
    details: Sequence[Line] = ()


def write_junit(file: str, suites: Mapping[str, Sequence[JunitCase]]) -> None:
    root = Element("testsuites")
    for title, cases in suites.items():
        tags, name = [case.tag for case in cases], safe(title)
        counts = {
            "tests": len(cases),
            "failures": tags.count("failure"),
            "errors": 0,
            "skipped": tags.count("skipped"),
        }
        suite = SubElement(root, "testsuite", {k: str(n) for k, n in counts.items()}, name=name)
        for case in cases:
            took = f"{case.seconds:.3f}"
            test = SubElement(suite, "testcase", classname=name, name=safe(case.name), time=took)
            if case.tag:
                message = {"message": safe(case.message)} if case.message else {}
                SubElement(test, case.tag, message).text = "\n".join(map(unstyled, case.details))
    indent(root)
    try:
        ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
