SAGA = """
    inputs:
      fail: {type: boolean, default: false}
    steps:
      - id: work
        shell: echo work >> log
        compensate:
          shell: echo undo >> log
      - id: check
        shell: test "$INPUT_FAIL" = false
    finally:
      - id: tidy
        shell: test -e mended && echo "tidy $STATUS" >> log
        env:
          STATUS: ${{ run.status }}
"""


def test_failing_finally_makes_a_completed_saga_stuck_and_undoes_nothing(cli):
    assert cli.run(SAGA, code=4).json["status"] == "stuck"
    (cli.folder / "mended").touch()
    cli("resume", "last", code=0)
    assert cli.lines("log") == ["work", "tidy completed"]


def test_failing_finally_after_a_rollback_keeps_the_first_error(cli):
    assert cli.run(SAGA, "-i", "fail=true", code=4).json["error"].startswith("check")
    (cli.folder / "mended").touch()
    cli("resume", "last", code=3)
    assert cli.lines("log") == ["work", "undo", "tidy compensated"]
