"""Which files have been compared with their copies, and in what state both were then.

It is on disk, so that the mover's memory does not grow with the number of files, and its containers can share it.
"""

import os
import sqlite3
import struct
from pathlib import Path

_STAMP = struct.Struct("QqQ")


def stamp(found: os.stat_result) -> bytes:
    """It changes whenever the file does. Unlike the modification time, no program can set a ctime."""
    return _STAMP.pack(found.st_ino, found.st_ctime_ns, found.st_size)


class Ledger:
    def __init__(self, file: Path) -> None:
        self._db = sqlite3.connect(file)
        self._db.executescript("""
            pragma journal_mode = off;
            pragma synchronous = off;
            create table if not exists files (path blob primary key, source blob, copy blob) without rowid;
            create table if not exists links (source text primary key, copy text) without rowid;
        """)

    def entry(self, path: bytes) -> tuple[bytes | None, bytes | None]:
        """The stamps of the source and of the copy. That of the copy is None until the two have been compared."""
        found: tuple[bytes | None, bytes | None] | None
        found = self._db.execute("select source, copy from files where path = ?", (path,)).fetchone()
        return found or (None, None)

    def note(self, path: bytes, source: bytes, copy: bytes | None = None) -> None:
        self._db.execute("replace into files values (?, ?, ?)", (path, source, copy))

    def forget(self, path: bytes) -> None:
        self._db.execute("delete from files where path = ?", (path,))

    def links_agree(self, source: os.stat_result, copy: os.stat_result) -> bool:
        """Whether every name of this file that was seen so far leads to one file in the copy too."""
        one, other = (f"{found.st_dev}:{found.st_ino}" for found in (source, copy))
        self._db.execute("insert or ignore into links values (?, ?)", (one, other))
        return bool(self._db.execute("select copy = ? from links where source = ?", (other, one)).fetchone()[0])

    def save(self) -> None:
        self._db.commit()
