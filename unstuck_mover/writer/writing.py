"""Writing one file's content and attributes. Nothing here is believed: `comparison.py` reads the result."""

import os
import stat
import time
from contextlib import suppress

from unstuck_mover.files import layout, linux
from unstuck_mover.files.blocks import SEGMENT
from unstuck_mover.files.facts import FLAGS, FileFacts, attributes_of
from unstuck_mover.messages import Piece, Want
from unstuck_mover.writer.volume import NewVolume

# The others are advice on how to store a file. A new volume that gives such advice by itself may keep it.
_FLAGS_TO_CLEAR = sum(FLAGS[letter] for letter in "SDdA")
_LARGE = 1 << 20


def write_piece(descriptor: int, want: Want, piece: Piece) -> bool:
    """Gives whether the file system could reserve all that the old one had."""
    start = want.segment * SEGMENT
    for offset, content in piece.data:
        _write(descriptor, offset, content)
    if piece.data and want.size >= _LARGE:  # the disk then works while the next piece travels
        linux.begin_flush(descriptor, start, SEGMENT)
    for first, last in piece.zeros:
        if not linux.fallocate(descriptor, linux.PUNCH, first, last):
            _write(descriptor, first, memoryview(bytes(min(last, want.size) - first)))
    if (allocated := list(layout.allocated(descriptor, start, start + SEGMENT))) == piece.allocated:
        return True
    for hole in layout.without(allocated, piece.allocated):
        linux.fallocate(descriptor, linux.PUNCH, *hole)
    return all(linux.fallocate(descriptor, linux.RESERVE, *one) for one in layout.without(piece.allocated, allocated))


def _write(descriptor: int, offset: int, content: memoryview) -> None:
    while content:
        written = os.pwrite(descriptor, content, offset)
        offset, content = offset + written, content[written:]


def set_flags(descriptor: int, wanted: int) -> None:
    """One by one, since a file system refuses all if it lacks one. Some can be set only while a file is empty."""
    flags = linux.flags_of(descriptor)
    for flag in FLAGS.values() if (differing := wanted & ~flags | flags & ~wanted & _FLAGS_TO_CLEAR) else ():
        if flag & differing:
            with suppress(OSError):
                linux.set_flags(descriptor, flags ^ flag)
                flags ^= flag


def set_attributes(volume: NewVolume, name: bytes, wanted: FileFacts) -> None:
    """In this order, since a new owner takes away capabilities and the set-user-ID bit, and an ACL sets the mode."""
    path, may_change = volume.root + name, volume.may_change(name)
    found = os.lstat(path)
    if may_change and (found.st_uid, found.st_gid) != wanted.owner:
        with volume.writing(name, "be given its owner ({}:{})".format(*wanted.owner)):
            os.chown(path, *wanted.owner, follow_symlinks=False)
    present = attributes_of(path)
    for key in sorted(present | wanted.attributes, key=lambda key: key.startswith(b"system.")):
        if present.get(key) != wanted.attributes.get(key):
            with volume.writing(name, f"be given its extended attribute {os.fsdecode(key)!r}"):
                if key in wanted.attributes:
                    os.setxattr(path, key, wanted.attributes[key], follow_symlinks=False)
                else:
                    os.removexattr(path, key, follow_symlinks=False)
    if may_change:
        if not stat.S_ISLNK(wanted.mode):
            os.chmod(path, stat.S_IMODE(wanted.mode))
        os.utime(path, ns=(time.time_ns(), wanted.modified), follow_symlinks=False)
