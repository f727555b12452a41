import pytest

from tests.support.standins import SAGAS

BOOKINGS = ["flight", "hotel", "car", "transfer", "insurance"]


def test_trip_books_everything_and_compensate_cancels_it_newest_first(cli, run, standins):
    outputs = run("trip", 0).json["outputs"]
    assert list(outputs) == BOOKINGS
    assert [line.split()[1] for line in standins.state("booking")] == list(outputs.values())

    cli("compensate", "last", code=0)
    assert standins.state("booking") == []
    desks = [call.split("/")[1] for call in standins.calls("DELETE")]
    assert desks == ["policies", "transfers", "cars", "hotels", "flights"]


def test_sold_out_car_rolls_back_the_hotel_and_the_flight(run, standins):
    result = run("trip", 3, sold_out="car")
    assert "car sold out" in result.json["error"]
    statuses = [result.statuses[step] for step in BOOKINGS]
    assert statuses == ["compensated", "compensated", "failed", "pending", "pending"]
    assert standins.state("booking") == []


@pytest.mark.slow
def test_failing_cancellation_is_stuck_until_resumed_even_at_a_restarted_agency(cli, run, standins):
    result = run("trip", 4, sold_out="car", cancel_fails="hotel")
    assert (result.json["status"], result.statuses["hotel"]) == ("stuck", "stuck")
    assert len(standins.state("booking")) == 2

    standins("stop")
    standins("start")
    assert cli("resume", "last", "--json", code=3).json["status"] == "compensated"
    assert standins.state("booking") == []


def test_given_api_is_used_and_no_agency_is_started(run, standins, server):
    run("trip", 0, api=server.url)
    assert len(server.calls) == len(BOOKINGS)
    assert not standins.folder.exists()


def test_simultaneous_first_runs_share_one_agency(cli, standins):
    processes = [cli.start("run", SAGAS / "trip.yaml") for _ in range(3)]
    for process in processes:
        cli.finish(process, code=0)
    assert len(standins.calls("serve")) == 1
    assert len(standins.state("booking")) == 3 * len(BOOKINGS)
