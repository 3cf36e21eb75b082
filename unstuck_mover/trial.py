"""Finding out, before anything is copied or stopped, whether a copy can be made. The reader's half is `measuring`."""

import os
import tempfile
from collections.abc import Callable

from unstuck_mover import messages
from unstuck_mover.files.facts import LOST_AND_FOUND, shows_nothing
from unstuck_mover.link import Link
from unstuck_mover.protocol import Problem
from unstuck_mover.writer.volume import OURS, ROOM_FOR_A_NAME, NewVolume, fits

_PROBE = b".kube-unstuck-probe-"


def check(link: Link, volume: NewVolume) -> int:
    """Gives the bytes to be copied."""

    def old_one_has(name: bytes) -> bool:
        return link.with_one_reader(lambda: link.ask(messages.Seek(volume.name, name), messages.Sought)).is_there

    def measure() -> tuple[int, int, int]:
        request = messages.Measure(volume.name, os.geteuid(), {os.getegid(), *os.getgroups()}, volume.owns_root)
        found = link.with_one_reader(lambda: link.ask(request, messages.Measured))
        return found.size, found.room + found.names * ROOM_FOR_A_NAME, found.files

    check_new_volume(volume, old_one_has)
    if old_one_has(os.path.basename(OURS)):
        raise Problem(f"{volume.title(OURS)} has the name that the mover needs for its notes. Remove or rename it")
    total, needed, files = measure()
    if not fits(needed, volume.free):  # what moves during a walk can count twice
        total, needed, files = measure()
    volume.check_room(needed, volume.free)
    free = os.statvfs(volume.root)
    if free.f_files and not fits(files, free.f_favail):
        raise Problem(
            f"the new volume is too small: {volume.name} holds {files} files, and it takes only {free.f_favail}. "
            f"Ask for {1.1 * files / max(free.f_favail, 1):.1f} times the size, or for a class with more inodes"
        )
    return total


def check_new_volume(volume: NewVolume, old_one_has: Callable[[bytes], bool] = lambda name: False) -> None:
    """Some provisioners give two claims one folder, and a volume that was made by hand may hold anything."""
    with os.scandir(volume.root) as entries:
        # A mover that is killed while it waits for the reader leaves its probe, which the first round removes.
        others = (one for one in entries if not one.name.startswith(_PROBE))
        if any(b"/" + one.name != LOST_AND_FOUND or not shows_nothing(one.path) for one in others):
            raise Problem(f"the new volume of {volume.name} is not empty, so it is left as it is", occupied=True)
    try:
        with tempfile.NamedTemporaryFile(dir=volume.root, prefix=_PROBE) as probe:
            shared = old_one_has(os.path.basename(os.fsencode(probe.name)))
    except PermissionError:
        raise Problem(
            f"the user {os.geteuid()} may not write to the new volume of {volume.name}. Give the pods an fsGroup"
        ) from None
    if shared:
        raise Problem(f"the new volume of {volume.name} is the same folder as the old one", occupied=True)
