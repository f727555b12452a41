"""A drill catches and names each planted mistake, and says how to see it again."""

import shlex

import pytest

# The mistake lies between sound steps, which must not get the blame.
SAGA = """
defaults:
  compensation_retry: {attempts: 1}
steps:
  - id: first
    shell: echo 1 > world/first
    compensate: {shell: rm -f world/first}
  - id: planted
    %s
  - id: last
    shell: echo 1 > world/last
    compensate: {shell: rm -f world/last}
"""
MISTAKES = {
    "an undo that leaves a file": (
        """shell: echo 1 | tee world/a world/a.bak
    compensate: {shell: rm -f world/a}""",
        "planted:lost",
        "the undo of planted leaves something behind",
        ["+world/a.bak:1"],
    ),
    "an undo that fails when repeated": (
        """shell: echo 1 > world/a; touch "made-$SAGA_ID"
    compensate: {shell: '[ ! -e "made-$SAGA_ID" ] || rm world/a'}""",
        "planted:undo-twice",
        "the undo of planted fails when repeated: exit 1",
        [],
    ),
    "an undo that fails when the step never happened": (
        """shell: echo 1 > world/a; touch "made-$SAGA_ID"
    compensate: {shell: 'cat "made-$SAGA_ID"; rm -f world/a'}""",
        "planted:doubt",
        "the undo of planted fails when the step never happened: exit 1",
        [],
    ),
    "an action that claims to be idempotent and is not": (
        """shell: echo 1 >> world/a
    idempotent: true
    compensate: {shell: rm -f world/a}""",
        "planted:twice",
        "planted claims to be idempotent, but acts again when repeated",
        ["+world/a:1"],
    ),
    "an undo that needs a lost result": (
        """shell: echo 1 > world/a; echo world/a
    compensate: {exec: [rm, -f, "${{ steps.planted.stdout }}"]}""",
        "planted:lost",
        "the undo of planted needs a result that was lost",
        [],
    ),
}


def first_failure(result):
    failure = next(s for s in result.json["scenarios"] if s["verdict"] == "failed")
    return f"{failure['step']}:{failure['fault']}", failure["findings"][0], failure["repeat"]


def repeat(cli, world, command):
    for file in world.iterdir():
        file.unlink()
    program, *arguments = shlex.split(command)
    assert program == "sagactl"
    return cli(*arguments, "--json", code=4)


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.slow
def test_mistake_is_named_and_the_printed_command_repeats_it(cli, drill, world, mistake):
    step, scenario, problem, difference = MISTAKES[mistake]
    found, finding, command = first_failure(drill(SAGA % step, "--json", code=4))
    assert (found, finding["difference"]) == (scenario, difference)
    assert finding["problem"].startswith(problem)

    again = repeat(cli, world, command)
    assert len(again.json["scenarios"]) == 1
    assert first_failure(again)[0] == scenario
    assert first_failure(again)[1]["difference"] == difference


@pytest.mark.slow
def test_participant_that_ignores_keys_is_named_and_repeated(cli, drill, world, server):
    def book(handler):
        (world / f"booking{len(list(world.iterdir()))}").write_text("booked")
        return 201

    def cancel_one(handler):
        for booking in sorted(world.iterdir())[-1:]:
            booking.unlink()
        return 200

    server.on("POST /", book)
    server.on("DELETE /", cancel_one)
    saga = f"""
        steps:
          - id: book
            http: {{url: "{server.url}/", method: POST}}
            idempotent: true
            compensate: {{http: {{url: "{server.url}/", method: DELETE}}}}
    """
    failure = scenario, finding, command = first_failure(drill(saga, "--json", code=4))
    assert scenario == "book:twice"
    assert finding == {
        "problem": "the service behind book ignores the Idempotency-Key: "
        "it acts again when repeated",
        "difference": ["+world/booking1:booked"],
    }
    first, second = [seen for seen in server.requests if seen.method == "POST"][-2:]
    assert first.headers["Idempotency-Key"] == second.headers["Idempotency-Key"]
    assert first_failure(repeat(cli, world, command)) == failure

    # Unless the file says that it is safe, a POST is never sent twice.
    unsaid = saga.replace("idempotent: true", "")
    assert "book has refused, lost, doubt, undo-twice" in drill(unsaid, only=["book:twice"]).stderr


def test_repeat_that_acts_again_is_caught_beside_other_steps(drill):
    saga = """
        steps:
          - id: both
            parallel:
              - id: appends
                shell: echo 1 >> world/a
                idempotent: true
                compensate: {shell: rm -f world/a}
              - id: slow
                shell: sleep 0.1; echo 1 > world/b
                compensate: {shell: rm -f world/b}
    """
    _, finding, _ = first_failure(drill(saga, "--json", only=["appends:twice"], code=4))
    assert finding["difference"] == ["+world/a:1"]


@pytest.mark.slow
def test_undo_that_removes_what_was_there_before_is_named(drill, world):
    saga = """
        steps:
          - id: add
            shell: echo new >> world/list
            compensate: {shell: sed -i.old '$d' world/list; rm world/list.old}
    """
    (world / "list").write_text("old\n")
    assert first_failure(drill(saga, "--json", code=4))[:2] == (
        "add:doubt",
        {
            "problem": "the undo of add changes something when the step never happened",
            "difference": ["-world/list:old"],
        },
    )


@pytest.mark.slow
def test_probe_that_denies_a_real_effect_is_named(drill):
    saga = """
        steps:
          - id: make
            shell: echo 1 > world/a
            probe: {shell: test -e world/typo, refused: [1]}
            compensate: {shell: rm -f world/a}
    """
    _, finding, _ = first_failure(drill(saga, "--json", code=4))
    assert finding["problem"] == "the probe of make says that it never happened, but it did"


def test_step_is_not_blamed_alone_when_those_before_it_are_unproven(drill):
    saga = SAGA % MISTAKES["an undo that leaves a file"][0]
    _, finding, _ = first_failure(drill(saga, "--json", only=["last:refused"], code=4))
    assert finding["problem"] == "something is left behind by one of planted, first"
