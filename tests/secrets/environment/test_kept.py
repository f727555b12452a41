"""An undo goes where its step went, whichever process runs it."""

import os
import sqlite3
import stat

import psycopg
import pytest

from tests.support.cli import Cli, wait_until
from tests.support.services import Postgres

slow = pytest.mark.slow
# What a script that the saga calls would see. The saga itself names none of it.
SEEN = "echo $1 ${PGPORT-} ${PGHOST-} ${FLAVOUR-} ${PGPASSWORD-} ${DATABASE_URL-} >> seen"
PARKS = """
    steps:
      - id: make
        shell: sh seen.sh make
        compensate: {shell: sh seen.sh undo}
      - id: gate
        GATE
"""
ASKS = PARKS.replace("GATE", "approval: {prompt: Go on}")
# Its runner is killed, and a sweep finds that the last step has failed.
DIES = PARKS.replace("GATE", "shell: sh die.sh")
STAGING, PRODUCTION = {"PGPORT": "1"}, {"PGPORT": "2"}


@pytest.fixture(autouse=True)
def _scripts(cli):
    cli.env = {name: value for name, value in cli.env.items() if not name.startswith("PG")}
    cli.write(SEEN, "seen.sh")
    cli.write("touch started; while [ ! -e killed ]; do sleep 0.05; done; exit 1", "die.sh")


@pytest.fixture
def elsewhere(cli):
    other = Cli(cli.folder, cli.folder / "other.db")
    other.env = cli.env | {"SAGACTL_JOURNAL": str(other.journal)}
    yield other
    other.stop()


def saved(cli):
    return sorted((cli.folder / "journal.db-work/environments").glob("*"))


def run_and_kill(cli, saga, *options, env):
    runner = cli.start("run", cli.write(saga), *options, env=env)
    wait_until((cli.folder / "started").exists)
    runner.kill()
    runner.wait()
    (cli.folder / "killed").touch()


def test_a_bare_sweep_undoes_a_run_in_the_environment_that_it_started_with(cli):
    terminal = {"FLAVOUR": "mint", "PGPASSWORD": "old-password", "SSH_AUTH_SOCK": "/an/agent"}
    run_and_kill(cli, DIES, env=STAGING | terminal)
    cli.env = {"PGHOST": "production", "PGPASSWORD": "new-password"}
    cli("resume", "--due", "--journal", cli.journal, code=3)
    assert cli.lines("seen") == ["make 1 mint old-password", "undo 1 mint new-password"]

    [file] = saved(cli)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "mint" in file.read_text()
    assert "old-password" not in file.read_text()
    assert "/an/agent" not in file.read_text()
    assert b"mint" not in cli.journal.read_bytes()


@pytest.mark.slow
def test_an_imported_run_is_left_alone_where_its_targets_differ(cli, elsewhere):
    cli.run(ASKS, env=STAGING | {"FLAVOUR": "peppermint"}, code=5)
    export = cli("export", code=0).stdout
    assert "peppermint" not in export
    elsewhere("import", cli.write(export, "run.jsonl"), code=0)
    refused = elsewhere("reject", "last", env=PRODUCTION | {"PGHOST": "db"}, code=2).stderr
    assert "PGHOST was not set at the start, PGPORT has changed" in refused
    assert "--accept-env" in refused
    assert elsewhere("export", code=0).stdout == export
    # As on another CI runner.
    elsewhere("reject", "last", env=STAGING | {"HOME": "/other", "GITHUB_JOB": "finish"}, code=3)
    assert cli.lines("seen") == ["make 1 peppermint", "undo 1"]


def test_an_accepted_environment_holds_from_then_on(cli):
    cli.run(ASKS, env=STAGING, code=5)
    cli("approve", "last", "--accept-env", env=PRODUCTION, code=0)
    undone = cli("compensate", "last", env=STAGING, code=0)
    assert "not the PGPORT of this one" in undone.stderr
    assert cli.lines("seen") == ["make 1", "undo 2"]


@slow
@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["resume", "last"], 3),
        (["compensate", "last"], 0),
        (["resolve", "last", "gate", "--not-done", "--note", "looked"], 3),
    ],
)
def test_each_command_refuses_and_then_accepts(cli, command, code):
    run_and_kill(cli, DIES, env=STAGING)
    saved(cli)[0].unlink()
    assert "PGPORT has changed" in cli(*command, env=PRODUCTION, code=2).stderr
    wait_until(lambda: cli("export").returncode == 0)  # Once the orphaned command has ended.
    cli(*command, "--accept-env", env=PRODUCTION, code=code)
    assert cli.lines("seen") == ["make 1", "undo 2"]


@slow
def test_a_sweep_skips_a_run_whose_file_is_damaged_and_goes_on(cli):
    run_and_kill(cli, DIES, env=STAGING)
    run_id = cli("history", "last", "--json").json["id"]
    [file] = saved(cli)
    file.write_text(file.read_text().replace('"1"', '"2"'))
    cli("run", cli.write("steps: [{id: a, shell: sh seen.sh next}]", "next.yaml"), "--detach")
    swept = cli("resume", "--due", "--quiet", env=PRODUCTION, code=4).stderr
    assert f"skipped run {run_id}" in swept
    assert "PGPORT has changed" in swept
    assert f"sagactl resume {run_id} --accept-env" in swept
    assert cli.lines("seen") == ["make 1", "next 2"]
    cli("resume", "--due", env=STAGING, code=3)
    assert cli.lines("seen")[-1] == "undo 1"
    assert "takes the id" in cli("resume", "--due", "--accept-env", code=2).stderr


@slow
@pytest.mark.parametrize("declared", ["", "\n    secrets: [DATABASE_URL]"])
def test_a_password_may_be_rotated_but_its_server_may_not_change(cli, declared):
    cli.run(declared + ASKS, env={"DATABASE_URL": "x://app:first@staging"}, code=5)
    assert "first" not in saved(cli)[0].read_text()
    refused = cli("reject", "last", env={"DATABASE_URL": "x://app:first@production"}, code=2)
    assert "DATABASE_URL has changed" in refused.stderr
    cli("reject", "last", env={"DATABASE_URL": "x://app:second@staging"}, code=3)
    assert cli.lines("seen") == ["make x://app:first@staging", "undo x://app:second@staging"]


@slow
def test_a_secret_is_fetched_again_from_where_it_first_came(cli):
    saga = """
        secrets:
          TOKEN: {shell: 'echo "$VAULT_ADDR" >> asked; echo a-fetched-token'}
        steps:
          - {id: make, shell: ': "$TOKEN"', compensate: {shell: ': "$TOKEN"'}}
    """
    cli.run(saga, env={"VAULT_ADDR": "staging", "TOKEN": "left-over"}, code=0)
    assert "left-over" not in saved(cli)[0].read_text()
    cli("compensate", "last", env={"VAULT_ADDR": "production"}, code=0)
    assert cli.lines("asked") == ["staging", "staging"]


@slow
def test_rows_that_a_killed_batch_never_started_have_its_environment(cli):
    rows = cli.write("n\n1\n2\n3\n", "rows.csv")
    saga = "\n    inputs: {n: {type: integer}}" + DIES
    run_and_kill(cli, saga, "--batch", rows, "--concurrency", 1, env=STAGING)
    cli("prune", "--older-than", "0s", code=0)
    cli("resume", "--due", env=PRODUCTION, code=3)
    assert sorted(cli.lines("seen")) == ["make 1"] * 3 + ["undo 1"] * 3
    assert len(saved(cli)) == 1
    cli("prune", "--older-than", "0s", code=0)
    assert saved(cli) == []


@slow
def test_a_detached_run_has_the_environment_of_whoever_starts_it(cli):
    queued = cli("run", cli.write(ASKS), "--detach", env=STAGING, code=0)
    assert "the worker's environment, without this one's PGPORT" in queued.stderr
    cli("resume", "--due", env=PRODUCTION, code=0)
    cli("reject", "last", env=STAGING, code=3)
    assert cli.lines("seen") == ["make 2", "undo 2"]


@slow
def test_a_run_that_an_amendment_gives_its_first_command_keeps_that_environment(cli):
    first = "steps:\n- {id: one, approval: {prompt: Go}}\n"
    cli.run(first, code=5)
    assert saved(cli) == []
    added = "- {id: make, shell: sh seen.sh make, compensate: {shell: sh seen.sh undo}}"
    cli("resume", "last", "--amend", cli.write(first + added), env=STAGING, code=5)
    cli("approve", "last", env=PRODUCTION, code=0)
    assert cli.lines("seen") == ["make 1"]


@slow
def test_a_run_stored_with_no_environment_has_the_present_one(cli):
    cli.run(ASKS, env=STAGING, code=5)
    with sqlite3.connect(cli.journal) as db:
        db.execute("DROP TRIGGER events_never_change")
        db.execute("UPDATE events SET data = '{}' WHERE seq = 1")
    cli("reject", "last", env=PRODUCTION, code=3)
    assert cli.lines("seen") == ["make 1", "undo 2"]


@slow
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_file_lasts_until_the_last_run_that_has_it_is_pruned(cli, database, request):
    if database == "postgres":
        cli.env["SAGACTL_JOURNAL"] = request.getfixturevalue("postgres").new_database()
    for env in (STAGING, PRODUCTION):
        cli.run(PARKS.replace("GATE", "shell: 'true'"), env=env, code=0)
    cli.run(ASKS, env=STAGING, code=5)

    def files():
        return list(cli.folder.glob("**/environments/*"))

    assert len(files()) == 2
    cli("prune", "--older-than", "1d", code=0)
    cli("prune", "--older-than", "0s", "--dry-run", code=0)
    assert len(files()) == 2
    cli("prune", "--older-than", "0s", code=0)
    assert len(files()) == 1
    cli("reject", "last", env=PRODUCTION, code=3)
    assert cli.lines("seen")[-1] == "undo 1"
    cli("prune", "--older-than", "0s", code=0)
    assert files() == []


@slow
def test_a_worker_on_another_machine_leaves_the_run_to_one_that_can_take_it(cli, postgres):
    cli.env["SAGACTL_JOURNAL"] = postgres.new_database()
    saga = PARKS.replace("GATE", "sleep: 3s") + "      - {id: last, shell: sh seen.sh last}"
    cli.run(saga, "--max-wait", "0s", env=STAGING, code=5)
    with open(cli.folder / "log", "w") as log:
        machine = {"XDG_STATE_HOME": str(cli.folder / "other-state")}
        worker = cli.start("worker", env=PRODUCTION | machine, stderr=log)
    wait_until(lambda: any("PGPORT has changed" in line for line in cli.lines("log")))
    cli("resume", "--due", env=PRODUCTION, code=0)
    assert worker.poll() is None
    assert cli.lines("seen") == ["make 1", "last 1"]


@slow
def test_a_sweep_aimed_at_production_drops_the_database_on_staging(cli, elsewhere, postgres):
    def databases(server):
        with psycopg.connect(server.url("postgres")) as connection:
            return {name for (name,) in connection.execute("SELECT datname FROM pg_database")}

    saga = """
        inputs: {customer: {type: string}}
        steps:
          - id: database
            shell: createdb "$INPUT_CUSTOMER"
            compensate: {shell: dropdb --if-exists "$INPUT_CUSTOMER"}
          - {id: settle, sleep: 3s}
          - {id: check, exec: ["false"]}
    """
    staging, production = Postgres(), postgres
    try:
        with psycopg.connect(production.url("postgres"), autocommit=True) as connection:
            connection.execute("CREATE DATABASE acme")
        login = {"PGHOST": "127.0.0.1", "PGUSER": "saga", "PGPASSWORD": Postgres.PASSWORD}
        login["PATH"] = f"{staging._server.parent}:{os.environ['PATH']}"
        started = login | {"PGPORT": str(staging.port)}
        cli.run(saga, "-i", "customer=acme", "--max-wait", "0s", env=started, code=5)
        assert "acme" in databases(staging)
        elsewhere("import", cli.write(cli("export").stdout, "run.jsonl"), code=0)

        cron = login | {"PGPORT": str(production.port)}
        wait_until(lambda: elsewhere("resume", "--due", env=cron).returncode == 4)
        assert "acme" in databases(staging) & databases(production)
        cli("resume", "--due", env=cron, code=3)
        assert "acme" in databases(production) - databases(staging)
    finally:
        staging.stop()
