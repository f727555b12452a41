import pytest

ORDER = """
    inputs:
      order: {type: integer, default: 1}
      amount: {type: integer, default: 10}
    key: order-${{ inputs.order }}
    steps:
      - id: charge
        shell: echo "$SAGA_ID" >> log
"""


@pytest.mark.slow
def test_twenty_processes_with_one_key_make_one_run(cli):
    saga = cli.write(ORDER)
    racers = [cli.start("run", saga, "--json") for _ in range(20)]
    results = [cli.finish(racer, timeout=150) for racer in racers]

    (run,) = cli("history", "--json", code=0).json
    assert (run["status"], cli.lines("log")) == ("completed", [run["id"]])
    # Those that came while it was live were told that it is busy.
    assert {result.returncode for result in results} - {6} == {0}
    assert all(run["id"] in result.output for result in results)


def test_other_inputs_under_a_key_are_refused_and_another_key_is_another_run(cli):
    first = cli.run(ORDER, code=0).json["id"]
    assert first in cli.run(ORDER, "-i", "amount=99", code=2).stderr
    second = cli.run(ORDER, "-i", "order=2", code=0).json["id"]
    assert cli.lines("log") == [first, second]


def test_key_of_an_unfinished_run_resumes_it(cli):
    saga = """
        steps:
          - id: first
            shell: echo first >> log
          - id: second
            shell: test -e mended
            on_failure: pause
    """
    paused = cli.run(saga, "--key", "nightly", code=4).json["id"]
    (cli.folder / "mended").touch()
    assert cli.run(saga, "--key", "nightly", code=0).json["id"] == paused
    assert cli.lines("log") == ["first"]
