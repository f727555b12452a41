"""Which of a saga's steps a run is to take. `leaving_out.py` makes a definition obey it."""

from collections.abc import Iterable

from msgspec import Struct

from sagactl.errors import UsageError


class Choice(Struct, frozen=True):
    first: str | None = None
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()

    @classmethod
    def of(cls, first: str | None, only: Iterable[str], skip: Iterable[str]) -> "Choice | None":
        """None stands for every step."""
        choice = cls(first, _names(only), _names(skip))
        if first is not None and choice.only:
            raise UsageError("give either --from or --only")
        return None if choice == cls() else choice

    @classmethod
    def from_text(cls, text: str) -> "Choice":
        words = text.split()
        given = dict(zip(words[::2], words[1::2], strict=True))
        only, skip = (_names(given.get(option, "").split()) for option in ("--only", "--skip"))
        return cls(given.get("--from"), only, skip)

    def to_text(self) -> str:
        """As it is stored and shown: the options that give it."""
        given = {"from": self.first, "only": ",".join(self.only), "skip": ",".join(self.skip)}
        return " ".join(f"--{option} {names}" for option, names in given.items() if names)


def _names(texts: Iterable[str]) -> tuple[str, ...]:
    """An empty name stays, to be refused: `--only "$UNSET"` must not mean every step."""
    texts = [texts] if isinstance(texts, str) else texts
    return tuple(sorted({name.strip() for text in texts for name in text.split(",")}))
