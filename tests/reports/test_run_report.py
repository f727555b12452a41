import pytest


@pytest.mark.parametrize("verb", ["abandon", "compensate", "resume", "approve"])
def test_the_placeholder_for_a_reason_is_refused(cli, verb):
    assert "in place of WHY" in cli(verb, "last", "--note", "WHY", code=2).stderr


def test_a_dry_run_masks_an_echoed_secret_in_a_url(cli):
    saga = """
        secrets: [TOKEN]
        steps:
          - id: make
            env: {TOKEN: "${{ secrets.TOKEN }}"}
            shell: echo "id-$TOKEN"
            compensate:
              http:
                method: DELETE
                url: http://127.0.0.1:9/things/${{ steps.make.stdout }}
                query: {owner: "${{ steps.make.stdout }}"}
    """
    env = {"TOKEN": "hunter2-token"}
    cli.run(saga, env=env, code=0)
    for form in ([], ["--json"]):
        shown = cli("compensate", "last", "--dry-run", *form, env=env, code=0).stdout
        assert "/things/id-***?owner=id-***" in shown
        assert "%EE" not in shown


def test_a_poll_that_is_not_met_yet_is_neither_ok_nor_failed(cli):
    saga = """
        steps:
          - id: ready
            shell: echo >> seen; grep -c '' seen
            poll: {until: result.stdout == '2', every: 1ms, timeout: 1m}
            compensate: none
    """
    cli.run(saga, code=0)
    logs = cli("logs", "last", "--json").json
    assert [(log["error"], log["unmet"]) for log in logs] == [(None, "not yet"), (None, None)]
    assert "not yet" in cli("history", "last").stdout.partition("\ntimeline\n")[2]
