"""The limits on what an attempt's result keeps."""

import re

from msgspec.structs import replace

from sagactl.actions.command.capture import HEAD_BYTES
from sagactl.core.outcomes import Effect, Ending, Outcome
from sagactl.secrets.masking.screen import as_seen, without_colours
from sagactl.secrets.masking.vault import Vault

# For a body, for stdout and for stderr. Past it, a text is kept in part, and only to be read.
MAX_RESULT_BYTES = HEAD_BYTES
TOO_LONG = f"it is over the limit of {MAX_RESULT_BYTES // 2**20} MiB"
KEPT_CHARS = 16 * 2**10
_EXCERPT_CHARS = 200


def not_started(error: str) -> Outcome:
    return Outcome(Ending.UNBUILT, error=error)


def without_effect(outcome: Outcome) -> Outcome:
    """For a failed request that only reads, and so leaves nothing in doubt."""
    if outcome.effect is Effect.NONE and outcome.ending is not Ending.TAKEN:
        return outcome
    may_pass = outcome.retryable
    return replace(outcome, ending=Ending.UNAVAILABLE if may_pass else Ending.REJECTED)


def start_of_unfinished(text: str, vault: Vault) -> str:
    """What is kept of a text that broke off. Its end is left out, as it may be half a secret."""
    return vault.head(text, max(min(KEPT_CHARS, len(text) - vault.longest), 0))


def excerpt(text: str, vault: Vault) -> str:
    """The start of a text, on one line, to follow an error."""
    if "\x1b[" in text:
        text = without_colours(vault.mask(text))
    start = " ".join(vault.head(text, _EXCERPT_CHARS).split())
    return start and f": {start}{'…' if len(text) > _EXCERPT_CHARS else ''}"


def last_line(text: str, vault: Vault) -> str:
    """As `excerpt`, of a command's last line. A secret may span lines, so all are masked first."""
    lines = (as_seen(line).strip() for line in reversed(vault.mask(text).split("\n")))
    # A line of marks alone, such as the caret that psql points with, names no cause.
    return excerpt(next((line for line in lines if re.search(r"\w|\*\*\*", line)), ""), vault)
