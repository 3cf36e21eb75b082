"""The system calls that Python's `os` lacks."""

import ctypes
import errno
import fcntl
import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

EXT4, XFS, BTRFS = 0xEF53, 0x58465342, 0x9123683E
RESERVE, PUNCH = 1, 3  # modes of fallocate, both of which keep the size
_UNSUPPORTED = (errno.ENOTSUP, errno.ENOTTY, errno.ENOSYS, errno.EINVAL)
_FIEMAP, _GET_FLAGS, _SET_FLAGS, _GET_XFLAGS = 0xC020660B, 0x80086601, 0x40086602, 0x801C581F
_XFLAG_PREALLOC, _SYNC_FILE_RANGE_WRITE = 2, 2
_MAP, _EXTENT = struct.Struct("QQIIII"), struct.Struct("Q8xQ32x")
_EXTENTS_AT_ONCE = 128
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t


def _checked(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def opened(path: bytes, flags: int = os.O_RDONLY) -> Iterator[int]:
    """A running replica may have put a link or a pipe in the file's place."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def path_of(descriptor: int) -> bytes:
    """Where it is now, with no link on the way."""
    return os.readlink(b"/proc/self/fd/%d" % descriptor)


def flush(folder: bytes) -> None:
    """All of its file system."""
    with opened(folder) as descriptor:
        _checked(_libc.syncfs(descriptor))


def begin_flush(descriptor: int, start: int, length: int) -> None:
    """It does not wait, and leaves any error to the flush."""
    _libc.sync_file_range(descriptor, ctypes.c_int64(start), ctypes.c_int64(length), _SYNC_FILE_RANGE_WRITE)


def file_system_of(descriptor: int) -> int:
    found = ctypes.create_string_buffer(256)
    _checked(_libc.fstatfs(descriptor, found))
    return ctypes.c_ulong.from_buffer(found).value


def fallocate(descriptor: int, mode: int, start: int, end: int) -> bool:
    """Gives whether the file system can do that."""
    failed = _libc.fallocate(descriptor, mode, ctypes.c_int64(start), ctypes.c_int64(end - start))
    if failed and ctypes.get_errno() not in _UNSUPPORTED:
        _checked(failed)
    return not failed


def cached_share(descriptor: int, start: int, length: int) -> float:
    """How much of this range is in the page cache. It counts as all if the kernel does not tell."""
    size, pages = ctypes.c_size_t(length), bytearray(b"\1" * (length // mmap.PAGESIZE))
    address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, ctypes.c_int64(start))
    if address != -1:
        _libc.mincore(ctypes.c_void_p(address), size, (ctypes.c_char * len(pages)).from_buffer(pages))
        _libc.munmap(ctypes.c_void_p(address), size)
    return 1 - pages.count(0) / len(pages)


def read_directly(descriptor: int, start: int, length: int) -> memoryview | None:
    """Past the page cache, after the kernel has written what was dirty there. None unless it has got all."""
    room = bytearray(length + mmap.PAGESIZE)
    aligned = memoryview(room)[-ctypes.addressof(ctypes.c_char.from_buffer(room)) % mmap.PAGESIZE :][:length]
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | os.O_DIRECT)
        return aligned if os.preadv(descriptor, [aligned], start) == length else None
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        return None
    finally:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)


def _ioctl(descriptor: int, request: int, buffer: bytearray) -> bool:
    try:
        fcntl.ioctl(descriptor, request, buffer)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        return False
    return True


def mapped(descriptor: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The extents that touch this range, also those that are reserved and unwritten. Not every file system tells."""
    while start < end:
        answer = bytearray(_MAP.pack(start, end - start, 0, 0, _EXTENTS_AT_ONCE, 0))
        answer += bytes(_EXTENT.size * _EXTENTS_AT_ONCE)
        count = _MAP.unpack_from(answer)[3] if _ioctl(descriptor, _FIEMAP, answer) else 0
        for offset, length in _EXTENT.iter_unpack(answer[_MAP.size :][: count * _EXTENT.size]):
            yield offset, (start := offset + length)
        if count < _EXTENTS_AT_ONCE:
            return


def is_room_beyond_end_a_guess(descriptor: int) -> bool:
    """XFS sets room aside for a file that grows, and takes it back later. It marks a file that has asked for room."""
    answer = bytearray(28)
    is_xfs = file_system_of(descriptor) == XFS and _ioctl(descriptor, _GET_XFLAGS, answer)
    return is_xfs and not struct.unpack_from("I", answer)[0] & _XFLAG_PREALLOC


def flags_of(descriptor: int) -> int:
    _ioctl(descriptor, _GET_FLAGS, answer := bytearray(8))
    return int(struct.unpack_from("I", answer)[0])


def set_flags(descriptor: int, flags: int) -> None:
    fcntl.ioctl(descriptor, _SET_FLAGS, struct.pack("I4x", flags))
