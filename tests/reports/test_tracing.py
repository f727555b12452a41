"""Spans, as an OTLP receiver on loopback gets them."""

import random
import socket
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

from sagactl.core.identity import Parent
from sagactl.engine.traces import inherited_trace
from sagactl.reports.lines import unstyled
from tests.support.processes import HELD, held_pid, kill, let_go

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
ERROR = 2


def spans_in(requests):
    resources = [resource for request in requests for resource in request.resource_spans]
    return [span for r in resources for scope in r.scope_spans for span in scope.spans]


def received(server):
    bodies = [seen.body for seen in server.requests if seen.path == "/v1/traces"]
    return spans_in(map(otlp.ExportTraceServiceRequest.FromString, bodies))


def traceparent(span):
    return f"00-{span.trace_id.hex()}-{span.span_id.hex()}-01"


@pytest.fixture
def env(server):
    server.on("POST /v1/traces", 200)
    return {ENDPOINT: server.url}


def test_a_killed_and_resumed_run_is_one_trace_of_the_spans_that_participants_saw(cli, server, env):
    server.on("POST /flights", 503, 200)
    server.on("POST /cars", (409, "no car for s3cr3t-token"))
    saga = f"""
        secrets: [TOKEN]
        steps:
          - id: flight
            http: {{url: "{server.url}/flights", method: POST}}
            retry: {{backoff: 1ms}}
            compensate: {{http: {{url: "{server.url}/flights", method: DELETE}}}}
          - id: hotel
            shell: echo $TRACEPARENT > seen; {HELD}
          - {{id: car, http: {{url: "{server.url}/cars", method: POST}}}}
    """
    env |= {"TOKEN": "s3cr3t-token"}
    process = cli.start(
        "run", cli.write(saga), env=env | {"TRACEPARENT": f"00-{'a' * 32}-{'b' * 16}-01"}
    )
    held_pid(cli)
    kill(process)
    let_go(cli)
    cli("resume", "last", env=env, code=3)

    root, *spans = received(server)
    assert (root.trace_id.hex(), root.parent_span_id.hex()) == ("a" * 32, "b" * 16)
    assert {(s.trace_id, s.parent_span_id) for s in spans} == {(root.trace_id, root.span_id)}
    calls = [span for span in spans if span.kind == span.SPAN_KIND_CLIENT]
    seen = [r.headers["traceparent"] for r in server.requests if r.path != "/v1/traces"]
    assert list(map(traceparent, calls)) == [*seen[:2], *cli.lines("seen"), *seen[2:]]
    assert [span.name for span in calls if span.status.code == ERROR] == ["flight", "car"]
    assert root.status.message.endswith("no car for ***")
    assert not any(b"s3cr3t" in request.body for request in server.requests)


def test_an_escalation_and_a_resume_hang_under_the_first_stretch(cli, server, env):
    saga = """
        on_failure: pause
        steps: [{id: work, shell: test -e paged}]
        escalate: [{id: page, shell: touch paged}]
    """
    run = cli.run(saga, env=env, code=4).json
    cli("resume", "last", env=env, code=0)
    spans = received(server)
    names = {span.span_id: span.name for span in spans}
    assert {span.trace_id.hex() for span in spans} == {run["trace_id"]}
    assert [(span.name, names.get(span.parent_span_id)) for span in spans] == [
        ("saga", None),
        ("work", "saga"),
        ("saga escalation", "saga"),
        ("page", "saga escalation"),
        ("saga resumed", "saga"),
        ("work", "saga resumed"),
    ]


def test_spans_go_by_grpc_if_the_protocol_says_so(cli, shop):
    requests = []

    class Receiver(otlp_grpc.TraceServiceServicer):
        def Export(self, request, context):  # noqa: N802
            requests.append(request)
            return otlp.ExportTraceServiceResponse()

    receiver = grpc.server(ThreadPoolExecutor(1))
    otlp_grpc.add_TraceServiceServicer_to_server(Receiver(), receiver)
    url = f"http://127.0.0.1:{receiver.add_insecure_port('127.0.0.1:0')}"
    receiver.start()
    try:
        shop(env={ENDPOINT: url, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})
    finally:
        receiver.stop(None).wait()
    assert cli.lines("calls")[0].split()[1] in map(traceparent, spans_in(requests))


@pytest.mark.parametrize("state", ["dead", "hanging", "refusing"])
@pytest.mark.slow
def test_a_failing_collector_costs_the_run_nothing_but_a_note(cli, server, state):
    server.on("POST /v1/traces", 401)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if state == "hanging":
            silent.listen()
        url = server.url if state == "refusing" else f"http://127.0.0.1:{silent.getsockname()[1]}"
        # The exporter alone would keep trying for longer than the test waits.
        env = {ENDPOINT: url, "OTEL_EXPORTER_OTLP_TIMEOUT": "600"}
        result = cli.run("steps: [{id: a, shell: 'true'}]", env=env, code=0)
    assert result.json["status"] == "completed"
    assert "collector did not take the trace" in result.stderr
    assert "Traceback" not in result.stderr


PARENT = f"{'a' * 32}-{'b' * 16}"


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["00", "01"])
def test_a_parents_flags_and_state_reach_participants_even_after_a_resume(cli, server, env, flags):
    server.on("GET /work", 400, 200)
    saga = f"{{on_failure: pause, steps: [{{id: work, http: {{url: '{server.url}/work'}}}}]}}"
    parent = {"TRACEPARENT": f"00-{PARENT}-{flags}", "TRACESTATE": "one=1, two@x=a b"}
    cli.run(saga, env=env | parent, code=4)
    cli("resume", "last", env=env, code=0)
    seen = [request.headers for request in server.requests if request.path == "/work"]
    assert [(h["traceparent"][-2:], h["tracestate"]) for h in seen] == [
        (flags, "one=1,two@x=a b")
    ] * 2
    states = {span.trace_state for span in received(server)}
    assert states == ({"one=1,two@x=a b"} if flags == "01" else set())


def test_a_sampler_that_is_always_off_sends_nothing_and_tells_participants(cli, server, env):
    saga = f"steps: [{{id: work, http: {{url: '{server.url}/work'}}}}]"
    cli.run(saga, env=env | {"OTEL_TRACES_SAMPLER": "always_off"}, code=0)
    assert [(r.path, r.headers["traceparent"][-3:]) for r in server.requests] == [("/work", "-00")]


@pytest.fixture
def started(monkeypatch):
    """What the start of a run records under some variables."""

    def started(traceparent="", sampler="", ratio="", state="", trace_id="a" * 32):
        monkeypatch.setenv("TRACEPARENT", traceparent)
        monkeypatch.setenv("TRACESTATE", state)
        monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
        monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", ratio)
        return Parent.from_text(inherited_trace()[1] or "").as_data(trace_id)

    return started


@pytest.mark.parametrize(
    ("sampler", "ratio", "expected"),
    [
        ("", "", "01 00 01"),
        ("unheard_of", "", "01 00 01"),
        ("always_on", "", "01 01 01"),
        ("ALWAYS_OFF", "", "00 00 00"),
        ("parentbased_always_off", "", "00 00 01"),
        ("traceidratio", "0", "00 00 00"),
        ("traceidratio", "half", "01 01 01"),
        ("parentbased_traceidratio", "0", "00 00 01"),
    ],
)
def test_a_sampler_decides_with_no_parent_and_with_either_kind(started, sampler, ratio, expected):
    parents = ["", f"00-{PARENT}-00", f"00-{PARENT}-01"]
    flags = [started(parent, sampler, ratio).get("trace_flags", "01") for parent in parents]
    assert flags == expected.split()


def test_a_ratio_picks_the_traces_that_opentelemetrys_own_sampler_picks(started):
    numbers, theirs = random.Random(1), TraceIdRatioBased(0.25)
    for trace in [numbers.getrandbits(128) for _ in range(100)]:
        data = started("", "traceidratio", "0.25", trace_id=f"{trace:032x}")
        assert (data == {}) == theirs.should_sample(None, trace, "").decision.is_sampled()


def test_a_trace_context_is_read_as_its_specification_says(started):
    joined = {"parent_span": "b" * 16}
    assert started(f"01-{PARENT}-01-more") == joined
    assert started(f"00-{PARENT}-ff") == joined | {"trace_flags": "03"}
    for invalid in (f"ff-{PARENT}-00", f"00-{PARENT}-00-more", f"00-{'0' * 32}-{'b' * 16}-00"):
        assert started(invalid, state="a=1") == {}
    state = "a=1,,BAD=2,b=x\r\nX-Other: y,c=é,d=4"
    assert started(f"00-{PARENT}-01", state=state)["trace_state"] == "a=1,d=4"


def test_no_character_makes_a_junit_report_ill_formed():
    failure = ElementTree.Element("failure")
    failure.text = unstyled(["".join(map(chr, range(0x10100)))])
    assert "\\uffff" in ElementTree.fromstring(ElementTree.tostring(failure, "utf-8")).text
