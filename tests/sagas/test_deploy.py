import json

import pytest


@pytest.mark.slow
def test_deploy_moves_all_traffic_to_green_and_deletes_blue_though_chat_is_down(run, standins):
    standins("break", "chat-down")
    result = run("deploy", 0, soak="0s", bake="0s")
    green = result.json["outputs"]["deployment"]

    (route,) = standins.state("/routes/shop/production")
    assert json.loads(route.partition(" ")[2])["targets"][0] == {"id": green, "weight": 100}
    assert len(standins.calls("PUT /routes")) == 3
    assert standins.state("/deployments/shop-production", "/silences") == []
    assert result.statuses["announce"] == "failed"


def test_parked_deploy_can_still_go_back_to_blue(cli, run, standins):
    before = standins.state()
    run("deploy", 5, soak="0s")
    cli("compensate", "last", code=0)
    assert standins.state() == before


@pytest.mark.slow
def test_failure_to_restore_weights_keeps_green_and_the_lock(cli, run, standins):
    before = standins.state()
    standins("break", "green-errors")
    standins("break", "weights-stuck")

    stuck = run("deploy", 4, soak="0s").json
    assert stuck["status"] == "stuck"
    assert any('"2.0"' in line for line in standins.state("/deployments"))
    assert standins.calls("DELETE") == []
    assert stuck["id"] in run("deploy", 6, version="2.1").stderr

    standins("mend")
    cli("resume", stuck["id"], code=3)
    assert standins.state() == before
