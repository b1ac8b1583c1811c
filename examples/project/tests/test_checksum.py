import zlib

import checksum


def test_it_agrees_with_zlib() -> None:
    data = bytes(range(256)) * 100
    assert checksum.adler32(data) == zlib.adler32(data)
