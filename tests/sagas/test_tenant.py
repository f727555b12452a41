import re

import pytest


def test_enterprise_tenant_gets_every_resource_and_its_password_is_never_shown(cli, run, standins):
    result = run("tenant", 0, tenant="initech", plan="enterprise")
    urls = ["https://initech.eu.example.com", "https://initech.us.example.com"]
    assert result.json["outputs"]["urls"] == urls
    once = ["/billing/customers", "/databases", "/buckets", "/sso-connections", "/billing/charges"]
    expected = dict.fromkeys([*once, "/apps/mail"], 1) | {"/dns-records": 2, "/certificates": 2}
    state = standins.state()
    assert {kind: sum(line.startswith(kind) for line in state) for kind in expected} == expected

    logs = cli("logs", "last", "password", code=0).output
    assert not re.search(r"[\w-]{43}", logs + result.output)


def test_team_tenant_has_no_sso_and_failed_welcome_only_pauses_it(run, standins):
    standins("break", "mail-down")
    result = run("tenant", 4)
    assert (result.json["status"], result.statuses["sso"]) == ("paused", "skipped")
    assert standins.calls("DELETE") == []


@pytest.mark.slow
def test_customer_whose_reply_was_lost_is_never_reported_as_compensated(cli, run, standins):
    before = standins.state()
    standins("break", "billing-crash")

    assert run("tenant", 4).json["status"] == "stuck"
    assert len(standins.state("/billing/customers")) == 1

    standins("mend")
    standins("start")
    assert cli("resume", "last", "--json", code=3).json["status"] == "compensated"
    assert standins.state() == before
