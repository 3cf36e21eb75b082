"""All that is known of one file, other than its content and its names."""

import errno
import os
import stat
import struct
from contextlib import suppress

from msgspec import Struct

from unstuck_mover.files import linux
from unstuck_mover.protocol import Problem

LOST_AND_FOUND = b"/lost+found"
STAMP = struct.Struct("QqQ")
# By their letters in `chattr`. Flags that a file system or a quota sets by itself are not among them.
FLAGS = {"s": 0x1, "u": 0x2, "c": 0x4, "S": 0x8, "i": 0x10, "a": 0x20, "d": 0x40, "A": 0x80, "m": 0x400, "j": 0x4000}
FLAGS |= {"t": 0x8000, "D": 0x10000, "T": 0x20000, "C": 0x800000, "x": 0x2000000, "F": 0x40000000}
_KNOWN_FLAGS = sum(FLAGS.values())
# A program may rely on these. The first two need a capability that no mover has, and the third an empty folder.
_OUT_OF_REACH = {"i": "immutable", "a": "append-only", "F": "case-insensitive"}


class FileFacts(Struct, array_like=True, gc=False):
    mode: int
    owner: tuple[int, int]
    modified: int  # in nanoseconds
    size: int
    links: int
    device: int
    target: bytes  # of a symbolic link
    attributes: dict[bytes, bytes]
    flags: int


def stamp(found: os.stat_result) -> bytes:
    """It changes whenever the file does. Unlike the modification time, no program can set a ctime."""
    return STAMP.pack(found.st_ino, found.st_ctime_ns, found.st_size)


def look_at(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise
        return None


def shows_nothing(path: bytes) -> bool:
    """Whether this is a folder that is empty, or that this user may not look into."""
    if not (found := look_at(path)) or not stat.S_ISDIR(found.st_mode):
        return False
    with suppress(PermissionError, FileNotFoundError, NotADirectoryError), os.scandir(path) as entries:
        return not any(entries)
    return True


def can_be_opened(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISDIR(mode)


def facts_of(path: bytes, found: os.stat_result, descriptor: int | None) -> FileFacts:
    """Give the descriptor of a file that can be opened."""
    return FileFacts(
        found.st_mode,
        (found.st_uid, found.st_gid),
        found.st_mtime_ns,
        found.st_size if stat.S_ISREG(found.st_mode) else 0,
        0 if stat.S_ISDIR(found.st_mode) else found.st_nlink,
        found.st_rdev,
        os.readlink(path) if stat.S_ISLNK(found.st_mode) else b"",
        attributes_of(path if descriptor is None else descriptor),
        0 if descriptor is None else linux.flags_of(descriptor) & _KNOWN_FLAGS,
    )


def attributes_of(file: bytes | int) -> dict[bytes, bytes]:
    """With POSIX ACLs. The SELinux label is the runtime's, and the others left out belong to one file system."""
    follow = isinstance(file, int)  # Python allows no other value with a descriptor
    try:
        names = os.listxattr(file, follow_symlinks=follow)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {
        os.fsencode(name): os.getxattr(file, name, follow_symlinks=follow)
        for name in names
        if name.startswith("system.posix_acl_")
        or not name.startswith(("system.", "trusted.", "btrfs.", "security.selinux"))
    }


def check_flags(file: str, flags: int) -> None:
    for letter, meaning in _OUT_OF_REACH.items():
        if flags & FLAGS[letter]:
            raise Problem(
                f"{file} is {meaning}, and a mover cannot make its copy so. "
                f"Take the flag off with `chattr -{letter}`, and put it back after the move"
            )


def late_write(volume: str, path: bytes) -> Problem:
    return Problem(f"something has written to {title(volume, path)} after the replica stopped")


def title(volume: str, path: bytes) -> str:
    """How a message names a file."""
    return f"{(path or b'/')[-300:].decode(errors='backslashreplace')!r} in {volume}"
