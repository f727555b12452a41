"""The sample sagas' stand-ins, in a folder of the test's own."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.cli import ROOT

SAGAS = ROOT / "sagas"


class Standins:
    """Points the sagas that `cli` runs at this folder. End with `stop`."""

    def __init__(self, cli):
        self.folder = cli.folder / "demo"
        self.world = self.folder / "world"
        # The first `python3` on the path may be a slow shim.
        path = os.pathsep.join([str(Path(sys.executable).parent), cli.env["PATH"]])
        cli.env |= {"SAGACTL_DEMO_DIR": str(self.folder), "PATH": path}
        self._env = cli.env

    def __call__(self, *arguments):
        # With no site-packages, as on a machine that has only Python.
        command = [sys.executable, "-S", SAGAS / "standins", *arguments]
        return subprocess.check_output(command, env=self._env, text=True, timeout=60).strip()

    def state(self, *prefixes):
        return [line for line in self("state").splitlines() if line.startswith(prefixes or "")]

    def calls(self, prefix):
        """The requests and commands so far that start so."""
        lines = (self.folder / "log").read_text().splitlines()
        return [line for line in lines if line.startswith(prefix)]

    def stop(self):
        if self.world.exists():
            self("mend")  # Lets a slowed migration end.
            self("stop")
