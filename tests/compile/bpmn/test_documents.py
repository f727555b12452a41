"""The XML is valid, and its diagram can be read."""

import re
from itertools import combinations, pairwise
from xml.etree import ElementTree

import pytest

from sagactl.compile.bpmn.process import document
from tests.compile.bpmn.picture import draw
from tests.compile.bpmn.sagas import SAMPLES, definition_of, random_saga, sample
from tests.core import documents as d

NASTY = "=\"a\" + <b>&amp; ]]> \\u0041 'é' \x1b[2J\n{{x}}"


def saga_named(name):
    return random_saga(name)[0] if isinstance(name, int) else sample(name)[0]


def complaints(tools, xml):
    """An approval has no form, which is the team's to add."""
    return [
        found for found in tools(check=xml) if found[0] != "camunda-compat/user-task-definition"
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SAMPLES, *range(8)])
def test_it_passes_the_schema_and_camundas_linter(tools, name):
    assert complaints(tools, document(saga_named(name))) == []


@pytest.mark.slow
def test_the_checks_notice_a_broken_process(tools):
    xml = document(saga_named("trip"))
    for old, new, rule in [
        ("<bpmn:startEvent ", '<bpmn:startEvent colour="red" ', "xml"),
        ("count(owed) &gt; 0", "count(owed &gt;", "camunda-compat/feel"),
        ('type="book-trip:car"', "", "camunda-compat/implementation"),
    ]:
        assert rule in dict(complaints(tools, xml.replace(old, new)))


@pytest.mark.slow
def test_text_stays_text(tools):
    ask = {"id": "1st", "approval": {"prompt": NASTY}, "description": NASTY}
    steps = ask, d.step("start", foreach=[NASTY]), {"id": "end", "sleep": {"until": "2030-01-31"}}
    xml = document(definition_of(d.saga(*steps, name=f"9{NASTY}", description=NASTY)))
    assert xml.isascii() and "\x1b" not in xml
    assert complaints(tools, xml) == []
    root = ElementTree.fromstring(xml)
    assert root.findtext("{*}process/{*}documentation") == " " + NASTY.replace("\x1b", "\ufffd")
    assert root.findtext(".//{*}timeDate") == "2030-01-31T00:00:00Z"
    expressions = [text for each in root.iter() for text in (each.get("source"), each.get("type"))]
    assert not any("amp" in text.replace("_amp_", "") for text in expressions if text)


@pytest.mark.parametrize("name", ["start", "flow", "merge", "SAGA_FAILED", "merge-2", "do_a"])
def test_ids_are_unique_whatever_the_saga_is_called(name):
    xml = document(definition_of(d.saga(d.step("a"), d.step("a_failed"), name=name)))
    ids = re.findall(r' id="(.*?)"', xml)
    assert len(set(ids)) == len(ids)


def box_of(element):
    x, y, width, height = (int(element.get(key)) for key in ("x", "y", "width", "height"))
    return x, y, x + width, y + height


def overlap(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def holds(a, b):
    return a[0] <= b[0] and a[1] <= b[1] and b[2] <= a[2] and b[3] <= a[3]


class Diagram:
    def __init__(self, xml):
        root = ElementTree.fromstring(xml)
        self.elements = {element.get("id"): element for element in root.iter()}
        self.shapes, self.labels, self.lines = {}, {}, {}
        for drawn in root.find(".//{*}BPMNPlane"):
            name = drawn.get("bpmnElement")
            if (label := drawn.find("{*}BPMNLabel/{*}Bounds")) is not None:
                self.labels[name] = box_of(label)
            if points := [(int(p.get("x")), int(p.get("y"))) for p in drawn.findall("{*}waypoint")]:
                self.lines[name] = [(*min(pair), *max(pair)) for pair in pairwise(points)]
            else:
                self.shapes[name] = box_of(drawn.find("{*}Bounds"))
        self.around = {name: set() for name in self.elements}
        for subprocess in root.iterfind(".//{*}subProcess"):
            for inner in subprocess.iterfind(".//*[@id]"):
                self.around[inner.get("id")].add(subprocess.get("id"))

    def clashes(self, name, box):
        """The shapes that it runs into, or is not inside as it should be."""
        host = self.elements[name].get("attachedToRef")
        for other, shape in self.shapes.items():
            if other in self.around[name]:
                if not holds(shape, box):
                    yield name, other
            elif overlap(box, shape) and other != host:
                parts_of = {*self.around[other], self.elements[other].get("attachedToRef")}
                if name not in parts_of:
                    yield name, other


@pytest.mark.parametrize(
    "name", [*SAMPLES, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(30))]
)
def test_nothing_overlaps_and_no_line_crosses_a_shape_a_label_or_a_line(name):
    diagram = Diagram(document(saga_named(name)))
    shapes, labels = diagram.shapes, diagram.labels
    lines = [(flow, line) for flow, all_lines in diagram.lines.items() for line in all_lines]
    assert all(box[0] >= 0 and box[1] >= 0 for box in shapes.values())
    assert all(line[0] == line[2] or line[1] == line[3] for _, line in lines)
    assert [c for s in shapes.items() for c in diagram.clashes(*s) if c[0] != c[1]] == []
    assert [c for each in (*labels.items(), *lines) for c in diagram.clashes(*each)] == []
    assert [(a, b) for a, b in combinations(labels, 2) if overlap(labels[a], labels[b])] == []
    assert [(a, b) for a, line in lines for b in labels if overlap(line, labels[b])] == []
    assert [(a, b) for (a, one), (b, other) in combinations(lines, 2) if overlap(one, other)] == []
    for flow, own in diagram.lines.items():
        for line, end in ((own[0], "sourceRef"), (own[-1], "targetRef")):
            x, y, right, bottom = shapes[diagram.elements[flow].get(end)]
            assert overlap(line, (x - 1, y - 1, right + 1, bottom + 1)), flow


@pytest.mark.slow
@pytest.mark.parametrize("name", ["trip", "deploy", "tenant"])
def test_bpmn_js_sets_every_name_whole_and_apart_from_the_others(name, tmp_path):
    xml = document(saga_named(name))
    drawn, diagram = draw(xml, tmp_path), Diagram(xml)
    assert drawn["warnings"] == []
    words = {t["id"].removesuffix("_label"): " ".join(t["lines"]).split() for t in drawn["texts"]}
    names = {key: diagram.elements[key].get("name") for key in (*diagram.shapes, *diagram.lines)}
    assert words == {key: name.split() for key, name in names.items() if name}
    boxes = [(x, y, x + w, y + h) for x, y, w, h in (text["box"] for text in drawn["texts"])]
    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
