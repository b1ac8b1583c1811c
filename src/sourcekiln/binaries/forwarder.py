"""A library that holds nothing and needs another: what a link would be, in a wheel, which has no links."""

import struct

_HEADERS = 64 + 3 * 56
_NEEDED, _HASH, _STRINGS, _SYMBOLS, _STRINGS_SIZE, _SYMBOL_SIZE = 1, 4, 5, 6, 10, 11
_LOAD, _DYNAMIC, _STACK = 1, 2, 0x6474E551
_READ_WRITE = 6


def forwarder(header: bytes, needed: str) -> bytes:
    """`header` is the other's, of 64-bit ELF. `dlsym` on this one finds the other's symbols."""
    strings = b"\0" + needed.encode() + b"\0"
    hash_at = _HEADERS + 7 * 16
    tags = (_NEEDED, 1, _HASH, hash_at, _SYMBOLS, hash_at + 16, _STRINGS, hash_at + 40)
    dynamic = struct.pack("<14Q", *tags, _STRINGS_SIZE, len(strings), _SYMBOL_SIZE, 24, 0, 0)
    body = dynamic + struct.pack("<4I24x", 1, 1, 0, 0) + strings
    segments = ((_LOAD, 0, _HEADERS + len(body), 1 << 16), (_DYNAMIC, _HEADERS, len(dynamic), 8), (_STACK, 0, 0, 16))
    table = (
        struct.pack("<2I6Q", kind, _READ_WRITE, at, at, at, size, size, align) for kind, at, size, align in segments
    )
    return header[:24] + struct.pack("<3Q4s6H", 0, 64, 0, header[48:52], 64, 56, 3, 64, 0, 0) + b"".join(table) + body
