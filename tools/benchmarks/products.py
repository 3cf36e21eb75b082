"""One version of kube-unstuck to measure: its chart, its daemons and its command line."""

import compileall
import copy
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.release import Container, Release
from unstuck.errors import UnstuckError
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.kube.objects import Json
from unstuck.text import excerpt

_CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Product:
    name: str
    root: Path

    @property
    def env(self) -> dict[str, str]:
        # Without PYTHONSAFEPATH, `python -m` would look in the working directory first.
        return {"PYTHONPATH": str(self.root), "PYTHONSAFEPATH": "1"}

    def on(self, cluster: Cluster) -> Release:
        """Its Helm release. The daemons that this starts, and `unstuck` in its `cluster`, run this product's code."""
        ours = copy.copy(cluster)
        ours.env = cluster.env | self.env
        return Release(ours, chart=self.root / "charts" / "kube-unstuck")


@contextmanager
def earlier_and_today(revision: str) -> Iterator[tuple[Product, Product]]:
    """A git revision, and the working tree as it is."""
    command = ("git", "archive", "--end-of-options", revision)
    archive = subprocess.run(command, cwd=_CHECKOUT, capture_output=True)
    if archive.returncode:
        raise UnstuckError(f"cannot unpack {excerpt(revision)}: {excerpt(archive.stderr.decode().strip())}")
    with tempfile.TemporaryDirectory(prefix="kube-unstuck-earlier-") as folder:
        subprocess.run(("tar", "-x", "-C", folder), input=archive.stdout, check=True)
        yield _prepared(Product(revision, Path(folder).resolve())), today()


def today() -> Product:
    return _prepared(Product("today", _CHECKOUT))


def _prepared(product: Product) -> Product:
    """Compile it, so that no round pays for that, and make sure that Python takes no package from elsewhere."""
    for package in (one.parent.name for one in product.root.glob("*/__init__.py")):
        compileall.compile_dir(product.root / package, quiet=2)
        where = (sys.executable, "-c", f"import {package}; print({package}.__file__)")
        found = subprocess.run(where, env=os.environ | product.env, capture_output=True, text=True)
        if found.stdout.strip() != str(product.root / package / "__init__.py"):
            raise UnstuckError(f"cannot run the package {package} of {product.name}: {found.stdout}{found.stderr}")
    return product


@contextmanager
def installed(release: Release, values: Json) -> Iterator[None]:
    release.install(values)
    yield
    release.cluster.run("helm", "uninstall", DEFAULT_NAME, "-n", DEFAULT_NAME, "--wait")


@contextmanager
def daemons(release: Release) -> Iterator[Container]:
    """Runs both until the block ends, and yields the webhook."""
    webhook, auditor = release.start("webhook"), release.start("auditor")
    wait_for(lambda: auditor.metric("unstuck_watch_up", resource="statefulsets.apps"), "the auditor")
    yield webhook
    webhook.process.stop()
    auditor.process.stop()
