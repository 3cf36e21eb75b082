"""What the writer asks of the reader, and what it is told. Each request gets one reply."""

from msgspec import Struct

from unstuck_mover.files.facts import FileFacts
from unstuck_mover.files.layout import Range


class Entry(Struct, array_like=True, gc=False):
    """One name in the old volume."""

    path: bytes
    key: int  # the same for all names of a file, also after a rename. That of a folder comes from its path.
    stamp: bytes
    is_settled: bool  # any later write will change the stamp
    kind: int  # the file type, as in a mode
    size: int  # the bytes to read
    room: int
    is_busy: bool = False  # it is large and has lately been written to, so it may well be again before the stop
    device: int = 0
    target: bytes = b""


class Message(Struct, tag=True, array_like=True):
    pass


class Failure(Message):
    """The reply to any request that cannot be met."""

    problem: str
    owner: tuple[int, int] | None = None  # as in a `Problem`


class Unknown(Message):
    """The reply to a request that follows on others which this reader has not had."""


class Seek(Message):
    volume: str
    name: bytes  # in its root


class Sought(Message):
    is_there: bool


class Measure(Message):
    """A whole volume, for a writer that runs as this user."""

    volume: str
    user: int
    groups: set[int]
    owns_root: bool  # of the new volume


class Measured(Message):
    size: int  # the bytes to copy
    room: int  # that they take
    names: int
    files: int


class Begin(Message):
    """A round. All later requests are about this volume."""

    volume: str
    live: bool  # the replica is running


class Begun(Message):
    stamps_show_every_write: bool
    has_bare_lost_and_found: bool  # which is not listed


class List(Message):
    """The next names of the walk."""


class FolderPart(Struct, array_like=True):
    folder: Entry
    files: list[Entry]
    folders: list[bytes]  # the paths of those in it, which get parts of their own unless they vanish
    is_last: bool


class Listed(Message):
    parts: list[FolderPart]  # empty once the walk has ended
    seconds: float


class Describe(Message):
    entries: list[Entry]


class Description(Struct, array_like=True):
    facts: FileFacts
    segments: list[Range]  # the numbers of those that are more than a hole


class Described(Message):
    files: list[Description | None]  # None for one that has gone


class Want(Struct, array_like=True):
    entry: Entry
    size: int  # as it was described
    segment: int
    known: bytes  # the digests of what the copy has there


class Read(Message):
    wants: list[Want]


class Piece(Struct, array_like=True):
    """A segment, as it differs from what was known."""

    digests: bytes
    allocated: list[Range]
    data: list[tuple[int, memoryview]]  # by offset in the file
    zeros: list[Range]


class Pieces(Message):
    pieces: list[Piece | None]  # None for one of a file that has gone


InRound = Begin | List | Describe | Read
Request = Seek | Measure | InRound
Reply = Sought | Measured | Begun | Listed | Described | Pieces | Failure | Unknown
