"""The checksum that a host's own program would give."""

import hashlib
import zlib
from collections.abc import Iterable

_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def checksum(chunks: Iterable[bytes], has_sha256: bool) -> tuple[int, str]:
    """With the size."""
    size, digest, crc = 0, hashlib.sha256(), 0xFFFFFFFF
    for chunk in chunks:
        size += len(chunk)
        if has_sha256:
            digest.update(chunk)
        else:
            crc = zlib.crc32(chunk.translate(_MIRRORED), crc)
    if has_sha256:
        return size, digest.hexdigest()
    # `cksum`'s is zlib's with all bits mirrored, over the data and then its length.
    length = size.to_bytes((size.bit_length() + 7) // 8, "little")
    return size, str(int(f"{zlib.crc32(length.translate(_MIRRORED), crc):032b}"[::-1], 2))
