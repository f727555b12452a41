"""`sagactl compile --to bpmn`, and what it refuses."""

import re

import pytest

from sagactl.compile.bpmn.process import document
from sagactl.errors import UsageError
from sagactl.spec.loader import load_saga
from sagactl.spec.problems import InvalidFileError
from tests.compile.bpmn.sagas import SAMPLES, definition_of
from tests.core import documents as d
from tests.support.cli import ROOT

STEP = "{id: a, exec: [x], compensate: none}"
REFUSED = {
    "deadline": f"steps: [{STEP}]\ndeadline: 1h",
    "key": f"steps: [{STEP}]\nkey: one",
    "escalate": f"steps: [{STEP}]\nescalate: [{{id: b, exec: [x]}}]",
    "undo one part": f"steps: [{STEP}]\non_failure: undo",
    "probe": "steps:\n- {id: a, exec: [x], probe: {exec: [y], refused: [1]}}",
    "`inputs` of an approval": "steps:\n- {id: a, approval: {inputs: {x: {default: 1}}}}",
    "cut this wait short": f"steps:\n- {{id: b, parallel: [{STEP}, {{id: c, sleep: 1}}]}}",
    "`outputs` reads a secret": f"steps: [{STEP}]\noutputs: {{x: '${{{{ secrets.X }}}}'}}",
    "`foreach` reads a secret": "steps:\n- {id: a, exec: [x], foreach: secrets.X.split()}",
}


def refusals(file):
    definition = load_saga(str(file))[0]
    with pytest.raises(InvalidFileError) as raised:
        document(definition)
    return raised.value.problems


@pytest.mark.parametrize("words", REFUSED)
def test_what_a_process_cannot_express_is_refused_by_line(words, tmp_path):
    (tmp_path / "saga.yaml").write_text(REFUSED[words])
    [problem] = refusals(tmp_path / "saga.yaml")
    assert problem.line == 2 and words in problem.message and "Camunda" in problem.message


def test_a_child_saga_is_refused_in_its_own_file(tmp_path):
    (tmp_path / "child.yaml").write_text(
        "steps: [{id: b, sleep: 1}]\nfinally: [{id: a, exec: [x]}]"
    )
    parent = f"steps: [{{id: b, parallel: [{STEP}, {{id: c, saga: child.yaml}}]}}]"
    (tmp_path / "saga.yaml").write_text(parent)
    places = [(p.file.rpartition("/")[2], p.line) for p in refusals(tmp_path / "saga.yaml")]
    assert places == [("child.yaml", 1), ("child.yaml", 2)]


def test_a_saga_too_large_to_deploy_is_refused():
    with pytest.raises(UsageError, match="over 1,000 steps and undos"):
        document(definition_of(d.saga(*(d.step(f"s{n}") for n in range(501)))))


@pytest.mark.slow
def test_a_process_is_refused_above_2_mb():
    def process(count):
        return document(definition_of(d.saga(*(d.step(f"s{n}") for n in range(count)))))

    assert 1.5e6 < len(process(220).encode()) <= 2e6
    with pytest.raises(UsageError, match=r"takes 2,\d+,\d+ bytes; Camunda deploys up to 2 MB"):
        process(280)


def test_the_other_samples_are_refused():
    assert document(load_saga(str(ROOT / "sagas/artifact.yaml"))[0])
    compiled = [*SAMPLES, "artifact"]
    others = [file for file in ROOT.glob("sagas/*.yaml") if file.stem not in compiled]
    assert others and all(map(refusals, others))


@pytest.mark.slow
def test_no_secret_and_no_request_is_printed(cli):
    saga = """
        inputs: {password: {type: string, env: PASSWORD, default: in-the-file}}
        defaults: {headers: {Authorization: "Bearer ${{ secrets.TOKEN }}", Other: in-the-file}}
        steps:
          - {id: a, when: secrets.TOKEN != '', http: {url: "http://127.0.0.1/in-the-file"}}
    """
    environment = {"TOKEN": "hunter2", "PASSWORD": "hunter2"}
    xml = cli("compile", cli.write(saga), "--to", "bpmn", env=environment, code=0).stdout
    assert re.findall(r'taskDefinition type="(.*?)"', xml) == [
        "saga::inputs",
        "saga:a:when",
        "saga:a",
    ]
    assert "hunter2" not in xml and "in-the-file" not in xml
