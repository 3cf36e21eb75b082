"""The end that has the old volumes. It lists, describes and reads what it is asked to, and keeps nothing.

A write through mmap changes neither a file's size nor its modification time. But a flush makes every mapped page
read-only, and the next write to one moves the file's ctime. So a file counts as settled only if its ctime is older than
the flush that began the round. A settled file is not read again for as long as its stamp stays the same.
"""

import os
import stat
import time
from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from xxhash import xxh3_64_intdigest

from unstuck_mover import measuring, messages
from unstuck_mover.files import blocks, facts, layout, linux
from unstuck_mover.files.blocks import SEGMENT
from unstuck_mover.files.walk import Changed, Found, Tree, bytes_in, unless_changed
from unstuck_mover.messages import Description, Entry, FolderPart, Piece, Want
from unstuck_mover.protocol import Problem

SETTLING_SECONDS = 2.0  # some file systems keep times to the second
_BUSY_SECONDS = 600  # twice the time between two of PostgreSQL's checkpoints
_NAMES_AT_ONCE = 1000
_REGULAR, _KEYS = stat.S_IFREG >> 12, 1 << 63
_SMALL = 32 << 10
_MOSTLY = 0.75
# On these, a write through mmap after a flush moves the file's ctime, and the clock is this node's.
_TRUSTED = (linux.EXT4, linux.XFS, linux.BTRFS)


class VolumeReader:
    def __init__(self, folder: bytes, only: Container[str] | None = None) -> None:
        """It has a folder for each volume. `only` names those that may be read."""
        self._folder, self._only = folder, only
        self._round: _Round | None = None

    def answer(self, request: messages.Request) -> messages.Reply:
        try:
            return self._answer(request)
        except Problem as problem:
            return messages.Failure(str(problem), problem.owner)
        except OSError as error:
            return messages.Failure(str(Problem.of(error)))

    def _root(self, volume: str) -> bytes:
        if self._only is not None and volume not in self._only:
            raise Problem(f"the reader has no volume of {volume}")
        return self._folder + b"/" + os.fsencode(volume)

    def _answer(self, request: messages.Request) -> messages.Reply:
        match request:
            case messages.Seek(volume, name):
                return messages.Sought(b"/" not in name and bool(facts.look_at(self._root(volume) + b"/" + name)))
            case messages.Measure(volume):
                return measuring.measure(self._root(volume), request)
            case messages.Begin(volume, live):
                if self._round:
                    self._round.close_file()
                self._round = _Round(self._root(volume), volume, live)
        assert self._round
        return self._round.answer(request)


class _Round:
    def __init__(self, root: bytes, volume: str, live: bool) -> None:
        self._root, self._volume, self._live = root, volume, live
        self._tree, self._device = Tree(root, self._changed), os.stat(root).st_dev
        self._settled_before = time.time_ns() - int(SETTLING_SECONDS * 10**9)
        self._busy_since = time.time_ns() - _BUSY_SECONDS * 10**9
        with linux.opened(root) as descriptor:
            self._is_trusted = linux.file_system_of(descriptor) in _TRUSTED
            self._real_root = linux.path_of(descriptor) + b"/"
        self._parts = self._tree.walk()
        self._open, self._open_key, self._descriptor = ExitStack(), 0, -1

    def answer(self, request: messages.InRound) -> messages.Reply:
        match request:
            case messages.Begin():
                if self._live:
                    linux.flush(self._root)
                return messages.Begun(self._is_trusted, self._tree.has_bare_lost_and_found)
            case messages.List():
                began = time.monotonic()
                return messages.Listed(list(self._next_parts()), time.monotonic() - began)
            case messages.Describe(entries):
                self.close_file()
                return messages.Described(list(map(self._describe, entries)))
            case messages.Read(wants):
                return messages.Pieces(list(map(self._read, wants)))

    def _changed(self, path: bytes) -> None:
        if not self._live:
            raise facts.late_write(self._volume, path)

    def _unless_changed(self, entry: Entry) -> AbstractContextManager[None]:
        return unless_changed(self._root + entry.path, entry.stamp, lambda: self._changed(entry.path))

    @contextmanager
    def _opened(self, entry: Entry, flags: int = os.O_RDONLY) -> Iterator[int]:
        """The path is the writer's word, and a link in the place of one of its folders may lead anywhere."""
        with linux.opened(self._root + entry.path, flags) as descriptor:
            if not (linux.path_of(descriptor) + b"/").startswith(self._real_root):
                raise Changed
            yield descriptor

    def _next_parts(self) -> Iterator[FolderPart]:
        count = 0
        while count < _NAMES_AT_ONCE and (part := next(self._parts, None)):
            files = self._entries(part.files)
            folder = self._entry(*part.folder)
            assert folder
            yield FolderPart(folder, files, [path for path, _ in part.folders], part.is_last)
            count += 1 + len(files) + len(part.folders)

    def _entries(self, files: list[Found]) -> list[Entry]:
        """With a million files, this is most of the last pass. So the usual small one is spared all calls."""
        entries, device, settled_before, pack = [], self._device, self._settled_before, facts.STAMP.pack
        for path, found in files:
            mode, inode, on, links, _, _, size = found[:7]
            is_plain = mode >> 12 == _REGULAR and links == 1 and on == device and 0 < inode < _KEYS
            if is_plain and size <= (room := found.st_blocks * 512) <= size + 4096 <= SEGMENT:
                at = found.st_ctime_ns
                entries.append(Entry(path, inode, pack(inode, at, size), at < settled_before, stat.S_IFREG, size, room))
            elif entry := self._entry(path, found):
                entries.append(entry)
        return entries

    def _entry(self, path: bytes, found: os.stat_result) -> Entry | None:
        kind, target, room = stat.S_IFMT(found.st_mode), b"", self._tree.room_for(path, found)
        if kind == stat.S_IFLNK:
            with unless_changed(self._root + path, facts.stamp(found), lambda: self._changed(path)):
                target = os.readlink(self._root + path)
            if not target:
                return None
        is_settled, size = found.st_ctime_ns < self._settled_before, bytes_in(found, room)
        is_busy = size > SEGMENT and found.st_ctime_ns > self._busy_since
        key = self._key(path, found, target)
        return Entry(path, key, facts.stamp(found), is_settled, kind, size, room, is_busy, found.st_rdev, target)

    def _key(self, path: bytes, found: os.stat_result, target: bytes) -> int:
        """An inode's number may come back on a file of another kind. That of the device changes with each mount."""
        kind, device = stat.S_IFMT(found.st_mode), 0 if found.st_dev == self._device else found.st_dev
        if kind == stat.S_IFREG and not device and 0 < found.st_ino < _KEYS:
            return found.st_ino
        what = path if kind == stat.S_IFDIR else b"%d %d %d %d " % (device, found.st_ino, kind, found.st_rdev) + target
        return -1 - (xxh3_64_intdigest(what) >> 1)

    def _still(self, entry: Entry, found: os.stat_result) -> os.stat_result:
        """A running replica may write to the file meanwhile, and the next round then finds another stamp."""
        if facts.stamp(found) != entry.stamp:
            is_same_file = entry.kind == stat.S_IFREG and self._key(entry.path, found, b"") == entry.key
            if not (self._live and is_same_file):
                raise Changed
        return found

    def _describe(self, entry: Entry) -> Description | None:
        path = self._root + entry.path
        with self._unless_changed(entry):
            if not facts.can_be_opened(entry.kind):
                with self._opened(entry, os.O_PATH) as descriptor:
                    described = Description(facts.facts_of(path, self._still(entry, os.fstat(descriptor)), None), [])
                self._still(entry, os.lstat(path))
                return described if described.facts.target == entry.target else None
            with self._opened(entry) as descriptor:
                its = facts.facts_of(path, self._still(entry, os.fstat(descriptor)), descriptor)
                if stat.S_IFMT(its.mode) != entry.kind:
                    raise Changed
                facts.check_flags(facts.title(self._volume, entry.path), its.flags)
                if entry.kind == stat.S_IFDIR:
                    return Description(its, [])
                # A long write moves the ctime when it begins. This waits for its end, as a read would not on ext4.
                with suppress(OSError):
                    os.lseek(descriptor, 0, os.SEEK_DATA)
                if its.size <= _SMALL:  # the disk fetches many at once, and would else be waited for with each
                    os.posix_fadvise(descriptor, 0, _SMALL, os.POSIX_FADV_WILLNEED)
                return Description(its, blocks.segments_of(descriptor))
        return None

    def close_file(self) -> None:
        self._open.close()
        self._open_key = 0

    def _file(self, entry: Entry) -> int:
        """It stays open from one request to the next, so that the kernel can read ahead on a network file system."""
        if not self._open_key or entry.key != self._open_key:
            self.close_file()
            self._descriptor = self._open.enter_context(self._opened(entry))
            self._still(entry, os.fstat(self._descriptor))
            os.posix_fadvise(
                self._descriptor, 0, 0, os.POSIX_FADV_RANDOM if self._is_trusted else os.POSIX_FADV_SEQUENTIAL
            )
            self._open_key = entry.key
        return self._descriptor

    def _content(self, descriptor: int, start: int, end: int, allocated: list[layout.Range]) -> memoryview:
        """A database leaves single pages of its files in the cache. To fill the gaps between them takes the kernel
        several times as long as to read all from the disk.
        """
        is_whole = self._is_trusted and allocated == [(start, end)] == [(start, start + SEGMENT)]
        if is_whole and linux.cached_share(descriptor, start, SEGMENT) < _MOSTLY:
            return linux.read_directly(descriptor, start, SEGMENT) or blocks.read(descriptor, start, end)
        return blocks.read(descriptor, start, end, allocated)

    def _read(self, want: Want) -> Piece | None:
        with self._unless_changed(want.entry):
            descriptor, start = self._file(want.entry), want.segment * SEGMENT
            allocated = list(layout.allocated(descriptor, start, start + SEGMENT))
            content = self._content(descriptor, start, min(start + SEGMENT, want.size), allocated)
            self._still(want.entry, os.fstat(descriptor))
            digests = blocks.digests_of(content)
            differing = blocks.differing(digests, want.known)
            zeros = list(layout.without(differing, blocks.differing(digests, b""))) if blocks.ZEROS in digests else []
            content = content[: want.size - start]
            data = [(start + first, content[first:last]) for first, last in layout.without(differing, zeros)]
            return Piece(digests, allocated, data, [(start + first, start + last) for first, last in zeros])
        return None
