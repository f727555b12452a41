"""The tutorial's own file and commands print what the page shows."""

import os
import pty
import re
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

from tests.support.cli import ROOT, SAGACTL

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
PROMPT = "<prompt>"
VARYING = {
    r"\d{4}-\d\d-\d\dT[\d:.]+Z": "TIME",
    r"\b\d[\d.]*m?s\b": "DURATION",
    r"\S+@\S+": "USER",
    # The shell's notice of the killed job.
    r"(?m)^bash: .* Killed .*\n": "",
    # Columns are as wide as the durations in them.
    r"(?<=\S) +": " ",
    r"(?m) $": "",
}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def on_a_terminal(cli, commands):
    """Runs them in one shell, and returns what was drawn, with PROMPT before each one's part."""
    # The prompt must not change `$?` for the next command.
    script = f"prompt() {{ local code=$?; printf '{PROMPT}\\n'; return $code; }}\n"
    script += "".join(f"prompt\n{command}\n" for command in commands)
    path = f"{Path(SAGACTL).parent}:{os.environ['PATH']}"
    env = cli.env | {"PATH": path, "TERM": "xterm", "COLUMNS": "120", "LC_ALL": "C.UTF-8"}
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, 120))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(["bash", "-c", script], cwd=cli.folder, env=env, **streams):
        os.close(theirs)
        drawn = b""
        # Linux reports the end of a pseudo-terminal as an error.
        with suppress(OSError):
            while data := os.read(ours, 2**16):
                drawn += data
    os.close(ours)
    return drawn.decode()


def left_on_screen(drawn):
    """The live view redraws itself by erasing lines and moving up."""
    lines = [""]
    for piece in re.split(r"(\x1b\[[0-9;?]*[A-Za-z]|\r|\n)", drawn):
        if piece == "\n":
            lines.append("")
        elif piece == "\x1b[1A":
            lines.pop()
        elif piece == "\x1b[2K":
            lines[-1] = ""
        elif not piece.startswith(("\x1b", "\r")):
            lines[-1] += piece
    return "\n".join(lines)


def comparable(text):
    """Ids are numbered as they first appear, so that the page must show the right run."""
    ids = re.findall(r"^shop (\w{12})\b", text, re.MULTILINE)
    for number, run_id in enumerate(dict.fromkeys(ids)):
        text = text.replace(run_id, f"RUN{number}")
    for pattern, replacement in VARYING.items():
        text = re.sub(pattern, replacement, text)
    return text


def test_the_tutorial_prints_what_it_shows(cli):
    [saga] = blocks("yaml")
    cli.write(saga, "shop.yaml")
    shown = "".join(blocks("console"))
    commands = re.findall(r"^\$ (.*)", shown, re.MULTILINE)

    _, *outputs = left_on_screen(on_a_terminal(cli, commands)).split(f"{PROMPT}\n")

    pairs = zip(commands, outputs, strict=True)
    printed = "".join(f"$ {command}\n{output}" for command, output in pairs)
    assert comparable(printed) == comparable(shown)
