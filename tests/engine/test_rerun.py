"""`rerun` and a choice of steps, where the file, the secrets or the journal have changed."""

import itertools

import pytest

pytestmark = pytest.mark.slow

SAGA = """
name: job
inputs:
  host: {type: string, default: all}
steps:
  - id: make
    shell: echo "$INPUT_HOST $SAGA_IDEMPOTENCY_KEY" >> made
    compensate: {shell: 'true'}
  - {id: check, exec: [test, -e, mended]}
"""
KEYED = SAGA + "key: job-${{ inputs.host }}\n"


def test_a_rerun_has_the_old_inputs_and_new_idempotency_keys(cli):
    old = cli.run(KEYED, "-i", "host=web1", code=3).json
    (cli.folder / "saga.yaml").rename(cli.folder / "moved.yaml")
    assert "--file FILE" in cli("rerun", "last", code=2).stderr
    assert "Nothing was run" in cli("rerun", "last", "--file", "moved.yaml", "--dry-run").stdout
    new = cli("rerun", "last", "--file", "moved.yaml", "--json", code=3).json
    assert (new["key"], new["rerun_of"]) == ("job-web1", old["id"])
    (host, key), (same_host, other_key) = map(str.split, cli.lines("made"))
    assert host == same_host == "web1"
    assert key != other_key
    assert cli("rerun", "last", "-i", "host=web2", "--json", code=3).json["key"] == "job-web2"
    assert cli("rerun", "last", "-i", "host=web1", "--json", code=3).json["key"] == "job-web1"


def test_a_renamed_input_does_not_fall_back_on_its_default(cli):
    cli.run(SAGA, "-i", "host=web1", code=3)
    cli.write(SAGA.replace("host:", "hosts:").replace("_HOST", "_HOSTS"))
    assert "add -i hosts=VALUE" in cli("rerun", "last", code=2).stderr
    assert cli("rerun", "last", "-i", "hosts=x", "--json", code=3).json["inputs"] == {"hosts": "x"}


def test_a_secret_in_an_input_is_passed_on_and_never_stored(cli):
    env = {"TOKEN": "very-secret-value"}
    cli.run(SAGA + "secrets: [TOKEN]", "-i", "host=u:very-secret-value", env=env, code=3)
    assert "-i host=VALUE" in cli("rerun", "last", env={"TOKEN": "rotated"}, code=2).stderr
    assert "very-secret" not in cli("rerun", "last", "--dry-run", env=env, code=0).output
    cli("rerun", "last", env=env, code=3)
    assert cli.lines("made")[1].startswith("u:very-secret-value ")
    cli.write(SAGA)
    assert "-i host=VALUE" in cli("rerun", "last", env=env, code=2).stderr
    assert "very-secret" not in cli("export", code=0).stdout


def test_a_batch_takes_a_rows_rerun_for_that_row(cli):
    batch = ["run", cli.write(KEYED), "--batch", cli.write("host\nweb1\n", "rows.csv")]
    cli(*batch, code=3)
    (cli.folder / "mended").touch()
    cli("rerun", "last", code=0)
    cli(*batch, code=0)
    assert len(cli.lines("made")) == 2


def test_after_a_prune_the_key_still_means_the_rerun(cli):
    cli.run(KEYED, code=3)
    (cli.folder / "mended").touch()
    new = cli("rerun", "last", "--json", code=0).json
    cli("prune", "--older-than", "0s", code=0)
    assert cli.run(KEYED, code=0).json["id"] == new["id"]


def test_runs_that_shared_a_key_are_imported_in_any_order(cli):
    lines = []
    for command in (["run", cli.write(KEYED)], ["rerun", "last"], ["rerun", "last"]):
        last = cli(*command, "--json", code=3).json["id"]
        lines.append(cli("export", "last", code=0).stdout)
    for number, order in enumerate(itertools.permutations(lines)):
        there = ["--journal", f"{number}.db"]
        cli("import", cli.write("".join(order), "runs.jsonl"), *there, code=0)
        assert cli.run(KEYED, *there, code=3).json["id"] == last
        runs = cli("history", "--json", *there, code=0).json
        assert [run["id"] for run in runs if "rerun_as" not in run] == [last]


def test_part_of_a_job_never_stands_for_all_of_it(cli):
    part = cli.run(KEYED, "--only", "make", code=0).json
    assert "other inputs or steps" in cli.run(KEYED, code=2).stderr
    cli("rerun", "last", code=2)
    whole = cli("rerun", "last", "--all-steps", "--json", code=3)
    assert (whole.json["key"], whole.statuses["check"]) == (part["key"], "failed")


def test_an_amendment_keeps_the_choice(cli):
    saga = """
    steps:
      - {id: a, exec: ['false'], on_failure: pause}
      - {id: b, shell: touch b}
    """
    cli.run(saga, "--skip", "b", code=4)
    cli.write(saga.replace("false", "true"))
    done = cli("resume", "last", "--amend", "saga.yaml", "--json", code=0)
    assert done.statuses == {"a": "completed", "b": "skipped"}
    assert cli("run", "saga.yaml", "--json", code=0).statuses["b"] == "completed"


FLEET = """
key: fleet
steps:
  - {id: list, shell: 'echo 1', compensate: {shell: 'true'}}
  - id: fleet
    foreach: [a, b, c]
    on_failure: undo
    max_failures: 1
    steps:
      - {id: drain, shell: 'true', compensate: {shell: 'echo undrain >> calls'}}
      - {id: put, shell: 'true', compensate: {shell: 'echo take >> calls'}}
      - id: check
        exec: [test, '!', -e, 'bad-${{ item }}']
        atomic: true
        compensate: {shell: 'true'}
"""


def test_an_item_that_is_rolled_back_undoes_only_the_chosen_steps(cli):
    (cli.folder / "bad-b").touch()
    run = cli.run(FLEET, "--from", "put", code=0).json
    assert [part["item"] for part in run["rolled_back"]] == ["b"]
    assert cli.lines("calls") == ["take"]
    assert f"rerun {run['id']} --all-steps" in cli("rerun", "last", code=2).stderr


def test_a_run_that_was_rerun_warns_that_its_undo_may_hit_the_rerun(cli):
    for name in ("bad-a", "bad-b"):
        (cli.folder / name).touch()
    old = cli.run(FLEET, code=3).json
    assert old["next"][-1].startswith(f"sagactl rerun {old['id']}")
    (cli.folder / "bad-a").unlink()
    new = cli("rerun", "last", "--json", code=0).json
    shown = cli("history", old["id"], code=0).stdout
    assert f"may also remove what rerun {new['id']} made" in shown
    assert "sagactl rerun" not in shown


def test_undoing_a_run_does_not_remove_what_its_rerun_made(cli):
    saga = "steps: [{id: make, shell: touch site, compensate: {shell: rm -f site}}]"
    first = cli.run(saga, code=0).json["id"]
    second, third = (cli("rerun", "last", "--json", code=0).json["id"] for _ in range(2))
    cli("compensate", second, "--force", code=0)
    (cli.folder / "site").touch()
    said = cli("compensate", first, code=2).stderr
    assert f"rerun as {third}" in said
    assert f"compensate {first} --force" in said
    assert (cli.folder / "site").exists()
    cli("compensate", third, code=0)
    cli("compensate", first, code=0)
