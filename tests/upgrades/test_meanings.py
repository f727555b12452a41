"""An undo never goes elsewhere than its step went because an expression has a new meaning."""

import json

import pytest
from msgspec.structs import replace

from sagactl.core.calls import Call, Role
from sagactl.core.plan import ExpressionError
from sagactl.core.values.model import from_json
from sagactl.journal.records import RunRecord
from sagactl.secrets.masking.vault import Vault
from sagactl.upgrades.calls import guarded
from sagactl.upgrades.definitions import read_definition
from tests.upgrades.record import check_out

FIRST_RELEASE = "0407592"
OLD_RUN = RunRecord(1, "a", "s", 1, "{}", "", 0, 0)
NAMES = {
    "inputs": from_json('{"name": "a b", "version": 1.10, "n": 4}'),
    "secrets": {"K": "s3 cr3t"},
}
SAGA = """
    inputs: {api: {type: string}}
    steps:
      - id: same
        http: {method: PUT, url: "${{ inputs.api }}/n${{ 1 + 2 }}"}
        compensate: {http: {method: DELETE, url: "${{ inputs.api }}/n${{ 1 + 2 }}"}}
      - id: changed
        http: {method: PUT, url: "${{ inputs.api }}/v${{ 4 / 2 }}"}
        compensate: {http: {method: DELETE, url: "${{ inputs.api }}/v${{ 4 / 2 }}"}}
      - {id: gate, approval: {prompt: Well}}
"""


def rendered(path, role=Role.COMPENSATION, in_doubt=False, record=OLD_RUN):
    step = {"id": "a", "http": {"method": "DELETE", "url": f"http://127.0.0.1/{path}"}}
    stored = {"file": "f", "documents": {"f": {"name": "s", "steps": [step]}}}
    definition = read_definition(json.dumps(stored | {"digests": {}, "secrets": []}))
    action = definition.plan.root.children[0].action
    call = Call(None, "a", role, action, NAMES, "", "", 1, 1, 1.0, in_doubt)
    url = guarded(call, record, Vault(NAMES["secrets"])).action.render(NAMES).url
    return url.removeprefix("http://127.0.0.1/")


@pytest.mark.parametrize(
    ("path", "then", "now"),
    [
        ("${{ inputs.n / 2 }}", "2.0", "2"),
        ("${{ inputs.version }}", "1.1", "1.10"),
        ("${{ inputs.name | urlencode }}", "a%2520b", "a%20b"),
        ("${{ 'x' ~ true }}", "xTrue", "xtrue"),
        ("${{ 'a/b' | path }}/${{ 4 / 2 }}", "a/b/2.0", "a/b/2"),
    ],
)
def test_what_follows_a_step_up_is_held_back_if_it_reads_otherwise(path, then, now):
    for role, in_doubt in ((Role.COMPENSATION, False), (Role.PROBE, False), (Role.FORWARD, True)):
        with pytest.raises(ExpressionError, match=f"url was '.*/{then}' and is now '.*/{now}'"):
            rendered(path, role, in_doubt)
    assert rendered(path, Role.FORWARD) == now
    assert rendered(path, record=replace(OLD_RUN, started_by="ada")) == now


def test_what_reads_the_same_or_is_new_goes_out():
    path = "${{ inputs.name }}/${{ '%.1f' % (inputs.n / 2) }}/${{ 'a/b' | path }}"
    assert rendered(path) == "a%20b/2.0/a/b"


def test_the_old_reading_of_a_secret_is_not_shown():
    with pytest.raises(ExpressionError, match="its url differs"):
        rendered("${{ secrets.K | urlencode }}")


@pytest.mark.slow
def test_a_run_in_a_journal_is_stuck_until_it_is_amended(cli, server, tmp_path):
    check_out(FIRST_RELEASE, "sagactl", tmp_path)
    cli.run(SAGA, "-i", f"api={server.url}", env={"PYTHONPATH": str(tmp_path)}, code=5)
    said = cli("reject", "last", code=4).output
    assert f"url was '{server.url}/v2.0' and is now '{server.url}/v2'" in said
    assert "--amend FILE" in said
    cli("resume", "last", code=4)
    assert server.calls == ["PUT /n3", "PUT /v2.0"]

    cli("resume", "last", "--amend", cli.write(SAGA.replace("${{ 4 / 2 }}", "2.0")), code=3)
    assert server.calls[2:] == ["DELETE /v2.0", "DELETE /n3"]


@pytest.mark.slow
def test_a_request_in_doubt_is_not_repeated_at_another_target(cli, server, tmp_path):
    check_out(FIRST_RELEASE, "sagactl", tmp_path)
    saga, old = cli.write(SAGA), {"PYTHONPATH": str(tmp_path)}
    server.on("PUT /v2.0", lambda _: runner.kill())
    runner = cli.start("run", saga, "-i", f"api={server.url}", env=old)
    cli.finish(runner)
    result = cli("resume", "last", "--json", code=4)
    assert result.json["effects"]["in_doubt"] == ["changed"]
    assert (
        cli("compensate", "last", "--step", "changed", "--json", code=4).json["status"] == "stuck"
    )
    assert server.calls == ["PUT /n3", "PUT /v2.0"]
