"""Finding out, before anything is copied or stopped, whether a copy can be made."""

import os
import tempfile

from unstuck_mover.files import facts, linux
from unstuck_mover.files.facts import LOST_AND_FOUND, shows_nothing
from unstuck_mover.files.walk import Tree, bytes_in, unless_changed
from unstuck_mover.protocol import Problem
from unstuck_mover.writer.volume import OURS, ROOM_FOR_A_NAME, NewVolume, fits


def check(source: bytes, volume: NewVolume) -> int:
    """Gives the bytes to be copied."""
    _check_copy(source, volume)
    if facts.look_at(source + OURS):
        raise Problem(f"{volume.title(OURS)} has the name that the mover needs for its notes. Remove or rename it")
    total, needed, files = _measure(source, volume)
    if not fits(needed, volume.free):  # what moves during a walk can count twice
        total, needed, files = _measure(source, volume)
    volume.check_room(needed, volume.free)
    free = os.statvfs(volume.root)
    if free.f_files and not fits(files, free.f_favail):
        raise Problem(
            f"the new volume is too small: {volume.name} holds {files} files, and it takes only {free.f_favail}. "
            f"Ask for {1.1 * files / max(free.f_favail, 1):.1f} times the size, or for a class with more inodes"
        )
    return total


def _measure(source: bytes, volume: NewVolume) -> tuple[int, int, int]:
    """The bytes to copy, the room that they take, and the number of files."""
    tree, total, needed, files = Tree(source), 0, 0, 0.0
    groups = {os.getegid(), *os.getgroups()}
    for part in tree.walk():
        for path, found in (*part.files, *part.folders):
            _check_file(source, volume, path, found, groups)
            room = tree.room_for(path, found)
            total, needed = total + bytes_in(found, room), needed + room + ROOM_FOR_A_NAME
        files += len(part.folders) + sum(1 / (found.st_nlink or 1) for _, found in part.files)
    _check_file(source, volume, b"", os.stat(source), groups)
    return total, needed, round(files)


def _check_copy(source: bytes, volume: NewVolume) -> None:
    """Some provisioners give two claims one folder, and a volume that was made by hand may hold anything."""
    with os.scandir(volume.root) as entries:
        if any(b"/" + one.name != LOST_AND_FOUND or not shows_nothing(one.path) for one in entries):
            raise Problem(f"the new volume of {volume.name} is not empty, so it is left as it is", occupied=True)
    try:
        with tempfile.NamedTemporaryFile(dir=volume.root) as probe:
            shared = os.path.exists(source + b"/" + os.path.basename(os.fsencode(probe.name)))
    except PermissionError:
        raise Problem(
            f"the user {os.geteuid()} may not write to the new volume of {volume.name}. Give the pods an fsGroup"
        ) from None
    if shared:
        raise Problem(f"the new volume of {volume.name} is the same folder as the old one", occupied=True)


def _check_file(source: bytes, volume: NewVolume, path: bytes, found: os.stat_result, groups: set[int]) -> None:
    owner, user = (found.st_uid, found.st_gid), os.geteuid()
    if user and (path or found.st_uid):  # else it is a root as its provisioner has made it
        if found.st_uid != user or found.st_gid not in groups:
            whose = f"{volume.title(path)} belongs to {owner[0]}:{owner[1]}"
            raise Problem(f"{whose}, which the user {user} cannot keep", owner=owner)
        if not path and not volume.owns_root:
            raise Problem(f"the root of {volume.name} belongs to {owner[0]}, and only root can give the new one away")
    if facts.can_be_opened(found.st_mode):
        try:
            with unless_changed(source + path, facts.stamp(found)), linux.opened(source + path) as descriptor:
                facts.check_flags(volume.title(path), linux.flags_of(descriptor))
        except PermissionError:
            raise Problem(f"the user {user} may not read {volume.title(path)}") from None
