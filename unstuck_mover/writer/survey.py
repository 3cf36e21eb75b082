"""The first part of a round: one walk over the old volume, which finds the names that are due. It writes no file."""

import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, repeat

from unstuck_mover import messages
from unstuck_mover.files.facts import LOST_AND_FOUND, look_at, shows_nothing, stamp
from unstuck_mover.messages import Entry, FolderPart
from unstuck_mover.writer import estimate
from unstuck_mover.writer.context import Context
from unstuck_mover.writer.ledger import Pairing, inode_of
from unstuck_mover.writer.volume import OURS, ROOM_FOR_A_NAME

# A round looks at each copy too, in case somebody else has changed it. The mover's memory keeps few inodes cached, so
# with a million files that would take several times as long as the rest of the last pass. There it ends after this
# many, unless one of them has been changed.
LOOKS_IN_THE_LAST_PASS = 20_000


@dataclass
class Totals:
    size: int = 0
    room: int = 0
    due_size: int = 0
    due_work: int = 0
    idle_work: int = 0  # on files that are not due now, but that the last pass may have to read
    seconds: float = 0  # that the same walk would take in the last pass


@dataclass
class _Folder:
    is_due: bool
    is_listed: bool  # its copy may hold names that it does not have
    names: int = 0


class Survey:
    def __init__(self, context: Context) -> None:
        self._it, self._root, self.totals = context, context.volume.root, Totals()
        self._open: dict[bytes, _Folder] = {}
        self._absent: bytes | None = None  # a folder that the copy lacks. A link in its place must not be followed.
        self._is_thorough = not context.was_at_rest
        self._seen, self._spared_seconds = 0, 0.0

    def run(self) -> Totals | None:
        """None if it was cut short."""
        began, reading = time.monotonic(), 0.0
        for _, listed in self._it.link.ask_each(repeat(messages.List()), messages.Listed):
            if self._it.pace.is_over():
                return None
            if not listed.parts:
                break
            reading += listed.seconds
            for part in listed.parts:
                self._take(part)
        for folder in self._it.agenda.listed_folders():
            names = names_in(self._it, folder)
            while some := list(islice(names, 500)):
                for path in self._it.agenda.unlisted(some):
                    self._it.agenda.add_unwanted(path)
        self.totals.seconds = max(reading, time.monotonic() - began - self._spared_seconds)
        return self.totals

    def _take(self, part: FolderPart) -> None:
        agenda, path, entries = self._it.agenda, part.folder.path, part.files
        if path not in self._open:
            self._open[path] = self._enter(part.folder)
        folder = self._open.pop(path) if part.is_last else self._open[path]
        due = entries if self._is_absent(path) else self._unsure(entries)
        misplaced = [] if self._is_absent(path) else [one for one in due if not self._has_copy(one)]
        if misplaced and not folder.is_due:  # to put a name in changes the time of the folder's copy
            folder.is_due = True
            agenda.add_due([part.folder])
        agenda.add_due(due)
        if folder.is_listed:
            agenda.add_listed([*part.folders, *(one.path for one in entries)])
        folder.names += len(entries) + len(part.folders)
        if part.is_last and folder.is_due:
            agenda.add_folder(path, folder.names, is_listed=folder.is_listed)
        self._count(entries, due)

    def _count(self, entries: list[Entry], due: list[Entry]) -> None:
        totals, is_trusted = self.totals, self._it.begun.stamps_show_every_write
        totals.size += sum([one.size for one in entries])
        totals.room += sum([one.room for one in entries]) + ROOM_FOR_A_NAME * len(entries)
        totals.due_size += sum(one.size for one in due)
        totals.due_work += estimate.work_on(due)
        for some, sign in ((entries, 1), (due, -1)):
            totals.idle_work += sign * estimate.work_on([one for one in some if one.is_busy or not is_trusted])

    def _is_absent(self, folder: bytes) -> bool:
        return self._absent is not None and (folder + b"/").startswith(self._absent + b"/")

    def _enter(self, folder: Entry) -> _Folder:
        self.totals.room += folder.room + ROOM_FOR_A_NAME
        is_there = not self._is_absent(folder.path)
        # The root always holds more than it should, and whether its lost+found counts can change at any time.
        if is_there and not self._unsure([folder]) and folder.path:
            return _Folder(is_due=False, is_listed=False)
        if is_there and not ((found := look_at(self._root + folder.path)) and stat.S_ISDIR(found.st_mode)):
            is_there, self._absent = False, folder.path
            if found:
                self._it.agenda.add_unwanted(folder.path)
        self._it.agenda.add_due([folder])
        return _Folder(is_due=True, is_listed=is_there)

    def _unsure(self, entries: list[Entry]) -> list[Entry]:
        """Those for which the ledger does not vouch, or whose copies are not as it says."""
        if not (entries and self._it.trusts_stamps):
            return entries
        ledger, is_spare = self._it.ledger, self._seen > LOOKS_IN_THE_LAST_PASS and not self._is_thorough
        self._seen += len(entries)
        vouched = ledger.vouched_for([one.key for one in entries])
        # A file that is known by another name may have several, or lie in a folder that has been renamed.
        unsure = self._not_intact([one for one in entries if (one.path, one.stamp) not in vouched])
        if self._it.live or not is_spare:
            began = time.monotonic()
            changed = self._not_intact([one for one in entries if (one.path, one.stamp) in vouched])
            self._spared_seconds += time.monotonic() - began if self._seen > LOOKS_IN_THE_LAST_PASS else 0
            self._is_thorough |= bool(changed)
            unsure += changed
        return unsure

    def _not_intact(self, entries: list[Entry]) -> list[Entry]:
        rows = self._it.ledger.rows([one.key for one in entries]) if entries else {}

        def is_intact(entry: Entry) -> bool:
            found = (row := rows.get(entry.key)) and row.source == entry.stamp and look_at(self._root + entry.path)
            return bool(row and found and stamp(found) == row.copy)

        return [one for one in entries if not is_intact(one)]

    def _has_copy(self, entry: Entry) -> bool:
        """Under this name. Anything else that has the name is unwanted."""
        if not (found := look_at(path := self._root + entry.path)):
            return False
        if not ((row := self._it.ledger.row(entry.key)) and is_copy(entry, row, path, found)):
            self._it.agenda.add_unwanted(entry.path, entry.key if entry.kind == stat.S_IFREG else None)
            return False
        if row.path != entry.path:  # which may have gone, while a new name needs one to be linked to
            self._it.ledger.note(row._replace(path=entry.path, source=None))
        return True


def is_copy(entry: Entry, row: Pairing, path: bytes, found: os.stat_result) -> bool:
    """After a crash the ledger may name an inode whose number has gone to another file."""
    is_alike = (inode_of(found), stat.S_IFMT(found.st_mode), found.st_rdev) == (row.inode, entry.kind, entry.device)
    return is_alike and (entry.kind != stat.S_IFLNK or os.readlink(path) == entry.target)


def names_in(context: Context, folder: bytes) -> Iterator[bytes]:
    """The paths in a folder of the copy, but for those that are no part of it."""
    root = context.volume.root
    is_bare = not folder and context.begun.has_bare_lost_and_found and shows_nothing(root + LOST_AND_FOUND)
    with os.scandir(root + folder) as entries:
        for entry in entries:
            if (path := folder + b"/" + entry.name) != OURS and not (is_bare and path == LOST_AND_FOUND):
                yield path
