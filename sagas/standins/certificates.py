"""A certificate authority, and forty hosts that are folders. A certificate is a line of JSON."""

import json
import os
import sys
from datetime import date, timedelta
from pathlib import Path

import home

_VALID = home.WORLD / "valid"
_REVOKED = home.WORLD / "revoked"
_HOSTS = home.WORLD / "hosts"
# A host's web server keeps serving the certificate that it last loaded.
_HOST_COMMANDS = "reload() { cp site.crt serving; }"


def seed(world: Path) -> None:
    certificate = _certificate("first", days=10)
    (world / _REVOKED.name).mkdir()
    (world / _VALID.name).mkdir()
    (world / _VALID.name / "first").write_text(certificate)
    for number in range(1, 41):
        host = world / _HOSTS.name / f"web{number:02}"
        host.mkdir(parents=True)
        for name in ("site.crt", "serving"):
            (host / name).write_text(certificate)


def state() -> list[str]:
    files = [*sorted(_VALID.iterdir()), *sorted(_HOSTS.glob("*/*"))]
    return [f"{file.relative_to(home.WORLD)} {file.read_text()}" for file in files]


def ca(*arguments: str) -> None:
    match arguments:
        case ["oldest"]:
            valid = [json.loads(file.read_text()) for file in _VALID.iterdir()]
            oldest = min(valid, key=lambda certificate: certificate["expires"])
            days_left = (date.fromisoformat(oldest["expires"]) - date.today()).days
            print(json.dumps({"serial": oldest["serial"], "days_left": days_left}))
        case ["issue", serial]:
            if (_REVOKED / serial).exists():
                sys.exit(f"{serial} has been revoked")
            if not (_VALID / serial).exists():
                (_VALID / serial).write_text(_certificate(serial, days=90))
            print((_VALID / serial).read_text())
        case ["revoke", serial]:
            (_REVOKED / serial).touch()
            (_VALID / serial).unlink(missing_ok=True)
        case _:
            sys.exit("ca: oldest, issue SERIAL, revoke SERIAL")


def list_hosts() -> None:
    print(*sorted(host.name for host in _HOSTS.iterdir()), sep="\n")


def ssh(host: str, script: str) -> None:
    """Runs the script in the host's folder, and exits 255 as ssh does when the link drops."""
    os.chdir(_HOSTS / host)
    if home.has_trouble(f"{host}-vanishes"):
        # It goes away at the worst moment: as soon as it has been sent a new certificate.
        if Path("site.crt").read_text() != Path("serving").read_text():
            print(f"no route to {host}", file=sys.stderr)
            sys.exit(255)
        script += "\ncmp -s site.crt serving || { echo connection lost >&2; exit 255; }"
    os.execvp("sh", ["sh", "-ec", f"{_HOST_COMMANDS}\n{script}"])


def _certificate(serial: str, days: int) -> str:
    return json.dumps({"serial": serial, "expires": str(date.today() + timedelta(days))})
