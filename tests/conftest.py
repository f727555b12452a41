import compileall
import os
import signal

import pytest

from tests.support.cli import ROOT, Cli
from tests.support.server import Server
from tests.support.standins import Standins

pytest.register_assert_rewrite("tests.upgrades.sequels", "tests.upgrades.stories")


def pytest_configure():
    # With PYTHONDONTWRITEBYTECODE, each of thousands of processes would compile the package anew.
    compileall.compile_dir(ROOT / "sagactl", quiet=2)
    # Under nohup or `&` these are ignored. Children inherit that, but not a handler.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def cli(tmp_path):
    cli = Cli(tmp_path)
    yield cli
    cli.stop()


@pytest.fixture
def server():
    server = Server()
    yield server
    server.stop()


@pytest.fixture
def standins(cli):
    standins = Standins(cli)
    yield standins
    cli.stop()
    standins.stop()


@pytest.fixture(scope="session")
def postgres():
    from tests.support.services import Postgres

    server = Postgres()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def temporal():
    from tests.support.services import Temporal

    server = Temporal()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def localstack(tmp_path_factory):
    from tests.support.localstack import LocalStack

    server = LocalStack(tmp_path_factory.mktemp("localstack"))
    yield server
    server.stop()


@pytest.fixture
def nats(tmp_path):
    from tests.support.services import Nats

    server = Nats(tmp_path / "nats")
    yield server
    server.stop()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _refusing_skips((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _refusing_skips((yield))


def _refusing_skips(report):
    """In CI, a test that lacks its tool must not pass for one that ran."""
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if is_skip and os.environ.get("SAGACTL_NO_SKIPS") == "1":
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[-1]}, and SAGACTL_NO_SKIPS=1 allows no skips"
    return report
