"""The files and commands of the README and the guide print what their pages show."""

import os
import pty
import re
import select
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, README, blocks, save_files
from tests.services.fleet import nginx_config, write_program
from tests.services.test_haproxy import site  # noqa: F401
from tests.support.cli import ROOT, SAGACTL, wait_until
from tests.support.daemons import free_port, serving
from tests.support.services import find_program

GUIDE = ROOT / "docs/guide"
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
# The saga replaces a whole line.
SITE = "root current; error_page 404 /missing;\n  client_max_body_size 1m;\n"


def on_a_terminal(cli, commands):
    """Runs them in one shell, and returns what was drawn, with PROMPT before each one's part."""
    # The prompt must not change `$?` for the next command.
    script = f"prompt() {{ local code=$?; printf '{PROMPT}\\n'; return $code; }}\n"
    script += "".join(f"prompt\n{command}\n" for command in commands)
    path = f"{Path(SAGACTL).parent}:{cli.env['PATH']}"
    env = cli.env | {"PATH": path, "TERM": "xterm", "COLUMNS": "120", "LC_ALL": "C.UTF-8"}
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, 120))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(["bash", "-c", script], cwd=cli.folder, env=env, **streams):
        os.close(theirs)
        drawn = b""
        # Linux reports the end of a pseudo-terminal as an error.
        with suppress(OSError):
            # A command that asks a question would wait for ever.
            while select.select([ours], [], [], 60)[0] and (data := os.read(ours, 2**16)):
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
    ids = re.findall(r"^(?:\w+|  run:) +([0-9a-z]{12})\b", text, re.MULTILINE)
    for number, run_id in enumerate(dict.fromkeys(ids)):
        text = text.replace(run_id, f"RUN{number}")
    for pattern, replacement in VARYING.items():
        text = re.sub(pattern, replacement, text)
    return text


def assert_alike(printed, shown):
    """A line of only `…` on the page stands for some lines of one command's output."""
    pattern = r"(?:(?!\$ ).*\n)+".join(map(re.escape, re.split(r"(?m)^…\n", shown)))
    if not re.fullmatch(pattern, printed):
        assert printed == shown


def replaced(text, pairs):
    for old, new in pairs:
        text = text.replace(old, new)
    return text


def replay(cli, page, real=None, part=slice(None)):
    """`real` maps each address on the page to that of one of the test's own servers."""
    real = real or {}
    cli.env["XDG_STATE_HOME"] = str(cli.folder / ".state")
    shown = "".join(blocks(page, "console")[part])
    commands = re.findall(r"^\$ (.*)", shown, re.MULTILINE)
    for file in save_files(page, cli.folder):
        file.write_text(replaced(file.read_text("utf-8"), real.items()), "utf-8")

    drawn = on_a_terminal(cli, [replaced(command, real.items()) for command in commands])

    screen = left_on_screen(drawn).replace(str(cli.folder), "/srv/demo")
    screen = replaced(screen, [(new, old) for old, new in real.items()])
    _, *outputs = screen.split(f"{PROMPT}\n")
    pairs = zip(commands, outputs, strict=True)
    printed = "".join(f"$ {command}\n{output}" for command, output in pairs)
    assert_alike(comparable(printed), comparable(shown))


@pytest.fixture
def quota(server):
    """The quota that the guide's API keeps."""
    quota = {"gigabytes": 100}

    def answer(handler):
        if handler.seen.headers["Authorization"] != "Bearer s3cret-token":
            return 401
        if handler.seen.method == "PATCH":
            quota.update(handler.seen.json)
        return 200, {"/quotas/acme": quota, "/usage/acme": {"gigabytes": 80}}[handler.seen.path]

    server.default = answer
    return quota


def test_each_page_with_a_transcript_has_a_test_here():
    pages = [page for page in PAGES if page == README or page.parent == GUIDE]
    tests = {f"test_{page.stem.lower()}" for page in pages if blocks(page, "console")}
    assert {test.replace("-", "_") for test in tests} <= globals().keys()


def test_readme(cli):
    nginx, port = Path(find_program("nginx", "/usr/sbin")), free_port()
    config = cli.write(nginx_config(port, SITE), "nginx.conf")
    before = config.read_text()
    cli.write("ok", "releases/v1/health")
    cli.write("no such page", "releases/v2/missing")
    (cli.folder / "current").symlink_to("releases/v1")
    write_program(cli.folder / "bin/nginx", f'echo "$*" >> calls; exec {nginx} -e log "$@"')
    cli.env["PATH"] = f"{cli.folder}/bin:{cli.env['PATH']}"

    with serving([nginx, "-e", "log", "-p", ".", "-c", config], port, cwd=cli.folder):
        wait_until((cli.folder / "nginx.pid").exists)
        replay(cli, README, {"127.0.0.1:8080": f"127.0.0.1:{port}"})

    assert (config.read_text(), cli.lines("current/health")) == (before, ["ok"])
    assert [call.split()[-1] for call in cli.lines("calls")] == ["reload", "reload"]


def test_first_saga(cli):
    replay(cli, GUIDE / "first-saga.md")


@pytest.mark.slow
def test_changing_what_exists(cli, server, quota):
    replay(cli, GUIDE / "changing-what-exists.md", {"http://127.0.0.1:8080": server.url})
    assert quota == {"gigabytes": 100}


@pytest.mark.slow
def test_rolling_out(cli, site):  # noqa: F811
    before = site.state()
    site.new.on("GET /health", 200, (503, "no database"))
    ssh = f'exec {find_program("ssh")} -F {cli.folder}/ssh_config "$@"'
    write_program(cli.folder / "bin/ssh", ssh)
    cli.env["PATH"] = f"{cli.folder}/bin:{cli.env['PATH']}"
    real = {f"lb{number}": host.address for number, host in enumerate(site.hosts, 1)}
    real |= {"8080": str(site._port), "10.0.0.5:8000": site.new.url.removeprefix("http://")}

    replay(cli, GUIDE / "rolling-out.md", real)

    assert site.state() == before
    assert [points.count("reloaded") for points in site.points()] == [2, 2]


@pytest.mark.slow
def test_stuck_run(cli, server, quota):
    for earlier in ("first-saga.md", "changing-what-exists.md"):
        save_files(GUIDE / earlier, cli.folder)
    replay(cli, GUIDE / "stuck-run.md", part=slice(0, 2))

    cli.env |= {"API_URL": server.url, "API_TOKEN": "s3cret-token"}
    cli("run", "quota.yaml", "-i", "gigabytes=500", code=0)
    quota["gigabytes"] = 750
    replay(cli, GUIDE / "stuck-run.md", part=slice(2, None))
    assert quota == {"gigabytes": 750}


@pytest.mark.slow
def test_proving_a_rollback(cli):
    replay(cli, GUIDE / "proving-a-rollback.md")
