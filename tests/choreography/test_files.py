"""What `plan` and `validate` say of sagas that talk through events."""

import pytest

from sagactl.choreography.flow import flows_of, problems_in
from sagactl.errors import UsageError
from sagactl.spec.compiler import FAILED_STEP
from sagactl.spec.loader import load_saga
from tests.choreography.stage import TRIP


def test_plan_draws_who_reacts_to_what(cli):
    lines = cli("plan", *sorted(TRIP), code=0).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines[1:]] == [
        "flight (announce) ───> FlightReserved ───> starts hotel",
        "hotel (announce) ───> HotelReserved ───> starts car",
        "car (on failure) ─┬─> TripBookingCancelled ─┬─> undoes car",
        "flight (on failure) ─┤ ├─> undoes flight",
        "hotel (on failure) ─┘ └─> undoes hotel",
        "",
        "No traps found.",
    ]
    chart = cli("plan", *TRIP, "--format", "mermaid", code=0).stdout
    for line in (
        'event0(["FlightReserved"])',
        "saga0 -->|announce| event0",
        "event0 -->|start| saga1",
    ):
        assert f"  {line}\n" in chart
    assert not cli.journal.exists()


@pytest.mark.slow
@pytest.mark.parametrize("file", TRIP, ids=lambda file: file.stem)
def test_no_sample_has_a_trap_of_its_own(cli, file):
    assert cli("plan", file, "--json", code=0).json["traps"] == []


@pytest.mark.parametrize(
    ("publish", "traps"),
    [
        ("{event: Flown, data: {guest: ada, more: 1}}", []),
        ("{event: Flown, data: '${{ inputs.all }}'}", []),
        (
            "{event: Flown, data: {nights: 2}}",
            ["hotel requires guest of Flown, which flight (tell) does not send"],
        ),
        (
            "{event: Flew}",
            [
                "nobody here hears Flew, which flight sends",
                "nobody here sends Flown, which hotel waits for",
            ],
        ),
    ],
)
def test_plan_flags_events_and_data_that_do_not_meet(cli, hotel, publish, traps):
    saga = f"{{inputs: {{all: {{type: object}}}}, steps: [{{id: tell, publish: {publish}}}]}}"
    definitions = [load_saga(str(file))[0] for file in (cli.write(saga, "flight.yaml"), hotel)]
    assert list(problems_in(flows_of(definitions))) == traps


def test_plan_shows_what_it_flags_in_text_and_in_json(cli):
    trap = "nobody here hears HotelReserved, which hotel sends"
    assert cli("plan", *TRIP[:2], code=0).stdout.endswith(f"\ntrap: {trap}\n")
    plan = cli("plan", *TRIP[:2], "--json", code=0).json
    assert plan["traps"] == [trap]
    assert plan["events"][0]["heard_by"] == [
        {"saga": "hotel", "role": "start", "requires": ["traveller", "city", "api"]}
    ]


@pytest.mark.slow
def test_plan_of_several_files_needs_events_and_takes_no_inputs(cli):
    plain = cli.write("steps: [{id: a, exec: ['true']}]")
    assert "plan them one at a time" in cli("plan", plain, plain, code=2).stderr
    assert "one saga" in cli("plan", *TRIP, "-i", "city=Rome", code=2).stderr


@pytest.mark.parametrize(
    ("top", "step", "message"),
    [
        ("", "publish: Done", "write it as {event: …}"),
        ("", "publish: {data: {}}", "event"),
        ("", "publish: {event: 'a b'}", "an event's name is"),
        ("", "publish: {event: 'a.>'}", "an event's name is"),
        ("", "publish: {event: '${{ run.id }}'}", "no placeholder"),
        ("", "publish: {event: A, data: text}", "'data' must be a mapping"),
        ("", "publish: {event: A, date: {}}", "did you mean 'data'"),
        ("", "publish: {event: A, data: {a: '${{ inputs.nope }}'}}", "nope"),
        ("", "publish: {event: A}, ok: [1]", "'ok' does nothing with 'publish'"),
        ("", "publish: {event: A}, stdin: a", "'stdin' is for commands"),
        ("", "publish: {event: A}, exec: [a]", "exclude each other"),
        ("trigger: {strat: A}", "exec: [a]", "did you mean 'start'"),
        ("trigger: {start: '*'}", "exec: [a]", "an event's name is"),
        ("trigger: {start: A, compensate: A}", "exec: [a]", "both start a run and undo it"),
        ("trigger: {start: A}\nkey: k", "exec: [a]", "its correlation id for a key"),
        ("trigger: {failed: A}", f"exec: [a]}}, {{id: {FAILED_STEP}, exec: [a]", "trigger.failed"),
        ("", "saga: hotel.yaml, with: {guest: a}", "the child saga has 'trigger'"),
    ],
)
def test_a_mistake_in_publish_or_trigger_is_named(cli, hotel, top, step, message):
    with pytest.raises(UsageError) as refusal:
        load_saga(str(cli.write(f"{top}\nsteps: [{{id: a, {step}}}]")))
    assert message in str(refusal.value)
