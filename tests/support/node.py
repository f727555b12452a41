"""Scripts that use the npm packages which .ci/install-servers installs."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.services import find_program


def node_modules():
    program = Path(find_program("asl-validator")).resolve()
    return next(folder for folder in program.parents if folder.name == "node_modules")


@contextmanager
def node_script(file):
    """Gives a function that sends the script a line of JSON, and returns the line that it says."""
    with subprocess.Popen(
        [find_program("node"), file],
        env=os.environ | {"NODE_PATH": str(node_modules())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:

        def ask(**request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            yield ask
        finally:
            process.kill()
