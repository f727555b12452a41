"""A thousand trips, while all that can go wrong around them does."""

import json
import random
import time
from collections import Counter, defaultdict

import pytest

from tests.choreography.stage import TRIP
from tests.choreography.stream import cloud_event
from tests.support.cli import wait_until
from tests.support.processes import kill

TRIPS, ROUNDS, LISTENERS = 1000, 40, 3
WHOLE = ["CAR", "FLIGHT", "HOTEL"]


def requests(luck, api):
    """The events from outside, in any order, and the trips that nothing speaks against."""
    events, sound = [], set()
    for name in (f"trip{number}" for number in range(TRIPS)):
        sold_out = luck.choices(["none", "flight", "hotel", "car"], [14, 1, 2, 3])[0]
        data = {"traveller": name, "api": api, "sold_out": sold_out}
        start = cloud_event("TripRequested", name, data)
        events.append((at := luck.random(), start))
        if luck.random() < 0.15:
            # Shortly before or after its start, so that it also meets runs that are under way.
            events.append((at + luck.gauss(0, 0.03), cloud_event("TripBookingCancelled", name)))
        elif sold_out == "none":
            sound.add(name)
    return [(event["type"], event) for _, event in sorted(events, key=lambda e: e[0])], sound


@pytest.mark.slow
def test_each_of_a_thousand_trips_ends_fully_booked_or_fully_cancelled(cli, nats, stage, standins):
    luck, stream, did = random.Random(), stage.stream, Counter()
    flight = TRIP[0].read_text().replace("trigger:", "trigger:\n  start: TripRequested")
    files = [cli.write(flight, "flight.yaml"), *TRIP[1:]]
    events, sound = requests(luck, standins("start"))
    listeners = [stage.listen(*files) for _ in range(LISTENERS)]
    stage.settle(consumers=6)

    copies, seen = [], 0
    for number in range(ROUNDS):
        fresh = events[len(events) * number // ROUNDS : len(events) * (number + 1) // ROUNDS]
        luck.shuffle(copies)
        late, copies = copies[: len(copies) // 2], copies[len(copies) // 2 :]
        before = len(stage.runs())
        stream.send_raw(*fresh, *late)
        wait_until(lambda n=before: time.sleep(0.1) or len(stage.runs()) > n, 120)
        time.sleep(luck.uniform(0, 0.5))
        victim = luck.randrange(LISTENERS)
        assert listeners[victim].poll() is None, listeners[victim].said()[-2000:]
        kill(listeners[victim])
        listeners[victim] = stage.listen(*files)
        if number % 8 == 4:
            if luck.random() < 0.5:
                kill(nats._process)
            nats.stop()
            nats.start()
            did["broker restarts"] += 1
        for message in stream.messages("events.", after=seen):
            seen, event = message.seq, json.loads(message.data)
            copies += [(event["type"], event)] * (luck.random() < 0.3)
        did.update({"listeners killed": 1, "events duplicated": len(late)})
    stream.send_raw(*copies)
    wait_until(lambda: stage.is_settled(6), 300)

    booked, states = defaultdict(list), defaultdict(list)
    for line in standins.state("booking"):
        _, booking, details = line.split(" ", 2)
        booked[json.loads(details)["traveller"]].append(booking.partition("-")[0])
    for run in stage.runs():
        states[run.key.removeprefix("correlation:")].append(run.status)
    assert {name: sorted(kinds) for name, kinds in booked.items()} == dict.fromkeys(sound, WHOLE)
    for name, statuses in states.items():
        assert statuses == (["completed"] * 3 if name in sound else ["compensated"] * len(statuses))
    assert stream.dead_letters() == []
    logs = "".join(file.read_text() for file in cli.folder.glob("listener*.log"))
    assert "Traceback" not in logs
    did.update({"events duplicated": len(copies), "booked": len(sound)})
    did.update({"cancelled": TRIPS - len(sound), "of them before their start": TRIPS - len(states)})
    print(dict(did), logs.count("run resumed"), "runs resumed")
