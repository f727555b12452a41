import pytest


def access(standins):
    return [line for line in standins.state("/apps", "/sso", "/people") if "/ada " in line]


@pytest.mark.slow
def test_app_that_is_down_pauses_the_run_and_is_retried_alone(cli, run, standins):
    standins("break", "code-down")

    assert run("offboarding", 4, grace="0s").json["status"] == "paused"
    assert standins.state("/sso/ada") == ['/sso/ada {"enabled": false}']
    assert [line.split("/")[2] for line in access(standins) if "/apps" in line] == ["code"]

    standins("mend")
    earlier = len(standins.calls(("PUT", "DELETE")))
    cli("resume", "last", code=5)
    assert standins.calls(("PUT", "DELETE"))[earlier:] == ["DELETE /apps/code/members/ada 200"]

    cli("approve", "last", code=0)
    assert access(standins) == ['/sso/ada {"enabled": false}']


@pytest.mark.slow
def test_leaver_who_stays_gets_their_roles_back_on_request(cli, run, standins):
    before = standins.state()
    run("offboarding", 5)
    cli("approve", "last", code=5)
    assert standins.state() != before

    cli("compensate", "last", code=0)
    assert standins.state() == before
