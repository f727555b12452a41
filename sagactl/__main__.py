"""The process: made ready for a short life or a busy one, and ended at once."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn


def main() -> NoReturn:
    # The usual threshold collects dozens of times during imports alone, and frees nothing.
    gc.set_threshold(200_000, 4, 4)
    from sagactl.cli.main import run_command

    code = run_command(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    # All is closed by now. Tearing the interpreter down takes time, and the HTTP client's thread
    # can abort one that is half gone, which would lose the exit code.
    os._exit(code)


if __name__ == "__main__":
    main()
