"""What passes for a sed or an awk that only prints is given to the real ones."""

import random
import shlex
import subprocess

import pytest

from sagactl.actions.script.changes import changing_commands
from tests.support.services import find_program

# Scripts that only print, and what is put into them at random.
SEEDS = {
    "sed": ["s/a/b/", "s/[a]/b/g;s/a/b/", "/a/{s|a|b|;p}", "1,/[^a]/!d", "s/[[:alpha:]]//;/a/p"],
    "awk": ["{print $1}", 'NR > 0 {printf "%s", $1}', "/a|b/ {n++} END {print n}"],
}
PIECES = {
    "sed": [*"/[]^\\;\n {}|!", "w made", "w made", "e touch made"],
    "awk": [*'>|;\n(){}"/#', "\\\n", '"made"', '> "made"', '| "touch made"'],
}


def spoilt(name, chance):
    script = chance.choice(SEEDS[name])
    for piece in chance.choices(PIECES[name], k=chance.randint(1, 3)):
        at = chance.randint(0, len(script))
        script = script[:at] + piece + script[at:]
    return script


@pytest.mark.parametrize("through", [None, "busybox"])
@pytest.mark.parametrize("name", PIECES)
def test_a_script_that_passes_writes_no_file(tmp_path, name, through):
    program = [find_program(through), name] if through else [name]
    chance = random.Random(name)
    scripts = {spoilt(name, chance) for _ in range(1500)}
    suspects = sorted(script for script in scripts if "made" in script)
    passed = [each for each in suspects if changing_commands(shlex.join([name, each])) == []]
    assert 10 < len(passed) < len(suspects)
    for script in passed:
        subprocess.run([*program, script], input=b"a\n", capture_output=True, cwd=tmp_path)
        assert list(tmp_path.iterdir()) == [], script
