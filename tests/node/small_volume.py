"""A program for a pod: it copies /old to /new, a volume of 64 MiB, and prints the problems of two last passes."""

import json
import os
import shutil
from pathlib import Path

from unstuck_mover import link, reader
from unstuck_mover.protocol import Problem
from unstuck_mover.writer.pace import Pace
from unstuck_mover.writer.rounds import Copy
from unstuck_mover.writer.volume import NewVolume


def problem_of(copy, *, live):
    try:
        copy.round(Pace(), live=live)
    except Problem as problem:
        return str(problem)
    return ""


def main(old, copy):
    (old / "z").mkdir()
    for number in range(40):
        (old / f"z/{number}").write_bytes(os.urandom(1 << 20))
    assert not problem_of(copy, live=True)
    shutil.copytree(old / "z", old / "a")  # they are other inodes, so they must be written again
    shutil.rmtree(old / "z")
    yield problem_of(copy, live=False)
    (old / "more").write_bytes(os.urandom(copy.volume.free - (1 << 20)))
    yield problem_of(copy, live=False)


if __name__ == "__main__":
    with link.to_child(reader.VolumeReader(b"").answer) as to_reader:
        print(json.dumps(list(main(Path("/old"), Copy(NewVolume("old", b"/new", 64 << 20), to_reader)))))
