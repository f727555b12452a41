"""What `validate` and `plan` make of files and pages."""

import pytest

from sagactl.core.plan import ExpressionError
from sagactl.errors import SagactlError
from sagactl.spec.loader import load_saga


def load(tmp_path, http, beside="", more=""):
    step = f"{{id: a, http: {{url: 'http://127.0.0.1/', {http}}}, {beside}}}"
    (tmp_path / "s.yaml").write_text(f"inputs: {{x: {{}}}}\nsteps: [{step}]\n{more}")
    return load_saga(str(tmp_path / "s.yaml"))[0].plan.root.children[0].action


@pytest.mark.parametrize(
    ("written", "error"),
    [
        (["body_file: f, json: {}"], "body_file"),
        (["multipart: {}"], "is empty"),
        (["multipart: {a: {type: a/b}}"], "either 'file' or 'text'"),
        (["multipart: {a: [{fil: f}]}"], "did you mean 'file'"),
        (["multipart: [a]"], "must be a mapping"),
        (["overwrite: true"], "needs 'save_to'"),
        (["save_to: f, overwrite: no"], "true or false"),
        (["save_to: f, method: HEAD"], "no body"),
        (["save_to: f, paginate: {}"], "not both"),
        (["save_to: f", "poll: {until: result.size > 0}"], "poll in a step of its own"),
        (["", "probe: {http: {url: 'http://127.0.0.1/', save_to: f}}"], "a probe"),
        (["", "", "secrets: {T: {http: {url: 'http://127.0.0.1/', save_to: f}}}"], "a secret"),
        (["paginate: {}, method: DELETE"], "for a GET"),
        (["paginate: {}, json: {}"], "for a GET"),
        (["paginate: true"], "paginate: {}"),
        (["paginate: {param: after}"], "needs 'next'"),
        (["paginate: {max_pages: 0}"], "max_pages"),
        (["paginate: {next: json.next}"], "'json' is undefined"),
        (["paginate: {items: result.jsn}"], "did you mean 'json'"),
        (["paginate: {next: 'a +'}"], "a +"),
        (["", "", "outputs: {o: '${{ steps.a.items }}'}"], "has no 'items'"),
        (["", "", "outputs: {o: '${{ steps.a.sha256 }}'}"], "has no 'sha256'"),
    ],
)
def test_mistakes_are_refused(tmp_path, written, error):
    http, *rest = written
    with pytest.raises(SagactlError) as raised:
        load(tmp_path, http or "method: GET", *rest)
    assert error in str(raised.value)


def test_files_and_pages_get_more_time_unless_the_file_says_otherwise(tmp_path):
    keys = ["body: x", "body_file: f", "multipart: {a: {file: f}}", "save_to: f", "paginate: {}"]
    assert [load(tmp_path, key).timeout_s for key in keys] == [30, 3600, 3600, 3600, 300]
    assert load(tmp_path, "save_to: f", more="defaults: {timeout: 9s}").timeout_s == 9


def test_a_value_cannot_reach_another_file(tmp_path):
    with pytest.raises(ExpressionError, match="another folder"):
        load(tmp_path, "save_to: 'out/${{ inputs.x }}'").render({"inputs": {"x": "../f"}})
    form = load(tmp_path, "multipart: {a: '${{ inputs.x }}'}")
    [part] = form.render({"inputs": {"x": {"file": "f"}}}).payload["multipart"]
    assert part.keys() == {"name", "text"}


def test_plan_shows_them_and_touches_no_file(cli):
    saga = """
        steps:
          - {id: list, http: {url: "http://127.0.0.1:1/", paginate: {items: result.json.tags}}}
          - {id: get, http: {url: "http://127.0.0.1:1/", save_to: "${{ steps.list.items[0] }}"}}
          - {id: put, http: {url: "http://127.0.0.1:1/", body_file: missing}}
          - {id: post, http: {url: "http://127.0.0.1:1/", multipart: {a: {file: gone}}}}
    """
    shown = cli("plan", cli.write(saga), code=0).stdout
    for text in ("result.json.tags", "‹steps.list.items[0]›", f"{cli.folder}/missing", "gone"):
        assert text in shown
