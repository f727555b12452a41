"""Which texts an expression has made of a secret, and how such a text is stored."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b, pbkdf2_hmac, shake_256
from typing import NamedTuple

from sagactl.secrets.masking.spellings import SHORTEST_PIECE

_NONCE_BYTES = 12
_PUNCTUATION = re.compile(r"""[\s\0{}\[\],:"']+""")
_NO_SECRET = ("true", "false", "null", "none")
_SCALARS, _LISTS, _MAPPINGS = (str, int, Decimal), (list, tuple), (dict, Mapping)


class Derivation(NamedTuple):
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
        if _PUNCTUATION.sub("", rest) or any(text in secret for secret in secrets):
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
    """The nonce is a keyed hash of the text, so it needs no randomness and also checks the key."""
    nonce = _nonce(raw := to_bytes(text), secret)
    return urlsafe_b64encode(nonce + _with_stream(raw, secret, nonce)).decode()


def decrypt(code: str, secret: bytes) -> str | None:
    """None if it was encrypted under another secret."""
    whole = urlsafe_b64decode(code)
    nonce = whole[:_NONCE_BYTES]
    raw = _with_stream(whole[_NONCE_BYTES:], secret, nonce)
    return raw.decode(errors="surrogatepass") if _nonce(raw, secret) == nonce else None


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _nonce(raw: bytes, secret: bytes) -> bytes:
    key = blake2b(secret, person=b"nonce").digest()
    return blake2b(raw, key=key, digest_size=_NONCE_BYTES).digest()


def _with_stream(raw: bytes, secret: bytes, nonce: bytes) -> bytes:
    stream = shake_256(blake2b(secret, person=b"stream").digest() + nonce).digest(len(raw))
    return (int.from_bytes(raw) ^ int.from_bytes(stream)).to_bytes(len(raw))
