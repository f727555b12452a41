"""Lets a runner adopt a command that the first release started."""

import re

# Its processes have no attempt id in their environment, and are known only by their key.
KEY_IN_ENVIRONMENT = re.compile(rb"\0SAGA_IDEMPOTENCY_KEY=([^\0]*)")


def current_status(data: bytes) -> bytes:
    """Its status file held only the process id and then the exit code.

    It noted no secrets, and lists none here, so that its output is still usable.
    """
    numbers = [line for line in data.split(b"\n")[:-1] if line.isdigit()]
    lines = [b"waiting", b"starting", *numbers[:1]]
    lines += [b"stopped"] if b"stopped\n" in data else [b"ended " + code for code in numbers[1:2]]
    return b"\n".join(lines) + b"\n"
