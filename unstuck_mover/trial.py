"""Finding out, before anything is copied or stopped, whether a copy can be made."""

import os
import stat
import tempfile

from unstuck.text import size
from unstuck_mover.protocol import Problem
from unstuck_mover.trees import LOST_AND_FOUND, VolumePair, bytes_in, room_for, shows_nothing


def check(volume: VolumePair) -> int:
    """Gives the bytes to be copied."""
    _check_copy(volume)
    total = needed = files = 0
    groups = {os.getegid(), *os.getgroups()}
    for path, found in volume.walk():
        total, needed, files = total + bytes_in(found), needed + room_for(found), files + 1
        if os.geteuid():
            _check_rights(volume, path, found, groups)
    free = os.statvfs(volume.copy)
    check_room(volume, needed, min(volume.capacity, free.f_bavail * free.f_frsize))
    if free.f_files and files > free.f_favail:
        raise Problem(f"the new volume is too small: {volume.name} holds {files} files, and it takes {free.f_favail}")
    return total


def check_room(volume: VolumePair, needed: int, room: int) -> None:
    if needed > room:
        raise Problem(f"the new volume is too small: {volume.name} holds {size(needed)}, and it takes {size(room)}")


def _check_copy(volume: VolumePair) -> None:
    """Some provisioners give two claims one folder, and a volume that was made by hand may hold anything."""
    for name in os.listdir(volume.copy):
        if b"/" + name != LOST_AND_FOUND or not shows_nothing(volume.copy + LOST_AND_FOUND):
            raise Problem(f"the new volume of {volume.name} is not empty, so it is left as it is", occupied=True)
    try:
        with tempfile.NamedTemporaryFile(dir=volume.copy) as probe:
            shared = os.path.exists(volume.source + b"/" + os.path.basename(os.fsencode(probe.name)))
    except PermissionError:
        raise Problem(
            f"the user {os.geteuid()} may not write to the new volume of {volume.name}. Give the pods an fsGroup"
        ) from None
    if shared:
        raise Problem(f"the new volume of {volume.name} is the same folder as the old one", occupied=True)


def _check_rights(volume: VolumePair, path: bytes, found: os.stat_result, groups: set[int]) -> None:
    owner, who = (found.st_uid, found.st_gid), f"the user {os.geteuid()}"
    as_provisioned = not path and not found.st_uid
    if not as_provisioned and (found.st_uid != os.geteuid() or found.st_gid not in groups):
        raise Problem(f"{volume.describe(path)} belongs to {owner[0]}:{owner[1]}, which {who} cannot keep", owner=owner)
    if not path and not as_provisioned and not volume.owns_root:
        raise Problem(f"the root of {volume.name} belongs to {owner[0]}, and only root can give the new one away")
    is_read = stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)
    if is_read and not os.access(volume.source + path, os.R_OK) and os.path.lexists(volume.source + path):
        raise Problem(f"{who} may not read {volume.describe(path)}")
