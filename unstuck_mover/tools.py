"""The programs that do the copying: rsync, and three of the GNU core utilities."""

import errno
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from unstuck_mover.protocol import Problem
from unstuck_mover.trees import LOST_AND_FOUND, VolumePair

_RSYNC = (
    "rsync",
    "-aHAXS",
    "--numeric-ids",
    "--delete",
    "--ignore-errors",  # or it deletes nothing once a file has shrunk under it
    "--inplace",  # a smaller volume may have no room for a file twice
    "--modify-window=-1",  # times count to the nanosecond
    "--filter=-x system.*",
    "--filter=-x security.selinux",
    "--info=progress2",
    "--no-human-readable",
    "--outbuf=L",
)
_PARTIAL, _VANISHED = 23, 24
_ERROR_NUMBER = re.compile(r"^rsync: .*\((\d+)\)$")
# What a file gives that is removed, replaced or cut short while it is read.
_OF_A_LIVE_SOURCE = (errno.ENOENT, errno.ENOTDIR, errno.ENODATA)
# On these, a write through mmap after a flush moves the file's ctime, and the clock is this node's.
_TRUSTED = (b"ext2/ext3", b"xfs", b"btrfs")  # `stat` calls ext4 by the first name


def _run(*command: str | bytes) -> bytes:
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        raise Problem(done.stderr.decode(errors="backslashreplace").strip())
    return done.stdout


def flush(folder: bytes) -> None:
    _run("sync", "--file-system", folder)


def ctime_shows_every_write(folder: bytes) -> bool:
    return _run("stat", "--file-system", "--printf=%T", folder) in _TRUSTED


def copy_around_holes(volume: VolumePair, path: bytes) -> None:
    """rsync would read every hole. It leaves the content of this copy alone, since size and time then agree."""
    os.makedirs(os.path.dirname(volume.copy + path), exist_ok=True)
    flags = ("--no-dereference", "--sparse=always", "--preserve=timestamps")
    if subprocess.run(("cp", *flags, volume.source + path, volume.copy + path), capture_output=True).returncode:
        Path(os.fsdecode(volume.copy + path)).unlink(missing_ok=True)  # rsync tries too, and names the cause


def rsync(volume: VolumePair, scratch: Path, progress: Callable[[int], None], *, live: bool) -> None:
    skipped = [b"--exclude=" + LOST_AND_FOUND] if volume.skips_lost_and_found else []
    command = [*map(os.fsencode, _RSYNC), *skipped, volume.source + b"/", volume.copy + b"/"]
    with tempfile.TemporaryFile("w+", errors="backslashreplace", dir=scratch) as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, errors="replace") as running:
            for line in running.stdout or ():
                if sent := re.match(r"\s*(\d+)\s+\d+%", line):
                    progress(int(sent[1]))
        errors.seek(0)
        if failure := failure_of(volume, running.returncode, errors, live=live):
            raise Problem(f"{volume.name} cannot be copied: {failure}")


def failure_of(volume: VolumePair, status: int, errors: Iterable[str], *, live: bool) -> str | None:
    """The line of rsync's that names the cause. Only what a running replica or a volume's root explains is excused."""
    if not status or (live and status == _VANISHED):
        return None
    root = None if volume.owns_root else f'"{os.fsdecode(volume.copy)}/."'
    first, excused = "", False
    for line in map(str.strip, errors):
        first = first or line
        if number := _ERROR_NUMBER.match(line):
            if not ((live and int(number[1]) in _OF_A_LIVE_SOURCE) or (root and root in line)):
                return line
            excused = True
        elif "has vanished" in line and not live:
            return line
    return None if excused and status == _PARTIAL else f"rsync ended with the status {status}: {first}"
