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
    disks.source.with_name("empty").mkdir()
    for copy, why in ((disks.source, "not empty"), (disks.source.with_name("empty"), "same folder")):
        with pytest.raises(Problem, match=why) as raised:
            trial.check(disks.link, NewVolume("empty", bytes(copy), MIB))
        assert raised.value.occupied


def test_a_probe_that_a_killed_check_has_left_neither_counts_as_a_file_nor_stays(disks):
    def be_killed(name):
        os.link(disks.copy / os.fsdecode(name), disks.copy / f"{os.fsdecode(name)}-left")

    trial.check_new_volume(disks.volume, be_killed)
    assert disks.check() == 0 and len(os.listdir(disks.copy)) == 1
    disks.last_pass()


def test_the_reader_names_the_owner_as_which_a_file_could_be_kept(disks, monkeypatch):
    found = disks.make("file", 1).stat()
    monkeypatch.setattr(os, "geteuid", lambda: found.st_uid + 1)
    with pytest.raises(Problem, match=f"'/file' in data belongs to {found.st_uid}:") as raised:
        disks.check()
    assert raised.value.owner == (found.st_uid, found.st_gid)
