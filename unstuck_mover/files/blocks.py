"""A file's content as digests, one for each block. They are read, sent and stored one segment at a time.

A hole counts as zeros, and so does all that lies beyond the end of a file.
"""

import os
from collections.abc import Iterable

from xxhash import xxh3_128_digest

from unstuck_mover.files import layout
from unstuck_mover.files.layout import Range

BLOCK = 16 << 10
SEGMENT = 4 << 20
ZEROS = xxh3_128_digest(bytes(BLOCK))
_DIGEST = len(ZEROS)


def read(descriptor: int, start: int, end: int, parts: Iterable[Range] | None = None) -> memoryview:
    """In whole blocks. If `parts` are given, only they are read."""
    length = max(end - start, 0)
    content = memoryview(bytearray(length + -length % BLOCK))
    for first, last in [(start, end)] if parts is None else parts:
        last = min(last, end)
        while first < last and (got := os.preadv(descriptor, [content[first - start : last - start]], first)):
            first += got
    return content


def digests_of(content: memoryview) -> bytes:
    return b"".join([xxh3_128_digest(content[at : at + BLOCK]) for at in range(0, len(content), BLOCK)])


def part_of(digests: bytes, start: int, end: int) -> bytes:
    return digests[start // BLOCK * _DIGEST : end // BLOCK * _DIGEST]


def differing(digests: bytes, known: bytes) -> list[Range]:
    """The blocks of `digests` that `known` does not have, in bytes from the start of the segment."""
    if digests == known:
        return []
    known += ZEROS * ((len(digests) - len(known)) // _DIGEST)
    places = (at for at in range(0, len(digests), _DIGEST) if digests[at : at + _DIGEST] != known[at : at + _DIGEST])
    return list(layout.joined((at // _DIGEST * BLOCK, at // _DIGEST * BLOCK + BLOCK) for at in places))


def segments_of(descriptor: int) -> list[Range]:
    """The numbers of those that are more than a hole."""
    return list(layout.joined((start // SEGMENT, -(-end // SEGMENT)) for start, end in layout.allocated(descriptor)))
