"""The shop's SQLite database, and `db`, the tool that looks after it."""

import json
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import home

_LIVE = home.WORLD / "shop.db"
_BACKUPS = home.WORLD / "backups"
_MAINTENANCE = home.WORLD / "maintenance"
_SEED = """
BEGIN;
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
INSERT INTO customers (name) VALUES ('Ada Lovelace'), ('Grace Hopper'), ('Alan Turing');
PRAGMA user_version = 1;
COMMIT;
"""
_SLOW_MIGRATION_S = 120


def seed(world: Path) -> None:
    (world / _BACKUPS.name).mkdir()
    with closing(sqlite3.connect(world / _LIVE.name)) as db:
        db.executescript(_SEED)


def state() -> list[str]:
    with closing(sqlite3.connect(_LIVE)) as db:
        dump = [f"db {line}" for line in db.iterdump() if line.startswith(("CREATE", "INSERT"))]
    return [f"db {_inspect(_LIVE)}", f"db maintenance {_MAINTENANCE.exists()}", *dump]


def main(*arguments: str) -> None:
    match arguments:
        case ["inspect"]:
            print(_inspect(_LIVE))
        case ["inspect", name]:
            print(_inspect(_backup(name)))
        case ["maintenance", "on"]:
            _MAINTENANCE.touch()
        case ["maintenance", "off"]:
            _MAINTENANCE.unlink(missing_ok=True)
        case ["backup", name]:
            _copy(_LIVE, _BACKUPS / name)
        case ["restore", name]:
            _copy(_backup(name), _LIVE)
        case ["migrate"]:
            _migrate(sys.stdin.read())
        case _:
            sys.exit("db: inspect [BACKUP], maintenance on|off, backup NAME, restore NAME, migrate")


def _backup(name: str) -> Path:
    # SQLite would take a missing file for an empty database.
    if not (_BACKUPS / name).exists():
        sys.exit(f"there is no backup {name}")
    return _BACKUPS / name


def _inspect(path: Path) -> str:
    questions = {
        "integrity": "PRAGMA integrity_check",
        "version": "PRAGMA user_version",
        "rows": "SELECT count(*) FROM customers",
    }
    with closing(sqlite3.connect(path)) as db:
        return json.dumps({name: db.execute(sql).fetchone()[0] for name, sql in questions.items()})


def _copy(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def _migrate(script: str) -> None:
    with closing(sqlite3.connect(_LIVE, isolation_level=None)) as db:
        try:
            db.executescript(script)
        except sqlite3.Error as error:
            sys.exit(str(error))
        if home.has_trouble("lost-rows"):
            db.execute("DELETE FROM customers WHERE id = 1")
    give_up_at = time.monotonic() + _SLOW_MIGRATION_S
    while home.has_trouble("slow-migration") and time.monotonic() < give_up_at:
        time.sleep(0.05)
