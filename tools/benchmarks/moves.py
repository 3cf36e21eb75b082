"""How long a move keeps a replica down, beside stopping it for a plain rsync, and how much memory the mover takes.

`run` starts a real node, and this module on it as a program.
"""

import asyncio
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import click

from tests.node import installation
from tests.node.harness import disk, launch
from tests.support.moves import all_volumes, volumes_of
from tests.support.objects import obj
from tests.support.sets import claim, db
from tests.support.space import Space, is_up
from tools.benchmarks import changing_files
from tools.benchmarks.comparison import Comparison
from tools.benchmarks.figures import MISSED, show
from unstuck.demo.cluster import binaries, control_plane
from unstuck.demo.cluster.processes import wait_for
from unstuck.errors import UnstuckError
from unstuck.kube.client import Query
from unstuck.kube.objects import Json, name_of, text_at, uid_of
from unstuck.kube.resources import CLAIM, POD

_ROUNDS = 5
_PATIENCE_SECONDS = 1800
_SECURITY = {"runAsNonRoot": True, "fsGroup": 2000, "fsGroupChangePolicy": "OnRootMismatch"}


@dataclass(frozen=True)
class Data:
    files: int
    size: int  # of each
    changing: int


_LARGE = Data(16_384, 256 << 10, 164)
_SMALL = Data(1_600, 256 << 10, 164)
_MANY = Data(1_000_000, 100, 10_000)


class Replica:
    def __init__(self, space: Space, image: str, storage_class: str, data: Data) -> None:
        self._space, self._image, self._class, self._data, self._gibibytes = space, image, storage_class, data, 12
        space.apply(self._manifest())
        self._until_it_is_up()
        self._stop()

    def _pod(self, command: list[str], *volumes: str, **more: object) -> Json:
        container = {
            "name": "db",
            "image": self._image,
            "command": command,
            "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in volumes],
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            **more,
        }
        return {
            "containers": [container],
            "securityContext": _SECURITY | {"seccompProfile": {"type": "RuntimeDefault"}},
        }

    def _claim(self) -> Json:
        return claim(size=f"{self._gibibytes}Gi", storageClassName=self._class)

    def _manifest(self) -> Json:
        program = ["python", "-c", Path(changing_files.__file__).read_text(), *map(str, vars(self._data).values())]
        probe = {"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 1, "timeoutSeconds": 30}
        manifest = db(self._claim(), replicas=1)
        manifest["spec"]["template"]["spec"] = self._pod(program, "data", readinessProbe=probe)
        return manifest

    def _get(self, name: str) -> Json:
        return self._space.api.get(POD, self._space.name, name) or {}

    def _until_it_is_up(self) -> None:
        wait_for(lambda: is_up(self._get("db-0")), "the replica to be ready", _PATIENCE_SECONDS)

    def _run_rsync(self, *arguments: str) -> None:
        claims = {"data": "data-db-0", "copy": "copy"}
        volumes = [{"name": name, "persistentVolumeClaim": {"claimName": it}} for name, it in claims.items()]
        spec = self._pod(["rsync", *arguments], *claims) | {"volumes": volumes, "restartPolicy": "Never"}
        self._space.create(obj("v1", POD.kind, "rsync", spec=spec))

        def phase() -> str:
            return text_at(self._get("rsync"), "status", "phase")

        wait_for(lambda: phase() in ("Succeeded", "Failed"), "rsync to end", _PATIENCE_SECONDS)
        assert phase() == "Succeeded", self._space.kubectl("logs", "rsync").stdout
        self._space.api.delete(POD, self._space.name, "rsync")

    def _start(self) -> None:
        self._space.kubectl("scale", "statefulset/db", "--replicas=1")
        self._until_it_is_up()

    def _stop(self) -> None:
        self._space.kubectl("scale", "statefulset/db", "--replicas=0")
        wait_for(lambda: not self._get("db-0"), "the replica to stop", _PATIENCE_SECONDS)

    @contextmanager
    def _running_alone(self) -> Iterator[None]:
        """Otherwise one side would wait for the disk to take what the other writes, or to delete what it has left."""
        self._start()
        os.sync()
        yield
        self._stop()
        wait_for(lambda: len(all_volumes(self._space)) == 1, "the spare volume to go", _PATIENCE_SECONDS)

    def copy_while_stopped(self) -> None:
        """The new volume is formatted beforehand, and the copy is neither flushed, compared nor bound in its place."""
        self._space.create(obj("v1", CLAIM.kind, "copy", spec=self._claim()["spec"]))
        self._run_rsync("--version")
        self._stop()
        self._run_rsync("-aHAXS", "--numeric-ids", "/data/", "/copy/files")
        self._start()
        self._space.kubectl("delete", "pvc", "copy")

    def move(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        space, old = self._space, volumes_of(self._space)["data-db-0"]
        self._gibibytes -= 1
        space.accept("move-data")
        space.apply(self._manifest())
        wait_for(lambda: meanwhile() or not (space.pending() or space.journal()), "the move", _PATIENCE_SECONDS)
        assert volumes_of(space)["data-db-0"] != old, space.events()
        space.kubectl("patch", "pv", old, '--patch={"spec": {"persistentVolumeReclaimPolicy": "Delete"}}')

    def seconds_down(self, action: Callable[[], None]) -> float:
        """From the moment that a watch shows its pod as terminating, until it shows the next as ready."""
        api = self._space.api

        async def watch(version: str) -> float:
            since = 0.0
            async for _, pod in api.kube.watch(Query(POD, self._space.name), version, _PATIENCE_SECONDS):
                if name_of(pod) == "db-0" and is_up(pod) and since:
                    return time.perf_counter() - since
                if name_of(pod) == "db-0" and not is_up(pod):
                    since = since or time.perf_counter()
            raise TimeoutError("the watch has ended")

        async def start(version: str) -> asyncio.Task[float]:
            return asyncio.create_task(watch(version))

        with self._running_alone():
            watching = api.call(start(self._space.page_of_pods().metadata["resourceVersion"]))
            action()
            return api.call(asyncio.wait_for(watching, 60))

    def kibibytes_of_mover(self) -> int:
        """The resident memory of all its processes, in which the pages that they share count several times."""
        uid, total = uid_of(self._get("db-0-mover")), 0
        for process in Path("/proc").glob("[0-9]*") if uid else ():
            with suppress(OSError):
                if uid in (process / "cgroup").read_text():
                    total += sum(map(int, re.findall(r"VmRSS:\s*(\d+)", (process / "status").read_text())))
        return total


def _spread(seconds: list[float]) -> str:
    return f"{median(seconds):.1f} s ({', '.join(f'{one:.1f}' for one in seconds)})"


def _time_down(large: Replica, small: Replica) -> None:
    rounds = [
        [
            large.seconds_down(large.copy_while_stopped),
            large.seconds_down(large.move),
            small.seconds_down(small.move),
        ]
        for _ in range(_ROUNDS)
    ]
    stopped, moved, moved_small = map(list, zip(*rounds, strict=True))
    show("down for rsync, at 4 GiB", _spread(stopped))
    show("down in a move, at 4 GiB", _spread(moved))
    show("down in a move, at 400 MiB", _spread(moved_small))
    for what, other, target in (("rsync", stopped, 0.5), ("400 MiB", moved_small, 1.5)):
        ratio = median(moved) / median(other)
        show(f"the move at 4 GiB beside {what}", f"{ratio:.2f} times", f"{target} times", ratio <= target)


def _memory(replica: Replica) -> None:
    samples: list[tuple[float, int]] = []

    def sample() -> None:
        samples.append((time.perf_counter(), replica.kibibytes_of_mover()))

    down = replica.seconds_down(lambda: replica.move(sample))
    whole, peak = samples[-1][0] - samples[0][0], max(kibibytes for _, kibibytes in samples) / 1024
    show("a million files: the whole move, and down", f"{whole:.0f} s, {down:.0f} s")
    show("the mover's peak memory", f"{peak:.0f} MiB", "256 MiB", 0 < peak < 256)


@click.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
@click.option("--kubeconfig", type=Path)
@click.option("--image")
@click.option("--storage-class")
def _on_the_node(kubeconfig: Path, image: str, storage_class: str) -> None:
    with control_plane.existing(kubeconfig, "") as cluster, installation.installed(cluster, image) as installed:
        installed.deploy()

        @contextmanager
        def replica(data: Data) -> Iterator[Replica]:
            with installed.space(f"{installed.prefix}-{data.files}", cluster.folder) as space:
                yield Replica(space, image, storage_class, data)

        with replica(_LARGE) as large, replica(_SMALL) as small:
            _time_down(large, small)
        with replica(_MANY) as many:
            _memory(many)
    sys.exit(bool(MISSED))


def run() -> None:
    os.environ[disk.FOLDER] = str(binaries.cache_folder())
    if launch.on_a_new_node([sys.executable, "-m", __name__]):
        MISSED.append("moves")


def compare(_comparison: Comparison) -> None:
    raise UnstuckError("the part moves has its own baseline, and cannot be run with --beside")


if __name__ == "__main__":
    _on_the_node()
