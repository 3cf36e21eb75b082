"""A tree that changes at random between and during the mover's rounds, with a mover that is killed at random.

It also runs as a program in a pod, with a number of seeds and some folders. It then prints the faults of each seed.
"""

import contextlib
import ctypes
import hashlib
import itertools
import json
import mmap
import os
import random
import shutil
import signal
import stat
import sys
import time
import traceback
from pathlib import Path

from unstuck_mover import link, reader
from unstuck_mover.files import walk
from unstuck_mover.files.blocks import BLOCK, SEGMENT
from unstuck_mover.writer import ledger, survey
from unstuck_mover.writer.pace import Pace
from unstuck_mover.writer.rounds import Copy
from unstuck_mover.writer.volume import NewVolume

_OFFSETS = (0, 0, 5, 4096, BLOCK - 1, BLOCK, 3 * BLOCK + 7, SEGMENT - 4096, SEGMENT, 2 * SEGMENT + 100)
_LENGTHS = (1, 100, 4096, BLOCK, 2 * BLOCK + 1)
_KEEP_SIZE, _PUNCH, _ZERO = 1, 3, 16
_SETTLING_SECONDS = 0.015  # more than a tick of the clock that files get their times from
_fallocate = ctypes.CDLL(None).fallocate


class Replica:
    """It uses few names, contents and times, so that each comes back. Many of its edits fail, which does no harm."""

    def __init__(self, root, dice):
        self.root, self.dice, self.maps, self.ways_back = root, dice, [], []

    def _name(self):
        return self.root.joinpath(*self.dice.choices("abcde", k=self.dice.choice((1, 2, 2, 2, 3, 3, 3))))

    def _some(self, test=bool):
        found = (Path(folder, name) for folder, *lists in os.walk(self.root) for names in lists for name in names)
        return self.dice.choice(sorted(one for one in found if test(one.lstat().st_mode)))

    def _free_name(self):
        path = self._name()
        for parent in reversed(path.relative_to(self.root).parents[:-1]):
            if not stat.S_ISDIR(_mode_of(self.root / parent)):
                (self.root / parent).unlink(missing_ok=True)
                (self.root / parent).mkdir()
        self._remove(path)
        return path

    def _remove(self, path):
        shutil.rmtree(path) if stat.S_ISDIR(_mode_of(path)) else path.unlink(missing_ok=True)

    def _content(self):
        return self.dice.choice((b"\0", b"x", b"y", b"z")) * self.dice.choice(_LENGTHS)

    def _file_to_edit(self):
        path = self._some(stat.S_ISREG)
        content = path.read_bytes()
        parts = {at: part for at in range(0, len(content), BLOCK) if (part := content[at : at + BLOCK]).strip(b"\0")}

        size = len(content)

        def restore():
            with open(os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK), "wb") as file:
                file.truncate(size)
                for at, part in parts.items():
                    os.pwrite(file.fileno(), part, at)

        self.ways_back.append(restore)
        return path

    def go_back(self):
        """To contents and names that a round has seen before, and of which the ledger may have kept a trace."""
        while self.ways_back:
            with contextlib.suppress(OSError):
                self.ways_back.pop()()

    def create(self):
        self._free_name().write_bytes(self.dice.choice((b"", b"w" * 4 * BLOCK, b"w" * 4 * BLOCK)) + self._content())

    def write(self):
        with (path := self._file_to_edit()).open("r+b") as file:
            os.pwrite(file.fileno(), self._content(), self.dice.choice(_OFFSETS))
        os.utime(path, (0, 1e9))

    def write_through_mmap(self):
        if len(self.maps) < 2 or self.dice.random() < 0.2:
            with self._some(stat.S_ISREG).open("r+b") as file:
                self.maps.append(mmap.mmap(file.fileno(), 1))
        for one in self.maps:
            if one.size():
                one[0] = self.dice.randrange(256)

    def truncate(self):
        os.truncate(self._file_to_edit(), self.dice.choice(_OFFSETS))

    def allocate(self):
        mode = self.dice.choice((0, _KEEP_SIZE, _PUNCH, _PUNCH, _ZERO))
        where = (ctypes.c_int64(self.dice.choice(some)) for some in (_OFFSETS, (*_LENGTHS, 1 << 20)))
        with self._file_to_edit().open("r+b") as file:
            _fallocate(file.fileno(), mode, *where)

    def rename(self):
        new = (old := self._some()).rename(self._free_name())
        self.ways_back.append(lambda: new.rename(old))

    def exchange(self):
        one, other = self._some(), self._some()
        if not (one.is_relative_to(other) or other.is_relative_to(one)):
            one.rename(aside := self.root / f"aside-{self.dice.random()}")
            other.rename(one)
            aside.rename(other)

    def link(self):
        os.link(self._some(lambda mode: not stat.S_ISDIR(mode)), self._free_name(), follow_symlinks=False)

    def replace_by_its_like(self):
        shutil.copy2(path := self._some(stat.S_ISREG), self.root / "new")
        (self.root / "new").rename(path)

    def change_type(self):
        self._remove(path := self._some())
        to_elsewhere = (lambda one, to=to: one.symlink_to(to) for to in ("a", "..", "/nowhere", path.name))
        self.dice.choice((Path.mkdir, Path.touch, os.mkfifo, *to_elsewhere))(path)

    def remove(self):
        self._remove(self._some())

    def change_attributes(self):
        path = self._some(lambda mode: stat.S_ISREG(mode) or stat.S_ISDIR(mode))
        path.chmod(self.dice.choice((0o700, 0o755, 0o500, 0o2750)))
        os.setxattr(path, "user.note", self._content()[:9])
        os.removexattr(path, self.dice.choice(("user.note", "user.none")))

    EDITS = (
        *(write, truncate) * 4,
        *(create, write, write_through_mmap, link) * 3,
        *(allocate, rename, exchange) * 2,
        *(replace_by_its_like, change_type, remove, change_attributes),
    )

    def edit(self, times=1):
        for edit in self.dice.choices(self.EDITS, k=times):
            with contextlib.suppress(OSError, IndexError, ValueError):
                edit(self)


def _mode_of(path):
    return path.lstat().st_mode if os.path.lexists(path) else 0


def listing(root):
    found, first_names = {}, {}
    for path in sorted(os.path.join(top, name) for top, *lists in os.walk(root) for names in lists for name in names):
        its, name = os.lstat(path), path.removeprefix(str(root))
        is_file = stat.S_ISREG(its.st_mode)
        found[name] = (
            oct(its.st_mode),
            its.st_mtime_ns,
            first_names.setdefault(its.st_ino, name),
            {key: os.getxattr(path, key) for key in os.listxattr(path, follow_symlinks=False) if "user." in key},
            is_file and (its.st_size, hashlib.sha1(Path(path).read_bytes()).hexdigest()),
            stat.S_ISLNK(its.st_mode) and os.readlink(path),
        )
    return found


def _at_system_calls(action):
    """Runs it before each call of this process into `os` or SQLite."""

    def profile(_frame, event, called):
        if event == "c_call" and (called.__module__ == "posix" or called.__name__ == "commit"):
            action()

    sys.setprofile(profile)


def _round(replica, volume, connect, *, live, fate):
    """In a process of its own. Gives whether it has come to its end."""
    dice, writer_dice = replica.dice, random.Random(replica.dice.random())
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL), "the round has failed"
        return not status
    try:
        answering, calls = reader.VolumeReader(bytes(replica.root.parent)), itertools.count()
        killed_at, ended_at = writer_dice.randrange(20, 500), writer_dice.randrange(15)
        rate = dice.choice((0, 0.01, 0.03))
        if live and dice.random() < 0.3:  # a folder that changes while it is read can list any of its names again
            walk.Tree.walk = lambda tree, once=walk.Tree.walk: itertools.chain(once(tree), once(tree))

        def answer(request):
            if live:
                _at_system_calls(lambda: dice.random() < rate and replica.edit())
            try:
                return answering.answer(request)
            finally:
                sys.setprofile(None)

        with connect(answer) as to_reader:
            if fate == "killed":
                _at_system_calls(lambda: next(calls) == killed_at and os.kill(os.getpid(), signal.SIGKILL))
            pace = Pace(is_over=lambda: fate == "cut short" and next(calls) >= ended_at)
            to_reader.with_one_reader(lambda: Copy(volume, to_reader).round(pace, live=live))
            if not live:
                ledger.remove(volume)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def faults_of(folder, seed, connect=link.to_child):
    """How many names the tree has in the end, and each whose copy differs."""
    dice, source, copy = random.Random(seed), folder / f"{seed}/from/data", folder / f"{seed}/to"
    source.mkdir(parents=True)
    copy.mkdir()
    replica, volume = Replica(source, dice), NewVolume("data", bytes(copy), 1 << 30)
    replica.edit(60)
    replica.ways_back.clear()
    with contextlib.ExitStack() as undo:
        for module, name, value in (
            (reader, "SETTLING_SECONDS", _SETTLING_SECONDS),
            (walk, "_AT_ONCE", dice.choice((2, 1000))),
            (survey, "LOOKS_IN_THE_LAST_PASS", dice.choice((-1, 1000))),
        ):
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, value)
        for _ in range(dice.randrange(3, 8)):
            time.sleep(dice.choice((0, 1, 1)) * _SETTLING_SECONDS)  # so that the round trusts all that it can
            # After a round that is not live, the replica was released and has run again.
            live = dice.random() < 0.9
            fate = dice.choice(("", "", "killed", "killed", "cut short" if live else ""))
            _round(replica, volume, connect, live=live, fate=fate)
            if dice.random() < 0.4:
                replica.go_back()
            else:
                replica.ways_back.clear()
                replica.edit(dice.choice((0, 1, 3, 10, 20)))
        for one in replica.maps:
            one.close()
        if not _round(replica, volume, connect, live=False, fate=dice.choice(("", "killed"))):
            replica.go_back()
            _round(replica, volume, connect, live=False, fate="")
    old, new = listing(source), listing(copy)
    differing = [(name, old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)]
    return len(old), list(map(repr, differing))


if __name__ == "__main__":
    print(json.dumps([faults_of(Path(folder), seed) for folder in sys.argv[2:] for seed in range(int(sys.argv[1]))]))
