import pytest

from tests.support.standins import SAGAS


def test_every_sample_validates_with_no_warning(cli):
    files = sorted(set(SAGAS.rglob("*.yaml")) - set(SAGAS.rglob("*.test.yaml")))
    result = cli("validate", *files, code=0)
    assert [line.rpartition(": ")[2] for line in result.output.splitlines()] == ["ok"] * len(files)


@pytest.mark.slow
def test_reset_undoes_whatever_the_samples_did(run, standins):
    before = standins.state()
    run("trip", 0)
    run("release", 0)
    assert standins.state() != before
    standins("reset")
    assert standins.state() == before
