"""What a round writes, and what it spares. Full volumes and other file systems are tested on the real node."""

import os
import shutil
import time
from contextlib import suppress

import pytest

from tests.mover import odd_files
from tests.mover.odd_files import write_at
from unstuck_mover import measuring, messages
from unstuck_mover.files import linux
from unstuck_mover.files.blocks import BLOCK, SEGMENT
from unstuck_mover.files.facts import FLAGS
from unstuck_mover.protocol import Problem
from unstuck_mover.writer import ledger, names, survey, writing
from unstuck_mover.writer.pace import Pace

MIB = 1 << 20


def set_flags(path, letters):
    with linux.opened(bytes(path)) as descriptor:
        linux.set_flags(descriptor, linux.flags_of(descriptor) | sum(FLAGS[one] for one in letters))


def until_settled(disks):
    """Rounds, until the ledger vouches for every file."""
    for _ in range(100):
        disks.round()
        with ledger.opened(disks.volume) as notes:
            if not notes.db.execute("select 1 from files where source is null").fetchone():
                return
    pytest.fail("the files never settle")


def test_every_attribute_arrives(disks, monkeypatch):
    monkeypatch.chdir(disks.source)
    odd_files.make(disks.source)
    disks.round()
    disks.round(live=False)
    ledger.remove(disks.volume)
    assert odd_files.listing(disks.copy) == odd_files.listing(disks.source)
    assert os.listdir(disks.copy) == ["tree"] and disks.copy.stat().st_mtime_ns == disks.source.stat().st_mtime_ns


def test_a_later_round_writes_only_the_blocks_that_have_changed(disks):
    table = disks.make("table", 9 * MIB)
    assert disks.round() == 9 * MIB
    for offset in (0, 5 * MIB + 1, 9 * MIB):
        write_at(table, offset, b"new")
    assert disks.last_pass() == 2 * BLOCK + 3


def test_a_write_that_is_only_in_the_cache_is_seen_in_a_file_that_is_read_past_the_cache(disks):
    table = disks.make("table", 2 * SEGMENT)
    disks.round()
    with linux.opened(bytes(table), os.O_RDWR) as descriptor:
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.pwrite(descriptor, b"n" * 4096, SEGMENT + 4096)
        assert disks.round(live=False) == BLOCK
    assert (disks.copy / "table").read_bytes() == table.read_bytes()


@pytest.mark.parametrize(
    "change",
    [
        lambda file: file.rename(file.with_name("other")),
        lambda file: file.rename(file.parents[1] / "up"),
        lambda file: file.parent.rename(file.parent.with_name("other")),
        lambda file: os.link(file, file.parents[1] / "a-snapshot"),
        lambda file: (os.link(file, file.with_name("other")), file.unlink()),
        lambda file: (file.rename(aside := file.parents[1] / "x"), file.parent.rmdir(), aside.rename(file.parent)),
        lambda file: shutil.copy2(file, file.with_name("new")).rename(file),
    ],
    ids=["renamed", "moved", "its-folder", "linked", "relinked", "in-its-folders-place", "replaced-by-its-like"],
)
def test_a_file_with_a_new_name_is_not_written_again(disks, change):
    file = disks.make("folder/file", MIB)
    disks.round()
    change(file)
    assert disks.last_pass() == 0


def test_what_is_deleted_or_cut_makes_room_before_anything_is_written(disks, monkeypatch):
    gone, cut, taken = disks.make("z/gone", MIB), disks.make("z/cut", MIB), []
    disks.round()
    disks.make("a/new", 2 * MIB)
    gone.unlink()
    os.truncate(cut, 0)

    def write_piece(*arguments, real=writing.write_piece):
        taken.append(sum(one.stat().st_size for one in (disks.copy / "z").iterdir()))
        return real(*arguments)

    monkeypatch.setattr(writing, "write_piece", write_piece)
    disks.last_pass()
    assert set(taken) == {0}


def test_a_mover_that_dies_in_a_file_goes_on_where_it_was(disks, monkeypatch):
    disks.make("table", 3 * SEGMENT)

    def die_at_the_third(descriptor, want, piece, real=writing.write_piece):
        if want.segment == 2:
            raise KeyboardInterrupt
        return real(descriptor, want, piece)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writing, "write_piece", die_at_the_third)
        disks.round()
    assert disks.last_pass() == SEGMENT


@pytest.mark.parametrize(
    "edit", [lambda file: write_at(file, 0, b"new"), lambda file: os.truncate(file, 5)], ids=["write", "cut"]
)
@pytest.mark.parametrize("dies", [False, True], ids=["cut-short", "killed"])
def test_an_edit_that_is_half_copied_and_then_undone_leaves_no_trace(disks, monkeypatch, edit, dies):
    file, begun = disks.make("file", 2 * SEGMENT), []
    disks.round()
    content = file.read_bytes()
    edit(file)

    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(
            *((writing, "set_attributes", die) if dies else (writing, "set_flags", lambda *_: begun.append(1)))
        )
        disks.round(Pace(is_over=lambda: bool(begun)))
    file.write_bytes(content)
    disks.last_pass()


def test_a_folder_that_is_renamed_back_after_the_mover_was_killed_is_whole(disks, monkeypatch):
    monkeypatch.setattr(survey, "LOOKS_IN_THE_LAST_PASS", -1)
    folder = disks.make("one/file", 1).parent
    until_settled(disks)
    other = folder.rename(disks.source / "other")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(os, "rmdir", lambda *_: 1 / 0)
        disks.round()
    other.rename(folder)
    disks.last_pass()


def test_a_copy_with_no_ledger_is_taken_over(disks):
    table, _ = disks.make("table", MIB), disks.make("gone", 1)
    shutil.copytree(disks.source, disks.copy, dirs_exist_ok=True)
    write_at(table, 0, b"new")
    (disks.source / "gone").unlink()
    assert disks.last_pass() == BLOCK


@pytest.mark.parametrize("mode", [0, linux.RESERVE], ids=["within-the-file", "beyond-its-end"])
def test_preallocated_space_is_kept_and_given_up_with_the_files(disks, mode):
    log = disks.make("log", 100)
    with linux.opened(bytes(log), os.O_WRONLY) as descriptor:
        assert linux.fallocate(descriptor, mode, 0, 10 * MIB)
    assert disks.round() <= BLOCK and (disks.copy / "log").stat().st_blocks * 512 >= 10 * MIB
    os.truncate(log, 100)
    disks.last_pass()
    assert (disks.copy / "log").stat().st_blocks * 512 < MIB


def test_a_hole_that_is_punched_later_frees_its_room(disks):
    image = disks.make("image", 6 * MIB)
    disks.round()
    with linux.opened(bytes(image), os.O_WRONLY) as descriptor:
        assert linux.fallocate(descriptor, linux.PUNCH, 4096, 6 * MIB)
    assert disks.last_pass() == BLOCK and (disks.copy / "image").stat().st_blocks * 512 <= 2 * 4096


def test_a_flag_that_the_new_volume_lacks_is_named(disks, monkeypatch):
    set_flags(disks.make("file", 1), "d")
    monkeypatch.setattr(writing, "set_flags", lambda *_: None)
    disks.last_pass()
    assert disks.standing.not_kept == {"the flag `chattr +d`": "'/file' in data"}


def test_a_file_that_no_copy_could_be_as_protected_as_stops_the_move(disks, monkeypatch):
    disks.make("audit.log", 1)
    monkeypatch.setattr(linux, "flags_of", lambda descriptor: FLAGS["a"] * (os.fstat(descriptor).st_size == 1))
    with pytest.raises(Problem, match=r"'/audit.log' in data is append-only.*chattr -a"):
        measuring.measure(bytes(disks.source), messages.Measure("data", 0, set(), owns_root=True))


class TestTheComparison:
    @pytest.mark.parametrize(
        ("module", "name", "fault", "difference"),
        [
            (writing, "_write", lambda *_: None, "content"),
            (writing, "_write", lambda file, at, content: os.pwrite(file, content[:-1], at), "content"),
            (writing, "set_attributes", lambda *_: None, "mode"),
            (names.Names, "_vacate", lambda *_: None, "list of files"),
        ],
        ids=["no-write", "a-short-write", "no-attributes", "no-removal"],
    )
    def test_it_catches_a_faulty_copier(self, disks, monkeypatch, module, name, fault, difference):
        gone = disks.make("gone", 1)
        disks.round()
        (disks.source / "file").write_bytes(b"x" * BLOCK)
        gone.unlink()
        monkeypatch.setattr(module, name, fault)
        with pytest.raises(Problem, match=f"differs from it in its {difference}"):
            disks.round(live=False)

    def test_it_catches_holes_that_were_filled_while_the_replica_still_runs(self, disks, monkeypatch):
        os.truncate(file := disks.make("file", 1), 2 * MIB)
        monkeypatch.setattr(writing, "write_piece", lambda descriptor, *_: os.write(descriptor, file.read_bytes()))
        with pytest.raises(Problem, match="differs from it in its holes"):
            disks.round()

    @pytest.mark.parametrize("live", [True, False])
    def test_it_catches_another_writer_to_the_copy(self, disks, live):
        disks.make("file", MIB)
        until_settled(disks)
        odd_files.flip_a_byte_of(disks.copy / "file")
        with pytest.raises(Problem, match="'/file' in data has been changed since it was compared"):
            disks.round(live=live)

    def test_a_change_to_one_copy_has_the_last_pass_look_at_all(self, disks, monkeypatch):
        """As when the kubelet applies an fsGroup."""
        monkeypatch.setattr(survey, "LOOKS_IN_THE_LAST_PASS", 0)
        disks.make("a/b/file", 1)
        until_settled(disks)
        for one in (disks.copy, *disks.copy.rglob("[abf]*")):
            one.chmod(0o2777)
        disks.last_pass()

    def test_it_catches_a_writer_to_the_old_volume_after_the_stop(self, disks, monkeypatch):
        file = disks.make("file", 1)

        def arrange(self, real=names.Names.arrange):
            write_at(file, 1, b"late")
            real(self)

        monkeypatch.setattr(names.Names, "arrange", arrange)
        with pytest.raises(Problem, match="something has written to '/file' in data after the replica stopped"):
            disks.round(live=False)


@pytest.mark.parametrize(
    "names",
    [["log/"], ["lost+found/"], ["lost+found/", "lost+found/#12"], ["lost+found"]],
    ids=["none", "an-empty-one", "one-with-a-recovered-file", "a-file-of-that-name"],
)
def test_the_copy_has_a_lost_and_found_only_if_the_volume_had(disks, names):
    """A new ext4 volume comes with one, and Kafka does not start beside a folder that it does not know."""
    (disks.copy / "lost+found").mkdir()
    for name in names:
        (disks.source / name).mkdir() if name.endswith("/") else (disks.source / name).touch()
    disks.round(live=False)
    ledger.remove(disks.volume)
    assert sorted(str(one.relative_to(disks.copy)) for one in disks.copy.rglob("*")) == [n.rstrip("/") for n in names]


def test_a_recovered_file_that_is_deleted_between_two_rounds_goes_from_the_copy(disks):
    recovered = disks.make("lost+found/#12", 1)
    until_settled(disks)
    recovered.unlink()
    disks.round(live=False)
    assert not (disks.copy / "lost+found/#12").exists()


class TestThePace:
    @pytest.fixture
    def clock(self, monkeypatch):
        """Only a sleep moves it."""
        now = [0.0]
        monkeypatch.setattr(time, "monotonic", lambda: now[0])
        monkeypatch.setattr(time, "sleep", lambda seconds: now.append(now.pop() + max(seconds, 1e-6)))
        return now

    def test_a_live_round_keeps_to_its_bandwidth_and_its_waits_are_no_part_of_the_estimate(self, disks, clock):
        disks.make("table", 5 * SEGMENT)
        disks.round(Pace(SEGMENT // 10))
        assert clock[0] == pytest.approx(40, 0.01) and disks.standing.last_pass < 1

    def test_the_stop_cuts_a_slow_round_short_and_what_it_has_written_counts(self, disks, clock):
        disks.make("table", 5 * SEGMENT)
        assert disks.round(Pace(SEGMENT // 10, lambda: clock[0] > 15)) == 2 * SEGMENT
        assert disks.last_pass() == 3 * SEGMENT and clock[0] < 16
