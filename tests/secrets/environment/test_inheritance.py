"""A command gets no other saga's secrets from a process that serves them all."""

import pytest

from sagactl.secrets.environment import inheritance
from sagactl.secrets.environment.kept import Needs
from tests.secrets.masking.test_in_runs import inspections, stored_bytes
from tests.support.cli import wait_until

OWNER = "secrets: [BILLING, LEDGER]\nsteps: [{id: a, shell: 'true'}]"
NOSY = """
    steps:
      - {id: nap, sleep: 1ms}
      - {id: look, shell: env | tee seen.part; mv seen.part seen}
"""


@pytest.fixture
def held(cli):
    """The variables of a process that can run OWNER, which the journal has seen."""
    env = {"BILLING": "QZJXKV-billing", "LEDGER_FILE": str(cli.write("QZJXKV-ledger", "ledger"))}
    cli("run", cli.write(OWNER, "owner.yaml"), env=env, code=0)
    return env | {"STRAY_TOKEN": "QZJXKV-stray"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [["resume", "--due"], pytest.param(["worker"], marks=pytest.mark.slow)]
)
def test_a_sweep_or_a_worker_keeps_them_from_other_sagas(cli, held, command):
    cli.run(NOSY, "--max-wait", "0s", code=5)
    process = cli.start(*command, env=held)
    wait_until(lambda: cli("history", "last", "--json").json["status"] == "completed", timeout=60)
    process.terminate()
    said = cli.finish(process).output
    names = {line.partition("=")[0] for line in cli.lines("seen")}
    assert names & held.keys() == {"STRAY_TOKEN"}
    assert "STRAY_TOKEN=***" in said + inspections(cli)
    assert "QZJXKV" not in said + inspections(cli)
    assert b"QZJXKV" not in stored_bytes(cli)


@pytest.mark.slow
def test_a_foreground_run_keeps_its_users_variables_and_masks_other_sagas_secrets(cli, held):
    saga = """
        steps:
          - {id: look, shell: printenv BILLING; cat "$(printenv LEDGER_FILE)" >&2}
          - {id: nap, sleep: 1ms}
          - {id: later, shell: cat > seen, stdin: "${{ steps.look.stdout }}"}
    """
    said = cli.run(saga, "--max-wait", "0s", env=held, code=5).output
    said += cli("resume", "last", env=held, code=0).output
    assert cli.lines("seen") == ["QZJXKV-billing"]
    assert "QZJXKV" not in said + inspections(cli)
    assert b"QZJXKV" not in stored_bytes(cli)


def test_only_credentials_that_are_asked_for_or_aim_the_commands_are_left(monkeypatch):
    monkeypatch.setenv("SAGACTL_PASS_ENV", "VAULT_TOKEN, OTHER")
    kept = ["OWN_TOKEN", "OWN_TOKEN_FILE", "NAMED_TOKEN", "VAULT_TOKEN", "SSH_AUTH_SOCK", "EDITOR"]
    environ = dict.fromkeys([*kept, "API_TOKEN", "API_TOKEN_FILE", "PGPASSWORD"], "some-value")
    environ |= dict.fromkeys(["DATABASE_URL", "BILLING_DB"], "postgres://me:secret@db/shop")
    needs = Needs(frozenset(["NAMED_TOKEN"]), frozenset(["OWN_TOKEN"]))
    left = inheritance.without(environ, inheritance.unasked(environ, needs), needs)
    assert [*left] == [*kept, "DATABASE_URL"]


@pytest.mark.slow
def test_a_foreground_run_masks_a_credential_and_is_undone_without_it(cli):
    saga = """
        steps:
          - id: make
            shell: echo "$GH_TOKEN" >&2; echo "$PGPASSWORD $AUTH_MODE $TOKEN_CACHE"
            compensate: {shell: cat > undone, stdin: "${{ steps.make.stdout }}"}
    """
    plain = {"PGPASSWORD": "postgres", "AUTH_MODE": "kerberos", "TOKEN_CACHE": f"{cli.folder}/new"}
    env = plain | {"GH_TOKEN": "QZJXKV-token", "COPY": "of QZJXKV-token"}
    said = cli("run", cli.write(saga), env=env, code=0).output
    said += cli("compensate", "last", "--yes", code=0).output
    assert cli.lines("undone") == [" ".join(plain.values())]
    assert "QZJXKV" not in said + inspections(cli)
    assert b"QZJXKV" not in stored_bytes(cli)


@pytest.mark.parametrize(
    ("name", "value", "is_masked"),
    [
        ("PGPASSWORD", "correcthorse", True),
        ("AWS_SECRET_ACCESS_KEY", "/QZJXKVq8Lw/3nB+x", True),
        ("AWS_SECRET_ACCESS_KEY", "/QZJXKVq8Lw3nB", True),
        ("AUTH_HEADER", "Bearer QZJXKV-token", True),
        ("SHOP", "postgres://me:QZJXKV@db/shop", True),
        ("AUTH_HEADER", "X-Api-Token", False),
        ("USE_AUTH", "true", False),
        ("USE_AUTH", "Disabled", False),
        ("TOKEN_TTL", "86400000", False),
        ("SSH_KEY", __file__, False),
    ],
)
def test_settings_and_paths_are_not_taken_for_credentials(monkeypatch, name, value, is_masked):
    monkeypatch.setenv(name, value)
    found = inheritance.to_mask({name: value}, Needs(frozenset(), frozenset()), set())
    assert found == ({name: value} if is_masked else {})
