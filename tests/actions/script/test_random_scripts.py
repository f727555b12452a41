"""No script that changed its folder passes for clean, wherever it runs."""

import os
import random
from collections import Counter

import pytest

from sagactl.actions.command import invocation
from sagactl.core.outcomes import Ending
from sagactl.core.rendered import Command, Remote
from tests.support.attempts import attempt
from tests.support.random_scripts import contents, furnish, random_script, with_remarks
from tests.support.services import find_program
from tests.support.sshd import sshd as sshd

COUNT = int(os.environ.get("SAGACTL_SCRIPTS", "24"))
SEED = os.environ.get("SAGACTL_SEED", "0")


def check(tmp_path, name, least_clean, remote=None):
    def run(lines, folder):
        script, before = "\n".join(lines), furnish(folder)
        command = Command(script, {}, {}, str(folder), None, remote)
        # BusyBox can spin for good after an unset variable in a here-document's substitution.
        kind = "ssh" if remote else "shell"
        outcome = attempt(kind, command, tmp_path, watched_script=script, timeout_s=10)
        has_failed = outcome.result["exit_code"] in range(1, 128)
        return has_failed, contents(folder) != before, outcome.ending is Ending.HALFWAY

    seen, wrong = Counter(), []
    for number in range(COUNT):
        chance = random.Random(f"{SEED} {name} {number}")
        lines = random_script(chance)
        has_failed, has_changed, is_halfway = run(lines, tmp_path / f"{number}")
        if not has_failed:
            continue
        seen[has_changed, is_halfway] += 1
        if has_changed and not is_halfway:
            wrong.append(("passed for clean", lines))
        # What runs side by side may end differently each time.
        if not {"&", "|", "<("} & set(" ".join(lines).split()):
            remarked = with_remarks(lines, chance)
            again = run(remarked, tmp_path / f"{number}-again")
            if again[:2] == (True, has_changed) and again[2] != is_halfway:
                wrong.append(("a remark changed the verdict", remarked))
    print(f"{name}, by (changed, halfway): {dict(seen)}")
    assert wrong == []
    assert seen[True, True]
    assert seen[False, False] >= least_clean * (seen[False, False] + seen[False, True])


@pytest.mark.slow
def test_under_bash(tmp_path):
    check(tmp_path, "bash", 0.5)


@pytest.mark.parametrize("name", ["dash", pytest.param("busybox", marks=pytest.mark.slow)])
def test_under_sh(tmp_path, monkeypatch, name):
    (tmp_path / "sh").symlink_to(find_program(name))
    monkeypatch.setattr(invocation, "shell", lambda: [str(tmp_path / "sh"), "-eu"])
    check(tmp_path, name, 0.3)


@pytest.mark.slow
def test_over_ssh(tmp_path, sshd):
    check(tmp_path, "ssh", 0.5, Remote("web1", config=str(sshd.client_config)))
