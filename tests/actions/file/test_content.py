import random
import subprocess

import pytest

from sagactl.actions.file.checksums import checksum
from sagactl.actions.file.content import with_line


@pytest.mark.parametrize("size", [0, 255, 256, 70_000])
def test_the_checksum_for_a_host_without_sha256sum_is_that_of_cksum(size):
    data = random.Random(size).randbytes(size)
    crc, length = subprocess.check_output(["cksum"], input=data).decode().split()
    assert checksum([data[:100], data[100:]], False) == (int(length), crc)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"", b"a=1\n"),
        (b"b", b"b\na=1\n"),
        (b"a=0", b"a=1"),
        (b"a=0\n\xff\na=2\n", b"a=1\n\xff\na=1\n"),
        (b"b\r\n", b"b\r\na=1\r\n"),
        (b"a=0\r\nb\r\n", b"a=1\r\nb\r\n"),
    ],
)
def test_a_line_is_replaced_or_added_and_all_else_is_kept(old, new):
    assert with_line(old, "a=1", "^a=.$") == new
    assert with_line(new, "a=1", "^never") == new
