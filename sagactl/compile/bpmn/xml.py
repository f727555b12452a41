"""Writes a figure as BPMN 2.0 XML, with Camunda 8's extensions and the diagram."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sagactl import __version__
from sagactl.compile.bpmn.layout import Box, Figure, Flow, Shape

CAMUNDA_VERSION = "8.6.0"
_MARGIN = 160
# No process id has a dot, and so none is the id of an error.
_ERROR = "error."
_NAMESPACES = {
    "xmlns:bpmn": "http://www.omg.org/spec/BPMN/20100524/MODEL",
    "xmlns:bpmndi": "http://www.omg.org/spec/BPMN/20100524/DI",
    "xmlns:dc": "http://www.omg.org/spec/DD/20100524/DC",
    "xmlns:di": "http://www.omg.org/spec/DD/20100524/DI",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xmlns:zeebe": "http://camunda.org/schema/zeebe/1.0",
    "xmlns:modeler": "http://camunda.org/schema/modeler/1.0",
}
# XML has no way to write most of these, and a terminal would act on the rest.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def job(job_type: str, retries: int, headers: Mapping[str, str]) -> list[Element]:
    listed = Element("zeebe:taskHeaders")
    listed.extend(Element("zeebe:header", key=key, value=text) for key, text in headers.items())
    return [Element("zeebe:taskDefinition", type=job_type, retries=str(retries)), listed]


def user_task() -> list[Element]:
    return [Element("zeebe:userTask")]


def error(code: str) -> Element:
    return Element("bpmn:errorEventDefinition", errorRef=_ERROR + code)


def timer(is_date: bool, value: str) -> Element:
    definition = Element("bpmn:timerEventDefinition")
    _expression(definition, "bpmn:timeDate" if is_date else "bpmn:timeDuration", value)
    return definition


def loop(collection: str, variable: str, is_sequential: bool) -> Element:
    element = Element(
        "bpmn:multiInstanceLoopCharacteristics", isSequential=str(is_sequential).lower()
    )
    extensions = SubElement(element, "bpmn:extensionElements")
    given = {"inputCollection": f"={collection}", "inputElement": variable}
    SubElement(extensions, "zeebe:loopCharacteristics", given)
    return element


def _expression(parent: Element, tag: str, text: str) -> None:
    SubElement(parent, tag, {"xsi:type": "bpmn:tFormalExpression"}).text = text


def _as_text(text: str) -> str:
    """Puts a space before a leading `=`, which Camunda's tools would take for FEEL."""
    return f" {text}" if text.startswith("=") else text


def document(process_id: str, name: str, description: str, figure: Figure) -> str:
    root = Element("bpmn:definitions", _NAMESPACES, targetNamespace="http://bpmn.io/schema/bpmn")
    root.attrib |= {
        "id": f"{process_id}.file",
        "exporter": "sagactl",
        "exporterVersion": __version__,
    }
    root.set("modeler:executionPlatform", "Camunda Cloud")
    root.set("modeler:executionPlatformVersion", CAMUNDA_VERSION)
    process = SubElement(root, "bpmn:process", id=process_id, isExecutable="true")
    process.set("name", _as_text(name))
    if description:
        SubElement(process, "bpmn:documentation").text = _as_text(description)
    writer = _Writer(process_id)
    figure.move(_MARGIN, figure.above + _MARGIN // 2)
    writer.write(process, figure)
    used = {each.attrib["errorRef"] for each in root.iter("bpmn:errorEventDefinition")}
    for code in sorted(name.removeprefix(_ERROR) for name in used):
        SubElement(root, "bpmn:error", id=_ERROR + code, name=code, errorCode=code)
    SubElement(root, "bpmndi:BPMNDiagram", id=f"{process_id}.diagram").append(writer.plane)
    indent(root)
    text = _UNWRITABLE.sub("\ufffd", tostring(root, encoding="unicode"))
    # In ASCII, so that it is the UTF-8 that it claims to be under any locale.
    text = text.encode("ascii", "xmlcharrefreplace").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


class _Writer:
    def __init__(self, process_id: str) -> None:
        self.plane = Element("bpmndi:BPMNPlane", id=f"{process_id}.plane", bpmnElement=process_id)
        self._ids: dict[Shape | Flow, str] = {}
        self._process_id = process_id
        self._uses = Counter[str]()

    def _name(self, part: Shape | Flow, stem: str) -> None:
        """Gives a part a unique id. A stem has no hyphen, so a numbered id is never a stem."""
        self._uses[stem] += 1
        self._ids[part] = stem if self._uses[stem] == 1 else f"{stem}-{self._uses[stem]}"
        if self._ids[part] == self._process_id:
            self._name(part, stem)

    def write(self, scope: Element, figure: Figure) -> None:
        incoming: dict[Shape, list[Flow]] = defaultdict(list)
        outgoing: dict[Shape, list[Flow]] = defaultdict(list)
        for shape in figure.shapes:
            self._name(shape, shape.stem)
        for flow in figure.flows:
            self._name(flow, "flow")
            incoming[flow.target].append(flow)
            outgoing[flow.source].append(flow)
        for shape in figure.shapes:
            self._shape(scope, shape, incoming[shape], outgoing[shape])
        for flow in figure.flows:
            self._flow(scope, flow)

    def _shape(self, scope: Element, shape: Shape, into: list[Flow], out: list[Flow]) -> None:
        ids = self._ids
        element = SubElement(scope, f"bpmn:{shape.tag}", id=ids[shape])
        if shape.name:
            element.set("name", shape.name)
        if shape.attached_to:
            element.set("attachedToRef", ids[shape.attached_to])
        if shape.branch:
            element.set("default", next(ids[flow] for flow in out if not flow.branch))
        if shape.documentation:
            SubElement(element, "bpmn:documentation").text = _as_text(shape.documentation)
        if extensions := [*shape.extensions, *_mappings(shape)]:
            SubElement(element, "bpmn:extensionElements").extend(extensions)
        for tag, flows in (("bpmn:incoming", into), ("bpmn:outgoing", out)):
            for flow in flows:
                SubElement(element, tag).text = ids[flow]
        if shape.detail is not None:
            element.append(shape.detail)

        drawn = self._drawn("bpmndi:BPMNShape", shape)
        _bounds(drawn, shape.box)
        if shape.label:
            _bounds(SubElement(drawn, "bpmndi:BPMNLabel"), shape.label)
        if shape.tag == "exclusiveGateway":
            drawn.set("isMarkerVisible", "true")
        if shape.inside:
            drawn.set("isExpanded", "true")
            self.write(element, shape.inside)

    def _flow(self, scope: Element, flow: Flow) -> None:
        ids = self._ids
        ends = {"id": ids[flow], "sourceRef": ids[flow.source], "targetRef": ids[flow.target]}
        element = SubElement(scope, "bpmn:sequenceFlow", ends)
        drawn = self._drawn("bpmndi:BPMNEdge", flow)
        for x, y in flow.points:
            SubElement(drawn, "di:waypoint", x=str(x), y=str(y))
        if flow.branch and flow.label:
            element.set("name", flow.branch.answer)
            _expression(element, "bpmn:conditionExpression", f"={flow.branch.condition}")
            _bounds(SubElement(drawn, "bpmndi:BPMNLabel"), flow.label)

    def _drawn(self, tag: str, part: Shape | Flow) -> Element:
        return SubElement(self.plane, tag, id=f"{self._ids[part]}.di", bpmnElement=self._ids[part])


def _mappings(shape: Shape) -> list[Element]:
    element = Element("zeebe:ioMapping")
    for tag, mappings in (("zeebe:input", shape.inputs), ("zeebe:output", shape.outputs)):
        for variable, expression in mappings.items():
            SubElement(element, tag, source=f"={expression}", target=variable)
    return [element] if len(element) else []


def _bounds(parent: Element, box: Box) -> None:
    SubElement(parent, "dc:Bounds", {key: str(value) for key, value in box._asdict().items()})
