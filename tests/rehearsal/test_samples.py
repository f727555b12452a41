"""The sample sagas pass their drills."""

import pytest

from tests.support.cli import ROOT

VERIFY = "python3 sagas/standins state"
SAMPLES = ["trip", "release", "certificates", "deploy", "migration", "offboarding", "tenant"]


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_sample_passes_its_whole_drill(cli, standins, name):
    before = standins.state()
    command = ["drill", f"sagas/{name}.yaml", "--verify", VERIFY, "--yes", "--json"]
    result = cli(*command, cwd=ROOT, code=0, timeout=900)
    unpassed = {
        (s["step"], s["fault"]) for s in result.json["scenarios"] if s["verdict"] != "passed"
    }
    # Its undo would remove a backup that was there before.
    assert unpassed == ({("hosts[*].backup", "existing")} if name == "certificates" else set())
    assert "warning" not in result.stderr
    assert standins.state() == before


def test_trip_survives_a_lost_reply_and_a_crash(cli, standins):
    only = ["--only=hotel:lost", "--only=hotel:crash"]
    result = cli("drill", "sagas/trip.yaml", "--verify", VERIFY, "--yes", *only, cwd=ROOT, code=0)
    assert "book-trip: 2 passed" in result.stdout
    assert len(standins.calls("POST /hotels")) == 3
    assert standins.state("booking") == []
