"""What the mover takes for a difference or a failure. Its copying needs rsync, and is tested on the real node."""

import os
import shutil
from pathlib import Path

import pytest

from unstuck_mover import comparison, tools, trial
from unstuck_mover.protocol import Problem
from unstuck_mover.trees import VolumePair, look_at

MIB = 1 << 20


@pytest.fixture
def volume(tmp_path):
    source = tmp_path / "from"
    (source / "folder").mkdir(parents=True)
    (source / "file").write_bytes(b"x" * 2 * MIB)
    (source / "link").symlink_to("file")
    with (source / "holes").open("wb") as file:
        file.truncate(4 * MIB)
    (tmp_path / "to").mkdir()
    return VolumePair("data", bytes(source), bytes(tmp_path / "to"), 8 * MIB)


def write_at(offset, content):
    def write(path):
        with path.open("r+b") as file:
            os.pwrite(file.fileno(), content, offset)

    return write


def replace_by(make):
    return lambda path: (path.unlink(), make(path))


@pytest.mark.parametrize(
    ("name", "damage", "difference"),
    [
        ("file", Path.unlink, "presence"),
        ("file", replace_by(Path.mkdir), "type"),
        ("file", write_at(2 * MIB - 1, b"y"), "content"),
        ("file", write_at(2 * MIB, b"x"), "content"),
        ("holes", write_at(3 * MIB, b"y"), "content"),
        ("holes", write_at(0, bytes(4 * MIB)), "holes"),
        ("file", lambda path: path.chmod(0o400), "mode"),
        ("link", replace_by(lambda path: path.symlink_to("holes")), "target"),
        ("folder", lambda path: (path / "more").touch(), "list of files"),
    ],
)
def test_a_copy_that_is_damaged_differs_even_with_its_old_times(volume, name, damage, difference):
    source, copy, path = Path(os.fsdecode(volume.source)), Path(os.fsdecode(volume.copy)), b"/" + name.encode()
    shutil.copytree(source, copy, symlinks=True, dirs_exist_ok=True)
    os.truncate(copy / "holes", 0)
    os.truncate(copy / "holes", 4 * MIB)
    original = (source / name).lstat()

    def found():
        if os.path.lexists(copy / name):
            os.utime(copy / name, ns=(0, original.st_mtime_ns), follow_symlinks=False)
        return comparison.difference(volume, path, original, look_at(volume.copy + path))

    assert found() is None
    damage(copy / name)
    assert found().startswith(difference)


def test_holes_and_lost_and_found_need_no_room(volume):
    for root in (volume.source, volume.copy):
        os.mkdir(root + b"/lost+found")
    assert trial.check(VolumePair("data", volume.source, volume.copy, 3 * MIB))
    with pytest.raises(Problem, match="too small: data holds 2"):
        trial.check(VolumePair("data", volume.source, volume.copy, MIB))


def test_a_new_volume_with_files_or_on_the_old_ones_folder_is_never_written_to(volume):
    for source, copy, why in ((volume.copy, volume.source, "not empty"), (volume.copy, volume.copy, "same folder")):
        with pytest.raises(Problem, match=why) as raised:
            trial.check(VolumePair("data", source, copy, volume.capacity))
        assert raised.value.occupied


VANISHED = 'file has vanished: "/from/a"'
GONE = 'rsync: [sender] link_stat "/from/a" failed: No such file or directory (2)'
DENIED = 'rsync: [sender] send_files failed to open "/from/a": Permission denied (13)'
FULL = 'rsync: [receiver] write failed on "/to/a": No space left on device (28)'


@pytest.mark.parametrize(
    ("status", "said", "fails_live", "fails_last"),
    [
        (0, [], False, False),
        (24, [VANISHED], False, True),
        (23, [GONE], False, True),
        (23, [GONE, DENIED], True, True),
        (23, ["something else"], True, True),
        (11, [FULL], True, True),
    ],
)
def test_only_what_a_running_replica_explains_is_excused(volume, status, said, fails_live, fails_last):
    failures = [tools.failure_of(volume, status, said, live=live) for live in (True, False)]
    assert list(map(bool, failures)) == [fails_live, fails_last]
    assert all(any(line in failure for line in said) for failure in failures if failure)
