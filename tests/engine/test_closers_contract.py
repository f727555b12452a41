"""What every engine must do with `file`, `on_change`, a group's `finally` and `expect`."""

import pytest

from tests.engine.test_snapshot_contract import Place

pytestmark = pytest.mark.slow

SAGA = """
inputs: {api: {type: string}, fail: {type: boolean, default: false}}
steps:
  - id: site
    foreach: [a]
    concurrency: 50%
    steps:
      - id: conf
        file: {path: conf, content: "new\\n"}
        on_change: {shell: cat conf >> log}
      - {id: check, assert: not inputs.fail}
    finally: [{id: tidy, shell: echo tidy >> log}]
expect: steps.site[0].conf.changed
"""


@pytest.mark.parametrize("kind", ["postgres", "temporal"])
def test_a_file_is_reloaded_each_way_and_its_group_is_tidied(request, kind, tmp_path, server):
    place = Place(request, kind, tmp_path, server)
    cli = place.cli
    cli.write("old\n", "conf")
    report = place.run("-i", "fail=true", code=3, saga=SAGA)
    assert report["effects"]["verified"] == ["site[0].conf"]
    assert (cli.lines("conf"), cli.lines("log")) == (["old"], ["new", "old", "tidy"])
    changed = place.run(code=0, saga=SAGA)["id"]
    assert place.run(code=7, saga=SAGA)["status"] == "completed"
    assert (cli.lines("conf"), cli.lines("log")[3:]) == (["new"], ["new", "tidy", "tidy"])
    cli("compensate", changed, code=0)
    assert (cli.lines("conf"), cli.lines("log")[6:]) == (["old"], ["old"])
