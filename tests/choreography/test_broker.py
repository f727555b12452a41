"""Brokers with limits, permissions and streams of their own."""

import json
from contextlib import ExitStack
from urllib.parse import quote

import pytest

from sagactl.actions.nats.url import servers_in
from sagactl.secrets.environment.reading import environment_for_commands
from tests.choreography.stream import NAME, Stream
from tests.support.cli import wait_until
from tests.support.daemons import free_port, serving
from tests.support.services import find_program

PUBLISH = "steps: [{id: a, publish: {event: Done}}]"
PADDED = """
    inputs: {n: {type: integer}}
    steps: [{id: a, publish: {event: Big, data: {text: "${{ 'x' * inputs.n }}"}}}]
"""
SUBJECTS = [f"{NAME}.events.>", f"{NAME}.dead.>"]


@pytest.fixture
def guarded(cli):
    """Starts a broker on which the command is the user ada. Gives its administrator's view."""

    def start(password="sesame", written=None, settings=None, **permissions):
        port = free_port()
        ada = {"user": "ada", "password": password, "permissions": permissions}
        config = {
            "listen": f"127.0.0.1:{port}",
            "jetstream": {"store_dir": str(cli.folder / "guarded")},
            "authorization": {"users": [{"user": "root", "password": "root"}, ada]},
        }
        file = cli.write(json.dumps(config | (settings or {}), indent=1), "nats.conf")
        stack.enter_context(serving([find_program("nats-server", "/usr/sbin"), "-c", file], port))
        cli.env["SAGACTL_BROKER"] = f"nats://ada:{written or password}@127.0.0.1:{port}"
        stream = Stream(f"nats://root:root@127.0.0.1:{port}")
        stream.send_raw()
        return stream

    with ExitStack() as stack:
        yield start


@pytest.mark.slow
def test_an_event_fits_to_the_last_byte_with_its_headers_and_one_more_fails(cli, guarded):
    stream = guarded(settings={"max_payload": 2048})
    said = cli.run(PADDED, "-i", "n=3000", code=3).json["error"]
    size = int(said.partition("it is ")[2].split()[0].replace(",", ""))
    most = 3000 - (size - 2048)
    cli.run(PADDED, "-i", f"n={most}", code=0)
    run = cli.run(PADDED, "-i", f"n={most + 1}", code=3).json
    assert "2,049 bytes with its headers, and max_payload is 2,048" in run["error"]
    assert (run["steps"][0]["attempts"], len(stream.events())) == (1, 1)


@pytest.mark.slow
def test_a_dead_letter_is_cut_to_fit_the_broker(cli, guarded, hotel):
    stream = guarded(settings={"max_payload": 2048})
    stream.send_raw(("Flown", b"\xff" * 2000))
    cli.start("listen", hotel)
    assert "not JSON" in wait_until(stream.dead_letters)[0]["reason"]


def test_a_denied_subject_fails_its_step_at_once(cli, guarded):
    stream = guarded(publish={"deny": [f"{NAME}.events.Done"]})
    run = cli.run(PUBLISH, code=3).json
    assert "may not publish to sagactl.events.Done" in run["error"]
    assert (run["steps"][0]["attempts"], stream.events()) == (1, [])


@pytest.mark.slow
def test_of_events_sent_together_only_the_denied_ones_fail(cli, guarded):
    stream = guarded(publish={"deny": [f"{NAME}.events.No"]})
    saga = """
        inputs: {n: {type: integer}}
        steps:
          - {id: a, when: inputs.n % 2 == 0, publish: {event: Fine}}
          - {id: b, when: inputs.n % 2 == 1, publish: {event: 'No'}}
    """
    rows = cli.write("n\n" + "".join(f"{n}\n" for n in range(10)), "rows.csv")
    cli("run", cli.write(saga), "--batch", rows, "--concurrency", 10, code=3)
    assert [event["type"] for event in stream.events()] == ["Fine"] * 5


@pytest.mark.slow
def test_a_user_who_may_only_publish_can(cli, guarded):
    stream = guarded(publish=[f"{NAME}.events.>"], subscribe=["_INBOX.>"])
    cli.run(PUBLISH, code=0)
    assert len(stream.events()) == 1


@pytest.mark.slow
def test_a_user_who_can_get_no_confirmation_sends_nothing(cli, guarded):
    stream = guarded(publish=[f"{NAME}.events.>"], subscribe={"deny": [">"]})
    assert "may not subscribe to _INBOX.>" in cli.run(PUBLISH, code=3).json["error"]
    assert stream.events() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "denied",
    ["$JS.API.STREAM.", "$JS.API.CONSUMER.", "$JS.API.CONSUMER.MSG.", "$JS.ACK.", "sagactl.dead."],
)
def test_a_listener_names_the_permission_that_it_lacks(cli, guarded, hotel, denied):
    guarded(publish={"deny": [f"{denied}>"]}).send_raw(("Flown", b"{oops"))
    assert f"may not publish to {denied}" in cli("listen", hotel, code=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("write", [str, lambda text: quote(text, safe="")], ids=["raw", "encoded"])
def test_a_password_may_hold_any_character_and_reaches_no_command(cli, guarded, write):
    password = "a/se?sa#me@b:c"
    stream = guarded(password, write(password))
    saga = "steps: [{id: a, publish: {event: Done}}, {id: b, shell: echo $SAGACTL_BROKER > seen}]"
    cli.run(saga, code=0)
    assert len(stream.events()) == 1
    assert cli.lines("seen") == [f"nats://{cli.env['SAGACTL_BROKER'].rpartition('@')[2]}"]


@pytest.mark.slow
def test_of_several_servers_the_one_that_is_up_is_used_with_its_own_log_in(cli, guarded):
    guarded()
    urls = f"bob:other@127.0.0.1:{free_port()},{cli.env['SAGACTL_BROKER']}"
    assert cli.run(PUBLISH, "--broker", urls, code=0).json["steps"][0]["attempts"] == 1


@pytest.mark.parametrize(
    ("url", "shown", "log_ins"),
    [
        ("one", "nats://one", [[]]),
        ("tls://u:a/b@one:1/", "tls://one:1", [["u", "a/b"]]),
        ("u:a,b@c//d@[::1]:1", "nats://[::1]:1", [["u", "a,b@c//d"]]),
        ("one:1, to%2Fken@two", "nats://one:1,nats://two", [[], ["to/ken"]]),
        ("nats://u:/@one,nats://v:q@two", "nats://one,nats://two", [["u", "/"], ["v", "q"]]),
        ("http://u:secret@one", None, None),
        ("u:secret@one:99999", None, None),
        ("nats://u:secret", None, None),
    ],
)
def test_commands_get_the_servers_and_no_credentials(monkeypatch, url, shown, log_ins):
    monkeypatch.setenv("SAGACTL_BROKER", url)
    assert environment_for_commands().get("SAGACTL_BROKER") == shown
    if shown:
        assert [list(server.log_in.values()) for server in servers_in(url)] == log_ins


@pytest.mark.slow
@pytest.mark.parametrize("retention", ["interest", "workqueue"])
def test_a_stream_that_does_not_keep_events_for_all_is_refused(cli, stream, hotel, retention):
    stream.do(lambda js: js.add_stream(name=NAME, subjects=SUBJECTS, retention=retention))
    refusal = f"the stream sagactl has {retention} retention"
    assert refusal in cli("listen", hotel, code=2).stderr
    assert refusal in cli.run(PUBLISH, code=3).json["error"]
    assert (stream.consumers(), stream.events()) == ([], [])
