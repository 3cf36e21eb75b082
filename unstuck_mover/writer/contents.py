"""The third part of a round: bringing each stale file up to date, and comparing it. Only blocks that differ travel."""

import heapq
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby

from unstuck_mover import messages
from unstuck_mover.files import layout, linux
from unstuck_mover.files.blocks import SEGMENT
from unstuck_mover.files.facts import can_be_opened, stamp
from unstuck_mover.messages import Description, Entry, Piece, Want
from unstuck_mover.protocol import Problem
from unstuck_mover.writer import comparison, writing
from unstuck_mover.writer.context import Context
from unstuck_mover.writer.ledger import Pairing, inode_of
from unstuck_mover.writer.survey import names_in

# A group of files shares its flushes, and is what a mover that is killed has to read again.
_GROUP_FILES, _GROUP_BYTES = 4000, 256 << 20
_UNFLUSHED_BYTES = 64 << 20  # they count against the mover's memory
_WANTS_AT_ONCE = 100
_MANY_HOLES = 1 << 20


@dataclass
class _File:
    entry: Entry
    description: Description
    segments: list[int] = field(default_factory=list)  # those that either side has
    received: int = 0  # how many of them
    allocated: int = 0
    was_cut: bool = False  # its digests are wrong until all of its segments have come
    unchecked: dict[int, bytes] = field(default_factory=dict)  # by segment, the digests that it should now have

    @property
    def is_whole(self) -> bool:
        return self.received == len(self.segments)


def groups(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    group, size = [], 0
    for entry in entries:
        group.append(entry)
        size += entry.size
        if len(group) >= _GROUP_FILES or size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


class Contents:
    def __init__(self, context: Context, progress: Callable[[int], None]) -> None:
        """`progress` is given the number of bytes each time that some have been read."""
        self._it, self._volume, self._ledger, self._progress = context, context.volume, context.ledger, progress
        self.written = self._unflushed = 0

    def refresh(self, group: list[Entry]) -> None:
        described = self._it.link.ask(messages.Describe(group), messages.Described).files
        files = {one.key: _File(one, its) for one, its in zip(group, described, strict=True) if its}
        for file in files.values():
            self._strike(file.entry)
        self._ledger.save()
        for file in files.values():
            with self._volume.writing(file.entry.path):
                self._prepare(file)
        for request, reply in self._it.link.ask_each(self._requests(files.values()), messages.Pieces):
            for want, piece in zip(request.wants, reply.pieces, strict=True):
                if piece:
                    self._take(files[want.entry.key], want, piece)
            if self._unflushed > _UNFLUSHED_BYTES:
                self._check_blocks(files.values())
        for file in files.values():
            with self._volume.writing(file.entry.path):
                writing.set_attributes(self._volume, file.entry.path, file.description.facts)
        self._check_blocks(files.values())
        for file in files.values():
            self._enter(file)

    def _path(self, entry: Entry) -> bytes:
        return self._volume.root + entry.path

    def _strike(self, entry: Entry) -> None:
        """From the ledger, once its digests are known to be the copy's."""
        if entry.kind != stat.S_IFREG:
            return
        row, found = self._ledger.row(entry.key), os.lstat(self._path(entry))
        assert row
        if row.copy != stamp(found):
            self._volume.open_up(entry.path)
            if not comparison.learn(self._ledger, entry.key, self._path(entry)) and row.copy and self._it.was_at_rest:
                raise Problem(f"the copy of {self._volume.title(entry.path)} has been changed since it was compared")
        self._ledger.note(row._replace(source=None, copy=None))

    def _prepare(self, file: _File) -> None:
        entry, facts = file.entry, file.description.facts
        if not can_be_opened(entry.kind) or not self._volume.may_change(entry.path):
            return
        self._volume.open_up(entry.path)
        with linux.opened(self._path(entry), os.O_RDONLY if entry.kind == stat.S_IFDIR else os.O_WRONLY) as descriptor:
            writing.set_flags(descriptor, facts.flags)
            if entry.kind == stat.S_IFDIR:
                return
            file.was_cut = os.fstat(descriptor).st_size > facts.size
            os.ftruncate(descriptor, facts.size)  # which also gives up what was reserved beyond the end
        theirs = chain.from_iterable(range(*some) for some in file.description.segments)
        file.segments = [one for one, _ in groupby(heapq.merge(theirs, self._ledger.segments(entry.key)))]

    def _requests(self, files: Iterable[_File]) -> Iterator[messages.Read]:
        """Each is for about a segment's worth of bytes. They end early if the round must."""
        wants, size = [], 0
        for file in files:
            for segment in file.segments:
                known = self._ledger.digests(file.entry.key, segment)
                wants.append(Want(file.entry, file.description.facts.size, segment, known))
                size += layout.in_pages(_length(wants[-1]))
                if size >= SEGMENT or len(wants) >= _WANTS_AT_ONCE:
                    if not self._it.pace.may_read(size):
                        return
                    yield messages.Read(wants)
                    wants, size = [], 0
        if wants and self._it.pace.may_read(size):
            yield messages.Read(wants)

    def _take(self, file: _File, want: Want, piece: Piece) -> None:
        with self._volume.writing(want.entry.path), linux.opened(self._path(want.entry), os.O_WRONLY) as descriptor:
            if not writing.write_piece(descriptor, want, piece):
                self._ledger.history.not_kept.setdefault("preallocated space", self._volume.title(want.entry.path))
        if piece.digests != want.known:
            file.unchecked[want.segment] = piece.digests
            self._unflushed += len(piece.digests)
        file.received += 1
        file.allocated += sum(end - start for start, end in piece.allocated)
        written = sum(len(content) for _, content in piece.data)
        self.written, self._unflushed = self.written + written, self._unflushed + written
        self._progress(_length(want))

    def _check_blocks(self, files: Iterable[_File]) -> None:
        with self._volume.writing(b"", "be flushed"):
            linux.flush(self._volume.root)
        due = [
            (one, comparison.Segments(self._ledger, one.entry.key, self._path(one.entry), one.unchecked))
            for one in files
            if one.unchecked
        ]
        for _, segments in due:
            segments.fetch()
        for file, segments in due:
            if not segments.agree():
                raise self._differs(file.entry, "content")
            file.unchecked = {}
        self._unflushed = 0

    def _enter(self, file: _File) -> None:
        """Into the ledger again, once it has been compared."""
        entry, source, path = file.entry, file.description.facts, self._path(file.entry)
        copy = comparison.facts_at(path)
        if difference := comparison.difference(source, copy, may_change=self._volume.may_change(entry.path)):
            raise self._differs(entry, difference)
        if file.is_whole and source.size - file.allocated >= _MANY_HOLES and not comparison.has_holes(path):
            raise self._differs(entry, "holes")
        for letter in comparison.missing_flags(source, copy):
            self._ledger.history.not_kept.setdefault(f"the flag `chattr +{letter}`", self._volume.title(entry.path))
        # A running replica can explain these.
        if not file.is_whole:
            difference = "content"
        elif source.links != copy.links:
            difference = "hard links"
        elif entry.kind == stat.S_IFDIR and not self._holds_all(entry.path):
            difference = "list of files"
        if difference and not self._it.live:
            raise self._differs(entry, difference)
        found, is_sure = os.lstat(path), entry.is_settled and not difference
        has_digests = file.is_whole or not file.was_cut
        stamps = entry.stamp if is_sure else None, stamp(found) if has_digests else None
        self._ledger.note(Pairing(entry.key, *stamps, inode_of(found), entry.path))

    def _holds_all(self, folder: bytes) -> bool:
        return sum(1 for _ in names_in(self._it, folder)) == self._it.agenda.names_in(folder)

    def _differs(self, entry: Entry, difference: str) -> Problem:
        return Problem(f"the copy of {self._volume.title(entry.path)} differs from it in its {difference}")


def _length(want: Want) -> int:
    return min(max(want.size - want.segment * SEGMENT, 0), SEGMENT)
