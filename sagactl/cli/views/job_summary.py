"""Under GitHub Actions, adds a run's ending to the job's summary page."""

import os
from collections.abc import Sequence
from contextlib import suppress

from sagactl.reports.lines import Line, unstyled

# GitHub drops a summary of over 1 MiB whole.
_LARGEST_BYTES = 900 * 2**10


def add_to_job_summary(status: str, lines: Sequence[Line]) -> None:
    if file := os.environ.get("GITHUB_STEP_SUMMARY"):
        # Indented, it is a code block that nothing inside can close.
        block = "".join(f"    {unstyled(line)[:2000]}\n" for line in lines)
        with suppress(OSError), open(file, "a", encoding="utf-8") as summary:
            if summary.tell() < _LARGEST_BYTES:
                summary.write(f"### sagactl: {status}\n\n{block}\n")
