"""Which texts an expression has made of a secret, and how such a text is stored."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from hashlib import pbkdf2_hmac, sha512
from typing import TYPE_CHECKING

from msgspec import Struct

from sagactl.secrets.masking.spellings import SHORTEST_PIECE

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

# Starts a ciphertext. Those of format 2 are base64 alone.
_MARK = "~"
_PUNCTUATION = r"""[\s\0{}\[\],:"']+"""
_NO_SECRET = ("true", "false", "null", "none")
_SCALARS, _LISTS, _MAPPINGS = (str, int, Decimal), (list, tuple), (dict, Mapping)


class Derivation(Struct, frozen=True):
    """One evaluation of an expression."""

    # Its literals, and the values that it read.
    given: list[object]
    # The parts that it joined into longer texts, and last its value.
    made: list[object]


def texts_of(value: object, with_keys: bool) -> list[str]:
    """Its texts and numbers, at any depth."""
    return _add_texts((value,), with_keys, [])


def _add_texts(items: Iterable[object], with_keys: bool, texts: list[str]) -> list[str]:
    for item in items:
        if type(item) is str:
            texts.append(item)
        elif isinstance(item, _SCALARS):
            if not isinstance(item, bool):
                texts.append(str(item))
        elif isinstance(item, _LISTS):
            _add_texts(item, with_keys, texts)
        elif isinstance(item, _MAPPINGS):
            if with_keys:
                texts += map(str, item)
            _add_texts(item.values(), with_keys, texts)
    return texts


def secret_texts(
    derivation: Derivation, secrets: list[str], found_in: Callable[[str], list[str]]
) -> Iterator[str]:
    """`secrets` are those in what it was given. `found_in` must know each text once yielded."""
    given = "\0".join(texts_of(derivation.given, with_keys=True))
    public = _without(given, secrets).lower()
    public_texts = set(public.split("\0"))
    for text in texts_of(derivation.made, with_keys=False):
        bare = text.strip().lower()
        if len(bare) < SHORTEST_PIECE or bare in _NO_SECRET or bare in public_texts:
            continue
        if bare in public or text in (known := found_in(text)):
            continue
        # A text that only joins known secrets to public ones needs no mask of its own.
        rest = _without(text, known).lower()
        rest = _without(rest, [part for part in public_texts if part and part in rest])
        if re.sub(_PUNCTUATION, "", rest) or any(text in secret for secret in secrets):
            yield text


def _without(text: str, parts: list[str]) -> str:
    for part in sorted(parts, key=len, reverse=True):
        text = text.replace(part, "\0")
    return text


@lru_cache(maxsize=256)
def key_of(name: str, value: str) -> bytes:
    """Slow to make, so that what it encrypts is of little help in guessing the secret."""
    return pbkdf2_hmac("sha256", to_bytes(value), f"key of {name}".encode(), 20_000)


def encrypt(text: str, secret: bytes) -> str:
    """AES-SIV needs no randomness, so a text always gets the same token."""
    return _MARK + urlsafe_b64encode(_cipher(secret).encrypt(to_bytes(text), None)).decode()


def decrypt(code: str, secret: bytes) -> str | None:
    """None if it was encrypted under another secret."""
    if not code.startswith(_MARK):
        from sagactl.upgrades import derived_texts

        return derived_texts.decrypt(code, secret)
    from cryptography.exceptions import InvalidTag

    try:
        raw = _cipher(secret).decrypt(urlsafe_b64decode(code[1:]), None)
    except InvalidTag:
        return None
    return raw.decode(errors="surrogatepass")


def _cipher(secret: bytes) -> "AESSIV":
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(sha512(secret).digest())


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
