import pytest

from sagactl.actions.command.spool import Spool, Status


@pytest.mark.parametrize(
    ("written", "status"),
    [
        ("12", Status()),
        ("12\n", Status(12)),
        ("12\n3", Status(12)),
        ("12\n3\n", Status(12, 3)),
        ("12\nstopped\n143\n", Status(12)),
    ],
)
def test_the_first_releases_status_file_is_read(tmp_path, written, status):
    (tmp_path / "run-1.status").write_text(written)
    spool = Spool(str(tmp_path), "run", 1)
    assert spool.status() == status
    assert spool.can_be_masked({"TOKEN": "secret"})
