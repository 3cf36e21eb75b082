"""Comparing a file with its copy. It does not rely on the tool that made the copy."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from unstuck_mover.trees import VolumePair

CONTENT = "content"
_CHUNK = 1 << 20
_TICKS = (1, 100, 10**3, 10**6, 10**9)  # the nanoseconds that file systems round times down to


def difference(volume: VolumePair, path: bytes, source: os.stat_result, copy: os.stat_result | None) -> str | None:
    """The first respect in which they differ. Hard links are not looked at, since one file does not show them."""
    original, duplicate = volume.source + path, volume.copy + path
    if not copy:
        return "presence"
    if stat.S_IFMT(source.st_mode) != stat.S_IFMT(copy.st_mode) or source.st_rdev != copy.st_rdev:
        return "type"
    if stat.S_ISREG(source.st_mode) and not same_content(original, duplicate):
        return CONTENT
    if path or volume.owns_root:
        if (source.st_uid, source.st_gid) != (copy.st_uid, copy.st_gid):
            return f"owner ({source.st_uid}:{source.st_gid})"
        if source.st_mode != copy.st_mode:
            return f"mode ({stat.S_IMODE(source.st_mode):04o})"
        if all(source.st_mtime_ns // tick * tick != copy.st_mtime_ns for tick in _TICKS):
            return "modification time"
    if unequal := _attributes(original).items() ^ _attributes(duplicate).items():
        name = min(unequal)[0]
        return "ACL" if name.startswith("system.") else f"extended attribute {name!r}"
    if stat.S_ISLNK(source.st_mode) and os.readlink(original) != os.readlink(duplicate):
        return "target"
    if stat.S_ISDIR(source.st_mode) and _holds_more(volume, path):
        return "list of files"
    if stat.S_ISREG(source.st_mode) and holes_in(original, source) >= _CHUNK and not holes_in(duplicate, copy):
        return "holes"
    return None


def _attributes(path: bytes) -> dict[str, bytes]:
    """With POSIX ACLs. The SELinux label is the runtime's, and the other `system.` ones belong to one file system."""
    try:
        names = os.listxattr(path, follow_symlinks=False)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {
        name: os.getxattr(path, name, follow_symlinks=False)
        for name in names
        if name.startswith("system.posix_acl_") or not name.startswith(("system.", "security.selinux"))
    }


def _holds_more(volume: VolumePair, folder: bytes) -> bool:
    with os.scandir(volume.copy + folder) as entries:
        return any(not os.path.lexists(volume.source + folder + b"/" + entry.name) for entry in entries)


def _extents(descriptor: int) -> Iterator[tuple[int, int]]:
    """Where the file has data. The rest is holes."""
    end = 0
    while True:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
            end = os.lseek(descriptor, start, os.SEEK_HOLE)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return
        yield start, end


def holes_in(path: bytes, found: os.stat_result) -> int:
    """In bytes. A compressed file takes little room too, so the blocks alone do not tell."""
    if found.st_size < _CHUNK:
        return 0
    with suppress(FileNotFoundError), open(path, "rb", buffering=0, opener=_plainly) as file:
        return found.st_size - sum(end - start for start, end in _extents(file.fileno()))
    return 0


def _plainly(path: str | bytes, flags: int) -> int:
    """A running replica may have put a link or a pipe in the file's place."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def same_content(original: bytes, duplicate: bytes) -> bool:
    """Reads nothing where both have a hole. A copy that has been flushed is read from its disk, not from memory."""
    with open(original, "rb", 0, opener=_plainly) as first, open(duplicate, "rb", 0, opener=_plainly) as second:
        one, other = first.fileno(), second.fileno()
        if os.fstat(one).st_size != os.fstat(other).st_size:
            return False
        os.posix_fadvise(other, 0, 0, os.POSIX_FADV_DONTNEED)

        def agree(start: int, end: int) -> bool:
            parts = ((min(_CHUNK, end - at), at) for at in range(start, end, _CHUNK))
            return all(os.pread(one, *part) == os.pread(other, *part) for part in parts)

        if not all(agree(*extent) for extent in _extents(one)):
            return False
        has_no_hole = list(_extents(one)) == [(0, os.fstat(one).st_size)]
        return has_no_hole or all(agree(*extent) for extent in _extents(other))
