"""sagas/onboarding.yaml against Alertmanager, PowerDNS and etcd, whose own state is the check."""

import time

import pytest

from tests.services import faults
from tests.services.advice import follow_advice
from tests.support.standins import SAGAS

pytestmark = pytest.mark.slow
SAGA = SAGAS / "onboarding.yaml"
REQUESTS = ["silence", "zone", "record", "register"]
NOTHING = {"silences": 0, "addresses": None, "entry": None}
EVERYTHING = {"silences": 1, "addresses": {"www": "192.0.2.7"}, "entry": "active"}


@pytest.fixture
def domain(name):
    return f"{name}.example"


@pytest.fixture
def state(gateway, domain, alertmanager, pdns, etcd):
    def state():
        gateway.wait_out()
        return {
            "silences": alertmanager.silences(domain).count("active"),
            "addresses": pdns.addresses(domain),
            "entry": etcd.get(f"/customers/{domain}"),
        }

    return state


@pytest.fixture
def start(cli, gateway, domain):
    def start(saga=SAGA, **changes):
        inputs = {"domain": domain, "address": "192.0.2.7", "quiet_until": "2099-01-01T00:00:00Z"}
        options = [f"--input={name}={value}" for name, value in (inputs | changes).items()]
        return cli.start("run", saga, "--json", *options)

    return start


def test_it_completes_and_is_undone_after_its_token_has_expired(cli, start, state, etcd):
    cli.finish(start(), code=0)
    assert state() == EVERYTHING
    time.sleep(etcd.TOKEN_TTL_S + 1)
    cli("compensate", "last", code=0)
    assert state() == NOTHING


@pytest.mark.parametrize("step", REQUESTS)
def test_a_failure_at_any_step_leaves_nothing(cli, start, state, step):
    inputs = {"silence": {"quiet_until": "2001-01-01T00:00:00Z"}, "record": {"address": "nowhere"}}
    if step in ("zone", "register"):
        cli.env["PDNS_API_KEY" if step == "zone" else "ETCD_PASSWORD"] = "not-the-right-one"
    result = cli.finish(start(**inputs.get(step, {})), code=3)
    assert result.statuses[step] == "failed"
    assert state() == NOTHING


@pytest.mark.parametrize("entry", ["suspended", ""])
def test_a_record_and_an_entry_that_were_there_are_updated_and_put_back(
    cli, start, state, domain, pdns, etcd, entry
):
    pdns.add_zone(domain, www="192.0.2.1", mail="192.0.2.2")
    etcd.put(f"/customers/{domain}", entry)
    before, records = state(), pdns.records(domain)
    cli.finish(start(), code=0)
    assert state() == EVERYTHING | {"addresses": {"www": "192.0.2.7", "mail": "192.0.2.2"}}
    cli("compensate", "last", code=0)
    assert (state(), pdns.records(domain)) == (before, records)


def test_an_entry_that_was_changed_since_is_not_overwritten(cli, start, state, domain, etcd):
    cli.finish(start(), code=0)
    etcd.put(f"/customers/{domain}", "suspended")
    follow_advice(cli, cli("compensate", "last", "--json"), "--keep register")
    assert state() == NOTHING | {"entry": "suspended"}


@pytest.mark.parametrize("then", ["resume", "compensate"])
@pytest.mark.parametrize("step", REQUESTS)
def test_a_run_killed_at_any_step_is_finished_or_undone(cli, gateway, start, state, step, then):
    gateway.disturb(step, held := faults.HeldReply())
    faults.kill_when_held(start(), held)
    cli(then, "last", code=0)
    assert state() == (NOTHING if then == "compensate" else EVERYTHING)


@pytest.mark.parametrize("fault", [faults.lost_request, faults.lost_reply, faults.acts_but_504])
@pytest.mark.parametrize("step", REQUESTS)
def test_a_lost_call_doubles_nothing_and_leaves_nothing(
    cli, gateway, start, state, alertmanager, domain, step, fault
):
    gateway.disturb(step, fault)
    cli.finish(start(), code=0)
    assert state() == EVERYTHING
    gateway.disturb(step, fault, direction="compensation")
    cli("compensate", "last", code=0)
    assert state() == NOTHING
    assert alertmanager.silences(domain) == ["expired"]


@pytest.mark.parametrize("fault", [faults.late_request, faults.late_reply])
@pytest.mark.parametrize("step", REQUESTS)
def test_a_late_call_leaves_all_or_nothing(cli, gateway, start, state, step, fault):
    gateway.disturb(step, fault)
    result = cli.finish(start(faults.impatient(cli, SAGA, step)))
    assert (result.returncode, state()) in [(0, EVERYTHING), (3, NOTHING)], result.output


def test_a_call_that_lands_after_a_504_is_not_doubled(cli, gateway, start, state):
    gateway.disturb("silence", faults.late_after_504)
    result = cli.finish(start())
    assert (result.returncode, state()) in [(0, EVERYTHING), (3, NOTHING)], result.output
