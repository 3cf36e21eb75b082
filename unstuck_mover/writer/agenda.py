"""What one round has to do. A million names may be due, so the lists are temporary tables beside the ledger."""

from collections.abc import Iterable, Iterator

import msgspec

from unstuck_mover.messages import Entry
from unstuck_mover.writer.ledger import Ledger

_ENTRIES = msgspec.msgpack.Decoder(Entry)
_TABLES = {
    "due": "(path blob primary key, key integer, entry blob) without rowid",
    "wanted": "(key integer primary key)",
    "listed": "(path blob primary key) without rowid",
    "folders": "(path blob primary key, names integer, is_listed integer) without rowid",
    "unwanted": "(path blob, heir integer)",
    "stale": "(key integer unique, turn integer, entry blob)",
}


class Agenda:
    def __init__(self, ledger: Ledger) -> None:
        self._db = ledger.db
        tables = (f"drop table if exists {name}; create temp table {name} {rest};" for name, rest in _TABLES.items())
        self._db.executescript("pragma temp.journal_mode = off; pragma temp.cache_size = -24000;" + "".join(tables))

    def add_due(self, entries: list[Entry]) -> None:
        """Names whose copies are missing, or may be out of date."""
        rows = [(one.path, one.key, msgspec.msgpack.encode(one)) for one in entries]
        self._db.executemany("replace into due values (?, ?, ?)", rows)
        self._db.executemany("insert or ignore into wanted values (?)", [(one.key,) for one in entries])

    def due(self) -> Iterator[Entry]:
        """Each folder comes before what it holds."""
        return (_ENTRIES.decode(one) for (one,) in self._db.execute("select entry from due order by path"))

    def wants(self, key: int) -> bool:
        return bool(self._db.execute("select 1 from wanted where key = ?", (key,)).fetchone())

    def add_listed(self, paths: Iterable[bytes]) -> None:
        """Names in a folder whose copy may hold others too."""
        self._db.executemany("insert or ignore into listed values (?)", ((one,) for one in paths))

    def unlisted(self, paths: list[bytes]) -> set[bytes]:
        query = f"select path from listed where path in ({','.join('?' * len(paths))})"
        return set(paths).difference(one for (one,) in self._db.execute(query, paths))

    def add_folder(self, path: bytes, names: int, *, is_listed: bool) -> None:
        """One that is due, and has been walked to its end."""
        self._db.execute("replace into folders values (?, ?, ?)", (path, names, is_listed))

    def listed_folders(self) -> Iterator[bytes]:
        return (path for (path,) in self._db.execute("select path from folders where is_listed"))

    def names_in(self, folder: bytes) -> int | None:
        found = self._db.execute("select names from folders where path = ?", (folder,)).fetchone()
        return found[0] if found else None

    def add_unwanted(self, path: bytes, heir: int | None = None) -> None:
        """A name in the copy. `heir` is the key of a regular file that is to have it."""
        self._db.execute("insert into unwanted values (?, ?)", (path, heir))

    def unwanted(self) -> Iterator[tuple[bytes, int | None]]:
        return self._db.execute("select path, heir from unwanted")

    def add_stale(self, entry: Entry, turn: int) -> None:
        """A file, by any one of its names, whose content and attributes are to be brought up to date."""
        self._db.execute("replace into stale values (?, ?, ?)", (entry.key, turn, msgspec.msgpack.encode(entry)))

    def stale(self, turn: int) -> Iterator[Entry]:
        return (_ENTRIES.decode(one) for (one,) in self._db.execute("select entry from stale where turn = ?", (turn,)))
