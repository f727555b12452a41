"""What is at a path, as a reading reports it and as a step wants it."""

import stat
from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

FILE, LINK, DIRECTORY, ABSENT, OTHER = "file", "link", "directory", "absent", "special file"
_TYPES = {"-": FILE, "l": LINK, "d": DIRECTORY}
_SPECIAL_BITS = {2: stat.S_ISUID, 5: stat.S_ISGID, 8: stat.S_ISVTX}


class State(NamedTuple):
    type: str
    mode: int = 0
    # Numbers. What a step wants may have names instead, and is empty where anything will do.
    owner: str = ""
    group: str = ""
    size: int = 0
    # SHA-256, or `cksum`'s on a host that has no sha256sum.
    checksum: str = ""
    link: str = ""
    # It has an ACL or a security label, which only `cp -a` carries along.
    has_attributes: bool = False

    @classmethod
    def read(cls, seen: str) -> "State":
        """From the shell's description: `ls`'s mode, owner and group, and then the content."""
        if seen == ABSENT:
            return cls(ABSENT)
        letters, owner, group, rest = [*seen.split(" ", 3), ""][:4]
        state = cls(_TYPES.get(letters[0], OTHER), _mode(letters[1:10]), owner, group)
        if state.type == LINK:
            return state._replace(mode=0, link=rest)
        size, _, checksum = rest.partition(" ")
        return state._replace(
            size=int(size or 0), checksum=checksum, has_attributes=len(letters) > 10
        )

    @classmethod
    def of(cls, result: Mapping[str, object]) -> "State":
        return cls.read(str(result["seen"]))

    @property
    def identity(self) -> str:
        """The same for the same content, whatever its mode and its owner. It fits on a line."""
        link = sha256(self.link.encode(errors="surrogateescape")).hexdigest() if self.link else ""
        return f"{self.type} {self.checksum or link}".strip()

    def fields(self) -> dict[str, object]:
        """Those that its type has."""
        own: dict[str, dict[str, object]] = {
            FILE: {"mode": f"{self.mode:04o}", "size": self.size, "checksum": self.checksum},
            LINK: {"link": self.link},
        }
        owners = {"owner": self.owner, "group": self.group}
        more = own.get(self.type, {"mode": f"{self.mode:04o}"}) | owners
        return {"type": self.type} | ({} if self.type == ABSENT else more)


def _mode(letters: str) -> int:
    plain = sum(256 >> place for place, letter in enumerate(letters) if letter not in "-ST")
    return plain + sum(bit for place, bit in _SPECIAL_BITS.items() if letters[place] in "sStT")
