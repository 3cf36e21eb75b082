"""A new ext4 volume comes with a `lost+found`, and Kafka does not start beside a folder that it does not know."""

import os
import shutil

import pytest

from unstuck_mover import comparison, tools, trial
from unstuck_mover.protocol import Problem
from unstuck_mover.rounds import Round
from unstuck_mover.trees import VolumePair


class Disks:
    def __init__(self, folder):
        self.folder, self.source, self.copy = folder, folder / "from", folder / "to"
        self.source.mkdir()
        (self.copy / "lost+found").mkdir(parents=True)
        self.volume = VolumePair("data", bytes(self.source), bytes(self.copy), 1 << 20)

    def last_round(self):
        Round(self.volume, self.folder, lambda *_: None, live=False).run()
        return sorted(str(path.relative_to(self.copy)) for path in self.copy.rglob("*"))


@pytest.fixture
def disks(tmp_path, monkeypatch):
    """The stand-in for rsync deletes nothing. Without root, rsync cannot look into a folder of root's either."""

    def copy(volume, *_, **__):
        skipped = shutil.ignore_patterns("lost+found") if volume.skips_lost_and_found else None
        shutil.copytree(*map(os.fsdecode, (volume.source, volume.copy)), True, skipped, dirs_exist_ok=True)

    monkeypatch.setattr(tools, "rsync", copy)
    monkeypatch.setattr(tools, "flush", lambda _: None)
    return Disks(tmp_path)


@pytest.mark.parametrize(
    "names",
    [["log/"], ["lost+found/"], ["lost+found/", "lost+found/#12"], ["lost+found"]],
    ids=["none", "an-empty-one", "one-with-a-recovered-file", "a-file-of-that-name"],
)
def test_the_copy_ends_with_just_what_the_volume_had(disks, names):
    for name in names:
        (disks.source / name).mkdir() if name.endswith("/") else (disks.source / name).touch()
    assert disks.last_round() == [name.rstrip("/") for name in names]


def test_a_copy_with_one_that_the_volume_lacks_differs(disks):
    shutil.copystat(disks.source, disks.copy)
    assert comparison.difference(disks.volume, b"", disks.source.stat(), disks.copy.stat()) == "list of files"


def test_a_recovered_file_that_was_deleted_between_two_rounds_is_not_passed_over(disks):
    (disks.source / "lost+found").mkdir()
    (disks.copy / "lost+found/#12").touch()
    with pytest.raises(Problem, match=r"'/lost\+found' in data differs"):
        disks.last_round()


def test_a_new_volume_with_recovered_files_of_its_own_is_never_written_to(disks):
    (disks.copy / "lost+found/#12").touch()
    with pytest.raises(Problem, match="not empty") as raised:
        trial.check(disks.volume)
    assert raised.value.occupied
