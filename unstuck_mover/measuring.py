"""The reader's half of a trial: one walk over an old volume, for its size and for any file that cannot be copied."""

import os

from unstuck_mover.files import facts, linux
from unstuck_mover.files.walk import Tree, bytes_in, unless_changed
from unstuck_mover.messages import Measure, Measured
from unstuck_mover.protocol import Problem


def measure(root: bytes, request: Measure) -> Measured:
    tree, size, room, names, files = Tree(root), 0, 0, 0, 0.0
    for part in tree.walk():
        for path, found in (*part.files, *part.folders):
            _check_file(root, request, path, found)
            its_room = tree.room_for(path, found)
            size, room, names = size + bytes_in(found, its_room), room + its_room, names + 1
        files += len(part.folders) + sum(1 / (found.st_nlink or 1) for _, found in part.files)
    _check_file(root, request, b"", os.stat(root))
    return Measured(size, room, names, round(files))


def _check_file(root: bytes, request: Measure, path: bytes, found: os.stat_result) -> None:
    owner, user, volume = (found.st_uid, found.st_gid), request.user, request.volume
    if user and (path or found.st_uid):  # else it is a root as its provisioner has made it
        if found.st_uid != user or found.st_gid not in request.groups:
            whose = f"{facts.title(volume, path)} belongs to {owner[0]}:{owner[1]}"
            raise Problem(f"{whose}, which the user {user} cannot keep", owner=owner)
        if not path and not request.owns_root:
            raise Problem(f"the root of {volume} belongs to {owner[0]}, and only root can give the new one away")
    if facts.can_be_opened(found.st_mode):
        try:
            with unless_changed(root + path, facts.stamp(found)), linux.opened(root + path) as descriptor:
                facts.check_flags(facts.title(volume, path), linux.flags_of(descriptor))
        except PermissionError:
            raise Problem(f"the user {os.geteuid()} may not read {facts.title(volume, path)}") from None
