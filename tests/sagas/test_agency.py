import fcntl
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.cli import wait_until


@pytest.fixture
def call(standins):
    address = standins("start").removeprefix("http://")

    def call(method, path, headers, body=None):
        with closing(HTTPConnection(address, timeout=30)) as connection:
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, json.load(response)

    return call


def book(call, key, city="Lisbon"):
    return call("POST", "/hotels", {"Idempotency-Key": key, "Saga-Forward-Key": key}, {"in": city})


def cancel(call, key):
    headers = {
        "Idempotency-Key": f"undo-{key}",
        "Saga-Forward-Key": key,
        "Saga-Direction": "compensation",
    }
    return call("DELETE", f"/hotels/by-key/{key}", headers)


def test_copies_of_one_call_book_once_and_get_one_answer(call, standins):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: book(call, "a"), range(8)))
    assert answers == [(201, {"in": "Lisbon", "id": "HOTEL-1"})] * 8
    assert len(standins.state("booking")) == 1


def test_call_with_no_key_or_with_another_calls_key_is_refused(call, standins):
    book(call, "a")
    assert book(call, "a", city="Porto")[0] == 422
    assert call("POST", "/hotels", {}, {"in": "Porto"})[0] == 400
    assert len(standins.state("booking")) == 1


def test_booking_that_arrives_after_its_cancellation_is_turned_away(call, standins):
    assert cancel(call, "late") == (200, {"cancelled": 0})
    assert book(call, "late")[0] == 410
    assert standins.state("booking") == []


def test_repeated_cancellation_succeeds_and_spares_other_bookings(call, standins):
    book(call, "a")
    book(call, "b", city="Porto")
    assert [cancel(call, "a"), cancel(call, "a")] == [(200, {"cancelled": 1})] * 2
    assert standins.state("booking") == ['booking HOTEL-2 {"in": "Porto"}']


def test_idle_agency_exits_and_comes_back_at_the_same_address(standins):
    url = standins("start", "0.1")
    pid_file = standins.folder / "server.pid"
    first_pid = pid_file.read_text()
    wait_until(lambda: is_unlocked(pid_file))
    assert standins("start") == url
    assert pid_file.read_text() != first_pid


def is_unlocked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True
