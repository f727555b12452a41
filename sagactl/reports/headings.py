"""How a summary names each group of `effects_of`."""

from typing import NamedTuple


class Heading(NamedTuple):
    label: str
    style: str
    remark: str = ""


# By their names in JSON.
HEADINGS = {
    "undone": Heading("undone", "magenta"),
    "verified": Heading("verified", "green", "undone, and read back as it was before"),
    "in_place": Heading("in place", "yellow"),
    "owed": Heading("owed", "yellow", "has yet to run, to finish an undo"),
    "in_doubt": Heading("in doubt", "yellow", "may have taken effect"),
    "no_undo": Heading("no undo", "dim", "done, and has no compensation"),
    "not_undone": Heading("not undone", "yellow", "it failed by itself, so its undo was not run"),
    "halfway": Heading("halfway", "yellow", "may have left something, and has no compensation"),
    "repeated": Heading("repeated", "yellow", "sent again, so may have acted twice"),
    "may_land": Heading("may land", "yellow", "a request got no answer, and may yet take effect"),
    "existed": Heading("kept", "dim", "it was there before"),
    "kept": Heading("kept", "yellow", "left as it is, as asked"),
    "undo_skipped": Heading("kept", "dim", "the `when` of its undo was false"),
}
