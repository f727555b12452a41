"""`plan --format mermaid`."""

import re

import pytest

from sagactl.compile.lowering import lower
from sagactl.compile.mermaid import flowchart
from sagactl.spec.compiler import compile_plan
from sagactl.spec.loader import load_saga
from tests.core import documents as d
from tests.simulation.generator import fleet_saga, nested_saga
from tests.support.cli import ROOT

SHAPE = re.compile(r'(?:subgraph )?(\w+) ?[\[({/]+"(.*)"[\])}/]+(?::::undo)?')
EDGE = re.compile(r"(\w+) (-->|-\.->|-\. [a-z ]+ \.->) (\w+)")


def read(lines):
    """The labels, and the edges between them. Every other line must be one that Mermaid knows."""
    lines = [line.strip() for line in lines]
    labels = dict(match.groups() for match in map(SHAPE.fullmatch, lines) if match)
    edges = [match.groups() for match in map(EDGE.fullmatch, lines) if match]
    others = [line for line in lines if not (SHAPE.fullmatch(line) or EDGE.fullmatch(line))]
    ends = ["end"] * sum(line.startswith("subgraph") for line in lines)
    assert others == ["flowchart TD", *ends, "classDef undo stroke-dasharray: 4 3"]
    return set(labels.values()), {f"{labels[a]} {arrow} {labels[b]}" for a, arrow, b in edges}


def test_a_failure_leads_to_the_steps_own_undo_and_past_a_pivot_to_a_pause():
    both = {"id": "both", "parallel": [d.step("b"), d.bare("c")]}
    saga = d.saga(d.step("a"), both, d.bare("end", pivot=True), d.bare("last"))
    labels, edges = read(flowchart(lower(compile_plan({d.FILE: saga}, d.FILE))))
    assert {"b", "c", "undo b"} <= labels and "undo c" not in labels
    assert {
        "start --> a",
        "a --> both (parallel)",
        "a -. fails .-> undo a",
        "both (parallel) -. fails .-> undo both (parallel)",
        "end (pivot) -. pauses .-> paused",
        "last --> completed",
        "undo both (parallel) -.-> undo a",
        "undo a -.-> compensated",
        "undo a -. gives up .-> stuck",
    } <= edges
    assert [edge for edge in edges if edge.startswith("last -.")] == ["last -. fails .-> paused"]


@pytest.mark.parametrize("file", sorted(ROOT.glob("sagas/*.yaml")), ids=lambda file: file.stem)
def test_every_step_of_each_sample_is_drawn(file):
    definition = load_saga(str(file))[0]
    labels, _ = read(flowchart(lower(definition.plan)))
    leaves = {step["id"] for step in definition.steps() if "steps" not in step}
    assert leaves <= {word for label in labels for word in re.findall(r"\w+", label)}


def test_random_sagas_are_drawn_whatever_they_use():
    for seed in range(20):
        for saga in (nested_saga(seed), fleet_saga(seed)):
            graph = lower(compile_plan(saga.documents, d.FILE))
            labels, _ = read(flowchart(graph))
            names = {node.name.replace("[]", "[*]").rstrip("+") for node in graph.walk()}
            assert names <= {label.partition(" (")[0] for label in labels}


def test_the_command_prints_the_graph_alone(cli):
    printed = cli("plan", ROOT / "sagas/fleet.yaml", "--format", "mermaid", code=0).stdout
    assert any("undone alone" in label for label in read(printed.splitlines())[0])


def test_a_step_that_is_left_out_says_so(cli):
    arguments = ROOT / "sagas/deploy.yaml", "--format", "mermaid", "--skip", "healthy"
    assert "healthy (skipped)" in read(cli("plan", *arguments, code=0).stdout.splitlines())[0]
