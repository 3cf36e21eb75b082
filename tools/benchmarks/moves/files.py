"""The loads that are no database: very many files, a huge sparse one, and files that only get new names."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from tests.node.installation import ready_once
from tests.support.moves import budget, volumes_of
from tests.support.sets import claim, db
from tests.support.space import Space
from tools.benchmarks.figures import show
from tools.benchmarks.moves import changing_files
from tools.benchmarks.moves.replica import Replica, seconds_in_pod, show_estimates
from tools.benchmarks.moves.timeline import DATA, REPLICA, Moment
from unstuck.errors import UnstuckError
from unstuck.kube.objects import Json, text_at
from unstuck.kube.resources import DISRUPTION_BUDGET, VOLUME

_MILLION, _SMALL_BYTES, _CHANGING = 1_000_000, 100, 100
_SEGMENTS, _SEGMENT_BYTES = 64, 16 << 20
_VOLUME_MEBIBYTES = 8 << 10
_SECTOR_BYTES = 512
_FIND = "find /data -size +1G"  # it stats every file and prints none. To format a time would cost more than the stat.
# As Cassandra takes a snapshot. The new names sort before the old ones, so that a walk meets them first.
_LINK = "cp --archive --link /data/files /data/a-snapshot"
# As PostgreSQL recycles its WAL, and into another folder too.
_RENAME = 'mkdir /data/archive; cd /data/files/0; for name in *; do mv "$name" "/data/archive/old-$name"; done'


@dataclass(frozen=True)
class Setting:
    space: Space
    image: str
    storage_class: str
    fraction: float

    def scaled(self, number: int) -> int:
        return max(round(number * self.fraction), 1)

    def replica(self, *, files: int, in_a_folder: int, size: int, changing: int) -> Replica:
        program = Path(changing_files.__file__).read_text()
        container = {
            "command": ["python", "-c", program, *map(str, (files, in_a_folder, size, changing))],
            "startupProbe": ready_once("test", "-e", "/tmp/ready"),
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }

        def manifest(capacity: str) -> Json:
            made = db(claim(size=capacity, storageClassName=self.storage_class), image=self.image)
            pod = made["spec"]["template"]["spec"]
            pod["containers"][0] |= container
            pod["securityContext"] = {
                "runAsNonRoot": True,
                "fsGroup": 2000,
                "seccompProfile": {"type": "RuntimeDefault"},
            }
            return made

        replica = Replica(self.space, manifest, _VOLUME_MEBIBYTES)
        replica.seconds_down(replica.restart)  # or the filling would count as its start, and swell the estimate
        replica.settle()
        return replica

    def execute(self, script: str) -> str:
        return self.space.kubectl("exec", REPLICA, "--", "sh", "-ec", script).stdout


def _small_files(setting: Setting) -> None:
    files = setting.scaled(_MILLION)
    replica = setting.replica(files=files, in_a_folder=1000, size=_SMALL_BYTES, changing=_CHANGING)
    _warming, *finds = (seconds_in_pod(setting.space, REPLICA, _FIND) for _ in range(4))
    moved = replica.move()
    find, last_pass = median(finds), moved.timeline.between(Moment.SIGNALLED, Moment.MOVER_GONE)
    show(f"one find of {files:,} files", f"{find:.2f} s ({', '.join(f'{one:.2f}' for one in finds)})")
    show("the last pass", f"{last_pass:.2f} s, {last_pass / find:.1f} times", "5 times", last_pass <= 5 * find)
    show_estimates([moved])


def _show_memory(what: str, replica: Replica) -> None:
    peak = (moved := replica.move()).peak_mebibytes
    show(f"peak memory, {what}", f"{peak:.0f} MiB", "under 256 MiB", 0 < peak < 256)
    show_estimates([moved])


def _one_folder(setting: Setting) -> None:
    files = setting.scaled(_MILLION)
    replica = setting.replica(files=files, in_a_folder=files, size=_SMALL_BYTES, changing=_CHANGING)
    _show_memory(f"{files:,} files in one folder", replica)


def _sparse(setting: Setting) -> None:
    gibibytes = setting.scaled(1024)
    replica = setting.replica(files=1, in_a_folder=1, size=gibibytes << 30, changing=1)
    _show_memory(f"a sparse file of {gibibytes:,} GiB", replica)


def _bytes_written(space: Space, volume: str) -> int:
    """To its loop device, so the file system's own journal and the mover's ledger count too."""
    os.sync()
    device = Path(text_at(space.api.get(VOLUME, "", volume), "spec", "local", "path")).name
    return int(Path("/sys/block", device, "stat").read_text().split()[6]) * _SECTOR_BYTES


def _new_names(script: str, setting: Setting) -> None:
    space, files = setting.space, setting.scaled(_SEGMENTS)
    replica = setting.replica(files=files, in_a_folder=files, size=_SEGMENT_BYTES, changing=0)
    written_before, names_before = 0, []

    def names() -> list[str]:
        return sorted(setting.execute("find /data -type f -printf '%p %n %s\\n'").splitlines())

    def between_rounds() -> None:
        nonlocal written_before, names_before
        replica.wait_during_move(lambda: "disruption budget" in "".join(space.events()), "the live copy's end")
        (staging,) = (volume for name, volume in volumes_of(space).items() if name != DATA)
        written_before = _bytes_written(space, staging)
        setting.execute(script)
        names_before = names()
        space.api.delete(DISRUPTION_BUDGET, space.name, "db")

    budget(space, maxUnavailable=0)
    moved = replica.move(between_rounds)
    written, size = _bytes_written(space, volumes_of(space)[DATA]) - written_before, files * _SEGMENT_BYTES
    if names() != names_before:
        raise UnstuckError("the new volume has other names, links or sizes than the old one had")
    figure = f"{written / 2**20:.1f} MiB, {written / size:.2%}"
    show(f"written again, of {size >> 20:,} MiB", figure, "under 1%", 0 < written < size / 100)
    show_estimates([moved])


LOADS = {
    "small-files": _small_files,
    "links": partial(_new_names, _LINK),
    "renames": partial(_new_names, _RENAME),
    "one-folder": _one_folder,
    "sparse": _sparse,
}
