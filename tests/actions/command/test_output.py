"""Whatever a command prints, memory and the journal stay bounded and secrets stay masked."""

import tracemalloc

from sagactl.actions.command.output import Follower, read_output
from sagactl.actions.results import KEPT_CHARS, MAX_RESULT_BYTES
from sagactl.core.outcomes import Effect
from sagactl.secrets.masking.vault import Vault
from tests.support.attempts import execute

SECRET = "QZJXKVWQ-ZJXKVWQZJXKVW-QZJXKVWQZJ"
VAULT = Vault({"TOKEN": SECRET})


def test_a_flood_on_one_line_is_followed_and_recorded_in_bounded_memory_and_disk(tmp_path):
    script = (
        "printf start; head -c 100000000 /dev/zero; printf end; sleep 0.2; cat *.out* | wc -c >&2"
    )
    shown = []
    tracemalloc.start()
    try:
        outcome = execute(tmp_path, script, on_output=lambda _, lines: shown.extend(lines))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    text = outcome.result["stdout"]
    assert outcome.effect is Effect.APPLIED
    assert (text[:5], text[-3:]) == ("start", "end")
    assert (
        len(text) + len("".join(line for line in shown if "too fast" not in line)) < 4 * KEPT_CHARS
    )
    assert int(outcome.result["stderr"]) < 7 * 2**20
    assert peak_bytes < 20 * 2**20


def test_odd_bytes_are_passed_on_exactly_and_a_truncated_value_not_at_all(cli):
    saga = r"""
        steps:
          - id: odd
            shell: printf 'a\377\000\376'
          - id: copy
            shell: cat > copied
            stdin: ${{ steps.odd.stdout }}
          - id: flood
            shell: head -c 20000000 /dev/zero | tr '\0' x
          - id: use
            on_failure: continue
            shell: cat > used
            stdin: ${{ steps.flood.stdout }}
    """
    result = cli.run(saga, code=0)
    assert (cli.folder / "copied").read_bytes() == b"a\xff\0\xfe"
    assert result.statuses["flood"] == "completed"
    assert "over the limit" in result.json["steps"][3]["error"]
    assert not (cli.folder / "used").exists()
    assert cli.journal.stat().st_size < 2**20
    assert len(result.stderr) < 2**20


def follow(path, chunks):
    follower, lines = Follower(str(path), VAULT), []
    with path.open("wb", buffering=0) as file:
        for chunk in chunks:
            file.write(chunk.encode())
            lines += follower.new_lines()
    return lines + follower.new_lines(is_last_look=True)


def test_a_secret_that_arrives_in_pieces_is_masked(tmp_path):
    assert follow(tmp_path / "out", f"a {SECRET} b\n{SECRET}") == ["a *** b", "***"]


def test_an_endless_line_is_not_cut_in_the_middle_of_a_secret(tmp_path):
    lines = follow(tmp_path / "out", [SECRET * 2000 + SECRET[:20], f"{SECRET[20:]}\nnext\n"])
    assert set(lines[0]) <= set("*…")
    assert lines[1:] == ["next"]


def test_leaving_out_the_middle_leaves_no_half_of_a_secret(tmp_path):
    edge = "." * (KEPT_CHARS - 10)
    (tmp_path / "out").write_text(edge + SECRET + "." * MAX_RESULT_BYTES + SECRET + edge)
    text, fault = read_output(str(tmp_path / "out"), VAULT)
    assert "over the limit" in fault
    assert set(text).isdisjoint("QZJXKVW")
