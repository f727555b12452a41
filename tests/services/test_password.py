"""sagas/password.yaml against PostgreSQL. The check is whether the password in the file works."""

import time

import psycopg
import pytest

from tests.journal.stores.journals import sql
from tests.journal.stores.proxy import Proxy
from tests.services import faults
from tests.support.standins import SAGAS

pytestmark = pytest.mark.slow
SAGA = SAGAS / "password.yaml"
OLD = "the old pass'word"
PROGRAMS = {
    "old_hash": "psql",
    "old": "cat",
    "new": "openssl",
    "alter": "psql",
    "login": "psql",
    "publish": "mv",
}
# What only the reply to each step's query has in it.
REPLIES = {"old_hash": b"SELECT 1\0", "alter": b"ALTER ROLE\0", "login": b"I\0\0\0\4"}


class Role:
    def __init__(self, cli, postgres, name):
        self._cli, self._url, self.name = cli, postgres.url("postgres"), name
        self.file = cli.write(f"{OLD}\n", "app/password")
        self.file.chmod(0o640)
        sql(self._url, f"CREATE ROLE {name} LOGIN PASSWORD $${OLD}$$")
        cli.env |= {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "PGDATABASE": "postgres"}
        cli.env |= {"PGUSER": "saga", "PGPASSWORD": postgres.PASSWORD}

    def rotate(self, saga=SAGA, file=None):
        inputs = [f"--input=role={self.name}", f"--input=file={file or self.file}"]
        return self._cli.start("run", saga, "--json", *inputs)

    def alter(self, option):
        sql(self._url, f"ALTER ROLE {self.name} {option}")

    def accepts(self, password):
        try:
            psycopg.connect(self._url, user=self.name, password=password).close()
        except psycopg.OperationalError:
            return False
        return True

    def is_rotated(self):
        """Asserts first that the application can log in."""
        [password] = self.file.read_text().splitlines()
        assert self.accepts(password)
        assert self.accepts(OLD) == (password == OLD)
        assert [file.stat().st_mode & 0o777 for file in self.file.parent.iterdir()] == [0o640]
        return password != OLD


@pytest.fixture
def role(cli, postgres, name):
    return Role(cli, postgres, name)


@pytest.fixture
def proxy(cli, postgres, role):
    proxy = Proxy(postgres.url("postgres"), postgres.port)
    cli.env["PGPORT"] = psycopg.conninfo.conninfo_to_dict(proxy.url)["port"]
    yield proxy
    proxy.stop()


def test_it_completes_shows_no_password_and_can_be_undone(cli, role):
    shown = cli.finish(role.rotate(), code=0).output
    assert role.is_rotated()
    for command in ("history last --json", "logs last", "export"):
        shown += cli(*command.split(), code=0).output
    for hidden in (role.file.read_text().strip(), OLD, "SCRAM-SHA-256", cli.env["PGPASSWORD"]):
        assert hidden not in shown
    cli("compensate", "last", code=0)
    assert not role.is_rotated()


@pytest.mark.parametrize("step", PROGRAMS)
def test_a_failure_at_any_step_leaves_the_old_password(cli, role, step):
    if step == "old_hash":
        cli.env["PGPASSWORD"] = "not-the-right-one"
    elif step == "login":
        role.alter("NOLOGIN")
    elif step != "old":
        faults.wrap_program(cli, PROGRAMS[step], step, "exit 1")
    result = cli.finish(role.rotate(file=cli.folder / "missing" if step == "old" else None), code=3)
    assert result.json["error"].startswith(f"{step}")
    role.alter("LOGIN")
    assert not role.is_rotated()


@pytest.mark.parametrize("then", ["resume", "compensate"])
@pytest.mark.parametrize("step", PROGRAMS)
def test_a_run_killed_at_any_step_is_finished_or_undone(cli, role, step, then):
    held = faults.HeldProgram(cli, PROGRAMS[step], step, is_killed=then == "compensate")
    faults.kill_when_held(role.rotate(), held)
    # From another shell, in which the PG variables name no server.
    cli.env["PGHOST"] = str(cli.folder / "no-server")
    cli(then, "last", code=0)
    assert role.is_rotated() == (then == "resume")


@pytest.mark.parametrize("fault", ["lost", "late"])
@pytest.mark.parametrize("step", REPLIES)
def test_a_lost_or_late_reply_never_locks_the_application_out(cli, role, proxy, step, fault):
    def disturb_once(data):
        if REPLIES[step] in data and not proxy.faults:
            proxy.faults += 1
            if fault == "lost":
                raise ConnectionResetError
            time.sleep(60)
        return data

    proxy.edit_reply = disturb_once
    saga = faults.impatient(cli, SAGA, step) if fault == "late" else SAGA
    result = cli.finish(role.rotate(saga))
    assert (proxy.faults, result.returncode) == (1, 3), result.output
    assert not role.is_rotated()
