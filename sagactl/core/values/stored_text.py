"""The long texts of results, which stay in the journal until something reads them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from sagactl.core.events import Event
from sagactl.core.outcomes import EFFECTS
from sagactl.errors import JournalError
from sagactl.secrets.masking.tokens import TOKEN, shown
from sagactl.secrets.masking.vault import ChangedSecretError, Vault

T = TypeVar("T")

TEXT_FIELDS: tuple[Literal["text", "stdout", "stderr"], ...] = ("text", "stdout", "stderr")
SHORTEST_STORED_CHARS = 2048


class StoredText:
    """Takes a text's place in a result."""

    __slots__ = ("load", "tokens")

    def __init__(self, load: Callable[[], str], tokens: Sequence[str] = ()) -> None:
        # It raises a `JournalError` rather than give another text than was stored.
        self.load = load
        # Those that it holds, so that a changed secret is noticed without reading it.
        self.tokens = tokens


@lru_cache(maxsize=8)
def read_often(text: StoredText) -> str:
    """So that a loop does not load the same reply again for each item."""
    return text.load()


def texts_in(event: Event, kind: type[T]) -> dict[str, T]:
    """Those of an attempt's texts that are held as this kind of value."""
    result = event.data.get("result") if event.type in EFFECTS else None
    return {f: result[f] for f in TEXT_FIELDS if isinstance(result.get(f), kind)} if result else {}


def long_texts_in(event: Event) -> dict[str, str]:
    """Those to store apart. A vault needs every sensitive one at hand, in order to mask it."""
    if "sensitive" in event.data:
        return {}
    return {f: t for f, t in texts_in(event, str).items() if len(t) >= SHORTEST_STORED_CHARS}


def with_fields(event: Event, fields: Mapping[str, object]) -> Event:
    if not fields:
        return event
    return replace(event, data=event.data | {"result": {**event.data["result"], **fields}})


def loaded(event: Event) -> Event:
    return with_fields(event, {f: text.load() for f, text in texts_in(event, StoredText).items()})


class Unsealing(Struct, frozen=True):
    """What a text's tokens stand for, settled now: a vault may later learn other values."""

    meanings: dict[str, str]

    @classmethod
    def of(cls, text: StoredText, vault: Vault) -> "Unsealing":
        return cls({token: vault.unseal(token) for token in text.tokens})

    def now(self, sealed: str) -> str:
        return TOKEN.sub(lambda t: self.meanings[t[0]], sealed) if self.meanings else sealed

    def later(self, text: StoredText) -> StoredText:
        return StoredText(lambda: self.now(text.load())) if self.meanings else text


def unsealed(event: Event, vault: Vault) -> Event:
    """As `Vault.unseal_event`, which is shown only the tokens of each stored text."""
    if not (texts := texts_in(event, StoredText)):
        return vault.unseal_event(event)
    tokens = {field: "".join(text.tokens) for field, text in texts.items()}
    event = vault.unseal_event(with_fields(event, tokens))
    return with_fields(event, {field: _unsealed(text, vault) for field, text in texts.items()})


def _unsealed(text: StoredText, vault: Vault) -> StoredText:
    try:
        return Unsealing.of(text, vault).later(text)
    except ChangedSecretError:
        # The vault has marked it as incomplete, so no expression is given it.
        return StoredText(lambda: shown(text.load()))


class Losses:
    """For showing many texts: one that is damaged must not keep people from the others."""

    def __init__(self) -> None:
        self.errors: list[str] = []

    def loaded(self, event: Event) -> Event:
        """A text that is lost is empty, and marked as incomplete."""
        fields: dict[str, object] = {}
        lost = {}
        for field, text in texts_in(event, StoredText).items():
            try:
                fields[field] = text.load()
            except JournalError as error:
                fields[field], lost[field] = "", str(error)
        if lost:
            self.errors += lost.values()
            fields["incomplete"] = event.data["result"].get("incomplete", {}) | lost
        return with_fields(event, fields)

    def report(self) -> None:
        if self.errors:
            more = f", as are {len(self.errors) - 1:,} more" if self.errors[1:] else ""
            raise JournalError(self.errors[0] + more)
