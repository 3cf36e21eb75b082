"""A program for a pod: it runs the mover's rounds in a folder, with edits that a second rsync would miss between them.

Its arguments are the text of `odd_files.py`, the folder and a number of seeds. It prints the files whose copies differ.
"""

import contextlib
import json
import mmap
import os
import random
import sys
from pathlib import Path

from unstuck_mover import rounds
from unstuck_mover.trees import VolumePair


def _overwrite(path, _other):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(os.urandom(4))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _exchange(one, other):
    one.rename(aside := one.with_name("aside"))
    other.rename(one)
    aside.rename(other)


def _part_from_its_links(path, _other):
    before, content = path.stat(), path.read_bytes()
    path.unlink()
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


_EDITS = (
    _overwrite,
    _exchange,
    _part_from_its_links,
    lambda one, other: _exchange(one.parent, other.parent) if one.parent != other.parent else None,
    lambda one, other: (one.unlink(), os.link(other, one)),
    lambda one, _: one.chmod(0o700),
    lambda one, _: (one.unlink(), one.mkdir()),
    lambda one, _: one.unlink(),
)


def main(root, seeds, listing):
    """All files have the same size and time."""
    rounds.SETTLING_SECONDS = 0  # so that a round trusts all that it can
    for seed in range(seeds):
        dice, source, copy = random.Random(seed), root / f"{seed}/from", root / f"{seed}/to"
        files = [source / f"tree/{folder}/{name}" for folder in "abc" for name in range(6)]
        for path in (*files, mapped := source / "tree/mapped"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.urandom(4096))
            os.utime(path, (0, 1e9))
        copy.mkdir()
        with mapped.open("r+b") as file, mmap.mmap(file.fileno(), 0) as page:
            for live in (True, True, False):
                page[:4] = os.urandom(4)
                for edit in dice.choices(_EDITS, k=8):
                    with contextlib.suppress(OSError):  # an earlier edit has removed the file
                        edit(*dice.sample(files, 2))
                volume = VolumePair("data", bytes(source), bytes(copy), 1 << 30)
                rounds.Round(volume, source.parent, lambda *_: None, live).run()
        old, new = listing(source), listing(copy)
        yield seed, len(old), [name for name in old | new if old.get(name) != new.get(name)]


if __name__ == "__main__":
    exec(sys.argv[1], odd_files := {"__name__": "odd_files"})
    print(json.dumps(list(main(Path(sys.argv[2]), int(sys.argv[3]), odd_files["listing"]))))
