"""A line that has not ended is shown, but never a piece of a secret in it."""

from base64 import b64encode

import pytest

from sagactl.actions.command.output import Follower
from sagactl.secrets.masking.marks import Fetched
from sagactl.secrets.masking.vault import Vault

SECRET = "QZJ-ÜXKVW.QZ7"


def states(printed, vault):
    """After each byte."""
    follower, data = Follower("", vault), printed.encode()
    for end in range(1, len(data) + 1):
        follower.new_lines(False, data[:end])
        yield follower.progress()


def vault_with(kind):
    vault = Vault({"TOKEN": SECRET} if kind == "declared" else {})
    if kind == "inherited":
        vault.hide("TOKEN", SECRET)
    elif kind == "sensitive":
        vault.add_sensitive(SECRET)
    elif kind == "fetched":
        vault.fetched = Fetched()
        vault.fetched.add("TOKEN", SECRET)
    return vault


@pytest.mark.parametrize("kind", ["declared", "inherited", "sensitive", "fetched"])
@pytest.mark.parametrize(
    "printed",
    [SECRET, b64encode(SECRET.encode()).decode(), *(gap.join(SECRET) for gap in ("\x1b[1m", "\r"))],
    ids=["plain", "base64", "coloured", "redrawn"],
)
def test_not_one_character_of_a_secret_shows_as_it_is_printed(kind, printed):
    seen = list(states(f"> {printed} >", vault_with(kind)))
    assert set("".join(seen)) <= set("> *…")
    assert seen[-1].endswith("*** >")


def test_a_piece_is_masked_although_other_text_follows_it():
    *_, last = states(f"> {SECRET[:6]} > {SECRET[6:]} >", vault_with("declared"))
    assert last == "> *** > *** >"


def test_a_password_in_an_address_is_held_back_and_a_port_is_not():
    seen = list(states("at db://ada:4HUNTER@db/", Vault({})))
    assert seen[-1] == "at db://ada:***@db/" and set("".join(seen)).isdisjoint("4HUNTER")
    assert [*states("for http://db:80...", Vault({}))][-1] == "for http://db:80..."


@pytest.mark.parametrize(
    ("printed", "seen"),
    [
        ("done\nWaiting..", "Waiting.."),
        ("done\n", ""),
        ("10%\r\x1b[32m55%", "55%"),
        ("10%\r55%\r\x1b[K", "55%"),
    ],
)
def test_the_latest_state_of_the_last_line_is_shown(printed, seen):
    assert [*states(printed, Vault({}))][-1] == seen


@pytest.mark.parametrize("length", [8190, 100_000])
def test_a_line_whose_start_is_out_of_reach_is_not_shown(length):
    follower, data = Follower("", vault_with("sensitive")), SECRET.encode() + b"." * length
    for more in (b"", b"...."):
        follower.new_lines(False, data + more)
        assert follower.progress() == ""
