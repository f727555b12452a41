import random
import string

import pytest

from sagactl.actions.command.output import Follower
from sagactl.actions.results import last_line
from sagactl.secrets.masking.screen import as_seen
from sagactl.secrets.masking.split_secrets import learn_pieces
from sagactl.secrets.masking.tokens import shown
from sagactl.secrets.masking.vault import Vault

GAPS = ["", "\n", "\r\n", "\r", "\x1b[31m", "\x1b[0m\x1b[K", "\x1b(B\x1b[m", "\x1b]0;title\a", "\b"]
GAPS += ["\n\n\x1b[1m", "\x1b]8;;http://x/\x1b\\"]


def secret_of(rng):
    return "".join(rng.choices(string.ascii_uppercase + string.digits, k=rng.randint(12, 40)))


def cut(rng, text):
    ends = sorted(rng.sample(range(1, len(text)), rng.choice([1, 2, 5, len(text) - 1])))
    return [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True)]


def followed(writes, secret):
    followers = Follower.of_streams({"out": "", "err": ""}, Vault({"TOKEN": secret}))
    contents, lines = {"out": b"", "err": b""}, []
    for stream, text in writes:
        contents[stream] += text.encode()
        lines += followers[stream].new_lines(False, contents[stream])
        assert_hidden(secret, [followers[stream].progress()])
    for stream, content in contents.items():
        lines += followers[stream].new_lines(True, content)
    return lines


def recorded(stdout, stderr, secret):
    """What a reader of the journal sees."""
    vault, result = Vault({"TOKEN": secret}), {"stdout": stdout, "stderr": stderr}
    learn_pieces(stdout, stderr, vault)
    sealed = vault.seal(result)
    assert Vault({"TOKEN": secret}).unseal(sealed) == result
    return [*map(as_seen, shown(sealed).values()), last_line(stdout, vault)]


def assert_hidden(secret, lines):
    joined = "".join(lines).replace("\n", "")
    assert not [
        secret[at : at + 4] for at in range(len(secret) - 3) if secret[at : at + 4] in joined
    ]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 9))]
)
def test_no_four_characters_show_of_a_secret_printed_in_pieces(seed):
    rng = random.Random(seed)
    secret = secret_of(rng)
    for _ in range(60 if seed else 20):
        text = "".join(piece + rng.choice(GAPS) for piece in cut(rng, secret))
        text = f"before\nit is {text} then\nafter\n"
        live = followed([("out", write) for write in cut(rng, text)], secret)
        for lines in (live, recorded(text, "", secret)):
            assert_hidden(secret, lines)
            assert "before" in str(lines) and "after" in str(lines)


def test_a_secret_shared_between_the_streams_is_masked():
    rng = random.Random(0)
    secret = secret_of(rng)
    for at in range(4, len(secret) - 3):
        first, second = f"a {secret[:at]}{rng.choice(GAPS)}", f"{secret[at:]} b\n"
        assert_hidden(secret, followed([("out", first), ("err", second)], secret))
        assert_hidden(secret, recorded(first, second, secret))


def test_a_line_that_only_looks_like_the_start_of_a_secret_comes_with_the_next():
    follower = Follower("", Vault({"TOKEN": "postgres-secret"}))
    assert follower.new_lines(False, b"one\nuse postgres\n") == ["one"]
    assert follower.new_lines(False, b"one\nuse postgres\nnow\n") == ["use postgres", "now"]


@pytest.mark.parametrize(
    ("printed", "seen"),
    [
        ("\x1b[1;31merror\x1b[0m: <b>", "error: <b>"),
        ("10%\r50%\r100%\r\nnext\r", "100%\nnext"),
        ("10%\r99%\r\x1b[K", "99%"),
        ("\x1b]8;;http://x/\atext\x1b]8;;\a", "text"),
        ("\x1b[" + "9" * 5000 + "mx", "\x1b[" + "9" * 5000 + "mx"),
    ],
    ids=range(5),
)
def test_output_is_shown_as_a_terminal_leaves_it(printed, seen):
    assert as_seen(printed) == seen


def test_a_last_line_of_marks_alone_is_passed_over():
    said = 'ERROR:  relation "t" does not exist\nLINE 1: select * from t\n              ^\n'
    assert last_line(said, Vault({})) == ": LINE 1: select * from t"


def test_a_value_in_pieces_is_found_among_the_thousand_lines_of_a_reading():
    rng = random.Random(5)
    lines = [secret_of(rng) for _ in range(1000)]
    vault = Vault({})
    for line in lines:
        vault.add_sensitive(line)
    broken = "\x1b[0m\n".join(cut(rng, lines[500]))
    stdout = "\n".join([*lines[:500], broken, *lines[501:]])
    learn_pieces(stdout, "", vault)
    assert set(vault.mask(stdout)) == {"*", "\n"}
