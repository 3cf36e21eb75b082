"""Where a file takes room on its disk: for its data, and for what it has reserved. The rest is holes."""

import errno
import heapq
import os
from collections.abc import Iterable, Iterator

from unstuck_mover.files import linux

Range = tuple[int, int]  # from an offset, and up to another
_PAGE = 4096
_FAR = 1 << 62


def in_pages(size: int) -> int:
    return size + -size % _PAGE


def has_surplus(found: os.stat_result) -> bool:
    """Whether it takes more room than its content and the list of its extents explain."""
    return found.st_blocks * 512 > found.st_size + 4 * _PAGE + found.st_size // _PAGE


def allocated(descriptor: int, start: int = 0, end: int = _FAR) -> Iterator[Range]:
    """In order, and in whole pages. No data lies outside of these."""
    found = os.fstat(descriptor)
    if found.st_blocks * 512 >= found.st_size and not has_surplus(found):
        return _joined([(0, found.st_size)], start, end)
    if linux.is_room_beyond_end_a_guess(descriptor):
        end = min(end, in_pages(found.st_size))
    # To seek a hole can take a pass over all of a large file, so that is spared where there is none.
    if next(_joined(linux.mapped(descriptor, start, end), start, end), None) == (start, end):
        return iter([(start, end)])
    return _joined(heapq.merge(linux.mapped(descriptor, start, end), _data(descriptor, start, end)), start, end)


def _data(descriptor: int, start: int, end: int) -> Iterator[Range]:
    try:
        while (start := os.lseek(descriptor, start, os.SEEK_DATA)) < end:
            yield start, (start := os.lseek(descriptor, start, os.SEEK_HOLE))
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise


def _joined(ranges: Iterable[Range], start: int, end: int) -> Iterator[Range]:
    return joined((max(first - first % _PAGE, start), min(in_pages(last), end)) for first, last in ranges)


def joined(ranges: Iterable[Range]) -> Iterator[Range]:
    """They come in the order of their starts. Those that touch become one, and empty ones go."""
    start = end = 0
    for first, last in ranges:
        if first > end:
            if start < end:
                yield start, end
            start = first
        end = max(end, first, last)
    if start < end:
        yield start, end


def without(ranges: Iterable[Range], others: Iterable[Range]) -> Iterator[Range]:
    rest = iter(others)
    first, last = next(rest, (_FAR, _FAR))
    for start, end in ranges:
        while start < end:
            if last <= start:
                first, last = next(rest, (_FAR, _FAR))
                continue
            if start < first:
                yield start, min(first, end)
            start = last
