"""The sample trip, and the view of it as one cascade."""

import re

import pytest

from tests.choreography.stage import TRIP
from tests.support.dashboard import Dashboard

CONSUMERS = 5


def test_the_trip_is_booked_in_one_trace_and_undoing_any_part_cancels_the_rest(
    cli, stage, standins
):
    stage.listen(*TRIP)
    flight = cli("run", TRIP[0], "--json", code=0).json
    assert stage.settle(CONSUMERS) == {"completed": 3}
    kinds = [line.split()[1].partition("-")[0] for line in standins.state("booking")]
    assert kinds == ["FLIGHT", "HOTEL", "CAR"]
    assert {run.trace_id for run in stage.runs()} == {flight["trace_id"]}

    cli("compensate", stage.runs()[1].id, code=0)
    assert stage.settle(CONSUMERS) == {"compensated": 3}
    assert standins.state("booking") == []


@pytest.mark.slow
def test_a_sold_out_car_cancels_hotel_and_flight_and_is_shown_as_one_cascade(cli, stage, standins):
    listener = stage.listen(*TRIP)
    cli("run", TRIP[0], "-i", "sold_out=car")
    assert stage.settle(CONSUMERS) == {"compensated": 3}
    assert standins.state("booking") == []
    assert sorted(call.split("/")[1] for call in standins.calls("DELETE")) == ["flights", "hotels"]
    events = stage.stream.events()
    assert [e["type"] for e in events] == [
        "FlightReserved",
        "HotelReserved",
        "TripBookingCancelled",
    ]
    assert events[-1]["data"]["saga"] == "car"
    assert "car sold out" in events[-1]["data"]["error"]
    assert "refused" not in listener.said()

    flight, hotel, car = ids = [run.id for run in stage.runs()]
    assert f"sagactl history --find {flight}\n" in cli("history", car).stdout
    cascade = cli("history", "--find", flight).stdout.partition("\ncascade\n")[2]
    cancelled = "heard TripBookingCancelled"
    assert [" ".join(line.split()) for line in cascade.splitlines()] == [
        f"flight {flight} compensated published FlightReserved; {cancelled}",
        f"FlightReserved -> hotel {hotel} compensated published HotelReserved; {cancelled}",
        f"HotelReserved -> car {car} compensated published TripBookingCancelled",
    ]
    with Dashboard(cli) as dashboard:
        for html in (dashboard.html(find=flight), *(dashboard.html(f"/runs/{i}") for i in ids)):
            assert re.findall(r'id="member-(\w+)"', html) == ids
        assert 'id="cascade"' not in dashboard.html(find=hotel)
