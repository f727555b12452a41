"""Opens the texts that format 2 encrypted, with a cipher made of BLAKE2 and SHAKE."""

from base64 import urlsafe_b64decode
from hashlib import blake2b, shake_256

_NONCE_BYTES = 12


def decrypt(code: str, secret: bytes) -> str | None:
    """None under another secret: the nonce is a keyed hash of the text, and so checks the key."""
    whole = urlsafe_b64decode(code)
    nonce, sealed = whole[:_NONCE_BYTES], whole[_NONCE_BYTES:]
    stream = shake_256(blake2b(secret, person=b"stream").digest() + nonce).digest(len(sealed))
    raw = (int.from_bytes(sealed) ^ int.from_bytes(stream)).to_bytes(len(sealed))
    key = blake2b(secret, person=b"nonce").digest()
    is_sound = blake2b(raw, key=key, digest_size=_NONCE_BYTES).digest() == nonce
    return raw.decode(errors="surrogatepass") if is_sound else None
