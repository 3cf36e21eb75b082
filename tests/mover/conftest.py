import os

import pytest

from tests.mover.random_run import listing
from tests.mover.two_pods import End
from unstuck_mover import link, reader, stream, trial
from unstuck_mover.writer import ledger
from unstuck_mover.writer.pace import Pace
from unstuck_mover.writer.rounds import Copy
from unstuck_mover.writer.volume import NewVolume


class Disks:
    """Two folders as a volume and its copy, with a mover's two ends between them."""

    def __init__(self, folder, to_reader):
        self.source, self.copy, self.link = folder / "from/data", folder / "to/data", to_reader
        self.capacity, self.standing = 1 << 30, None
        for one in (self.source, self.copy):
            one.mkdir(parents=True)

    @property
    def volume(self):
        return NewVolume("data", bytes(self.copy), self.capacity)

    def check(self):
        return trial.check(self.link, self.volume)

    def round(self, pace=None, *, live=True):
        """Gives the bytes that it has written."""
        copy = Copy(self.volume, self.link)
        written = self.link.with_one_reader(lambda: copy.round(pace or Pace(), live=live))
        self.standing = copy.standing
        return written

    def last_pass(self):
        written = self.round(live=False)
        ledger.remove(self.volume)
        assert listing(self.copy) == listing(self.source)
        return written

    def make(self, name, size):
        (path := self.source / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(size))
        return path


@pytest.fixture
def disks(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "SETTLING_SECONDS", 0.015)
    with link.to_child(reader.VolumeReader(bytes(tmp_path / "from")).answer) as to_reader:
        yield Disks(tmp_path, to_reader)


@pytest.fixture
def ends(tmp_path, monkeypatch):
    """A reader's and a writer's, which know each other."""
    monkeypatch.setattr(stream, "CHECK_SECONDS", 0.01)
    one, other = End(tmp_path / "reader"), End(tmp_path / "writer")
    return one.meet(other), other.meet(one)
