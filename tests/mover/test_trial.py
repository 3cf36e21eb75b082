"""What is found out before anything is copied."""

import os
import re

import pytest

from unstuck.kube.objects import byte_count
from unstuck_mover import trial
from unstuck_mover.files import linux
from unstuck_mover.protocol import Problem
from unstuck_mover.writer.volume import NewVolume

MIB = 1 << 20


def test_holes_and_further_names_need_no_room(disks):
    os.link(file := disks.make("file", 2 * MIB), disks.source / "same")
    os.truncate(file, 100 * MIB)
    disks.capacity = 3 * MIB
    assert disks.check() == 2 * MIB


@pytest.mark.parametrize("find_out", [lambda disks: disks.check(), lambda disks: disks.round()], ids=["check", "round"])
def test_data_that_leaves_no_headroom_is_refused_with_a_size_that_would_do(disks, find_out):
    with linux.opened(bytes(disks.make("reserved", 1)), os.O_WRONLY) as descriptor:
        linux.fallocate(descriptor, linux.RESERVE, 0, 96 * MIB)
    disks.capacity = 100 * MIB
    with pytest.raises(Problem, match="too small: data holds 96Mi, which is more than 95% of the 100Mi") as raised:
        find_out(disks)
    disks.capacity = byte_count(re.search(r"Ask for (\w+) or more", str(raised.value))[1])
    find_out(disks)
    assert disks.capacity < 110 * MIB


def test_a_new_volume_with_files_or_on_the_old_ones_folder_is_never_written_to(disks):
    (disks.source / "lost+found").mkdir()
    (disks.source / "lost+found/#12").touch()
    for copy, why in ((disks.source, "not empty"), (disks.copy, "same folder")):
        with pytest.raises(Problem, match=why) as raised:
            trial.check(bytes(disks.copy), NewVolume("data", bytes(copy), MIB))
        assert raised.value.occupied
