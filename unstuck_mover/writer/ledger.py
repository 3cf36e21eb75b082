"""What is known of the copy: which file it has for each of the old volume's, in what state, and with what digests.

It is on the new volume, so that memory does not grow with the data, and another mover can go on from it. It only saves
work: whatever it does not vouch for is read again. So a file is struck from it before its content is written to, and
entered again only once that content has been flushed and read back.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import msgspec

from unstuck_mover.files import facts, linux
from unstuck_mover.protocol import Problem
from unstuck_mover.writer.volume import OURS, NewVolume

ASIDE = OURS + b"/aside"  # for files between two names


class Pairing(NamedTuple):
    key: int
    source: bytes | None  # the stamp of the old volume's file, if the copy was found equal to it in that state
    copy: bytes | None  # the stamp of the copy, if the digests are those of it in that state
    inode: int  # of the copy
    path: bytes  # one of the copy's names


class History(msgspec.Struct):
    is_at_rest: bool = (
        False  # no mover has died in a round since the last whole one, so the rows tell all that the copy holds
    )
    pace: float = 0  # in seconds for a unit of work, as `estimate.py` counts it
    last_work: int = 0  # that the estimate is for
    last_pass: float | None = None
    not_kept: dict[str, str] = {}  # by what was not, one file that had it


def inode_of(found: os.stat_result) -> int:
    """SQLite's integers have a sign."""
    return found.st_ino - (found.st_ino >> 63 << 64)


class Ledger:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        db.executescript("""
            pragma locking_mode = exclusive;
            pragma journal_mode = wal;
            pragma cache_size = -24000;
            create table if not exists files (
                key integer primary key, source blob, copy blob, inode integer unique, path blob);
            create table if not exists segments (
                key integer, number integer, digests blob, primary key (key, number));
            create table if not exists history (only integer primary key, json blob);
        """)
        (stored,) = db.execute("select json from history").fetchone() or (b"{}",)
        self.history = msgspec.json.decode(stored, type=History)

    def save(self) -> None:
        self.db.execute("replace into history values (1, ?)", (msgspec.json.encode(self.history),))
        self.db.commit()

    def row(self, key: int) -> Pairing | None:
        found = self.db.execute("select * from files where key = ?", (key,)).fetchone()
        return Pairing(*found) if found else None

    def _select(self, columns: str, keys: list[int]) -> sqlite3.Cursor:
        query = f"select {columns} from json_each(?) as keys join files on files.key = keys.value"
        return self.db.execute(query, (msgspec.json.encode(keys).decode(),))

    def rows(self, keys: list[int]) -> dict[int, Pairing]:
        return {one[0]: Pairing._make(one) for one in self._select("files.*", keys)}

    def vouched_for(self, keys: list[int]) -> set[tuple[bytes, bytes]]:
        """The paths of these files, each with the stamp at which it was compared."""
        return set(self._select("files.path, source", keys))

    def row_of(self, found: os.stat_result) -> Pairing | None:
        """Of a file in the copy."""
        row = self.db.execute("select * from files where inode = ?", (inode_of(found),)).fetchone()
        return Pairing(*row) if row else None

    def note(self, row: Pairing) -> None:
        self.db.execute("replace into files values (?, ?, ?, ?, ?)", row)

    def forget(self, key: int) -> None:
        self.db.execute("delete from files where key = ?", (key,))
        self.forget_digests(key)

    def hand_over(self, row: Pairing, key: int) -> None:
        """Its copy is to become that of another file."""
        self.forget(key)
        self.db.execute("update files set key = ?, source = null where key = ?", (key, row.key))
        self.db.execute("update segments set key = ? where key = ?", (key, row.key))

    def segments(self, key: int) -> Iterable[int]:
        return [one for (one,) in self.db.execute("select number from segments where key = ? order by number", (key,))]

    def digests(self, key: int, segment: int) -> bytes:
        found = self.db.execute("select digests from segments where key = ? and number = ?", (key, segment)).fetchone()
        return found[0] if found else b""

    def note_digests(self, key: int, segment: int, digests: bytes) -> None:
        self.db.execute("replace into segments values (?, ?, ?)", (key, segment, digests))

    def forget_digests(self, key: int) -> None:
        self.db.execute("delete from segments where key = ?", (key,))


@contextmanager
def opened(volume: NewVolume) -> Iterator[Ledger]:
    if not facts.look_at(volume.root + ASIDE):
        volume.open_up(b"")
        os.makedirs(volume.root + ASIDE, 0o700)
    folder = os.fsdecode(volume.root + OURS)
    try:
        with closing(sqlite3.connect(f"{folder}/ledger-1.sqlite", timeout=30)) as db:
            # The container can write nowhere else.
            db.execute("pragma temp_store_directory = '{}'".format(folder.replace("'", "''")))
            yield Ledger(db)
    except sqlite3.DatabaseError as error:
        volume.check_headroom()
        raise Problem(f"the mover cannot keep its notes on the new volume of {volume.name}: {error}") from None


def remove(volume: NewVolume) -> None:
    """It leaves no trace."""
    before = os.stat(volume.root)
    volume.open_up(b"")
    shutil.rmtree(volume.root + OURS)
    if volume.owns_root:
        os.chmod(volume.root, before.st_mode)
        os.utime(volume.root, ns=(before.st_atime_ns, before.st_mtime_ns))
    linux.flush(volume.root)
