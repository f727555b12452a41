"""What a terminal would be left showing of a command's output, without its colours."""

import re
from contextlib import suppress

# Takes no room on a screen, or only ends a line. It covers what `as_seen` drops.
INVISIBLE = r"\x1b(?:\][^\a\x1b\n]*(?:\a|\x1b\\)|\[[0-?]*[ -/]*[@-~]|\(.|[0-_])|[\a\x08\v\f\r\n]"
# The decoder's time can grow with the square of a line's length.
_LONGEST_DECODED_CHARS = 2**14
_ENDS_WITH_BELL = r"(\x1b\][^\a\x1b]*)\a"


def as_seen(text: str) -> str:
    """It joins what was printed apart, so the text must be masked with `split_secrets` first."""
    if "\x1b" not in text and "\r" not in text:
        return text
    return "\n".join(map(_last_state, text.split("\n")))


def without_colours(text: str) -> str:
    """For a reply, which no terminal was to redraw. As for `as_seen`, mask it first."""
    return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", "", text)


def _last_state(line: str) -> str:
    # A bar may end by going back to the start of its line, with nothing written over it.
    states = (_without_escapes(state) for state in reversed(line.split("\r")))
    return next(filter(None, states), "")


def _without_escapes(text: str) -> str:
    if "\x1b" in text and len(text) <= _LONGEST_DECODED_CHARS:
        from rich.ansi import AnsiDecoder

        # It knows only one of the two ends of a title or a link, and fails on a huge number.
        with suppress(ValueError):
            return AnsiDecoder().decode_line(re.sub(_ENDS_WITH_BELL, "\\1\x1b\\\\", text)).plain
    return text
