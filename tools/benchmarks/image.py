"""What our image adds to its base, and what the daemons' start costs in it. It needs root, as a real node does."""

import json
import os
import shutil
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from tests.node.harness import images, isolation, packages
from tools.benchmarks import products
from tools.benchmarks.children import measured
from tools.benchmarks.comparison import Comparison
from tools.benchmarks.figures import alternating, show
from tools.benchmarks.products import Product
from unstuck.errors import UnstuckError

_ROUNDS = 7
# All that a daemon has loaded once it is connected.
_START = """
import unstuck.cli.main, unstuck.cli.commands.auditor, unstuck.cli.commands.webhook, unstuck.kube.credentials
unstuck.config.model.Config.model_validate({})
"""


@dataclass
class _ImageFigures:
    megabytes: float
    uncompiled: int  # modules without a .pyc file
    seconds: list[float] = field(default_factory=list)
    peaks: list[float] = field(default_factory=list)


def _added_megabytes(saved: Path, base_layers: int) -> float:
    """Of an image that was saved without compression."""
    manifest = json.loads((saved / "manifest.json").read_text())
    return sum(layer["size"] for layer in manifest["layers"][base_layers:]) / 1e6


def _uncompiled(root: Path) -> int:
    sources = (root / "opt" / "unstuck" / "lib").rglob("*.py")
    return sum(not any(source.parent.glob(f"__pycache__/{source.stem}.*.pyc")) for source in sources)


def build_and_measure(arguments: list[str]) -> None:
    """Runs in the namespaces of `isolation.run`, so the figures go back through a file."""
    output, *checkouts = map(Path, arguments)
    sources = packages.debian_sources()
    isolation.hide_the_machine()
    with images.store() as buildah:
        base, found = images.python_base(sources), []
        base_layers = len(json.loads(buildah("inspect", "--type=image", base))["OCIv1"]["rootfs"]["diff_ids"])
        for number, checkout in enumerate(checkouts):
            tag, saved = f"localhost/benchmark:{number}", isolation.SCRATCH / "saved"
            images.build_product(checkout, tag, base, sources)
            buildah("push", "--disable-compression", tag, f"dir:{saved}")
            root = Path(buildah("mount", buildah("from", "--pull-never", tag)))
            found.append((root, _ImageFigures(_added_megabytes(saved, base_layers), _uncompiled(root))))
            shutil.rmtree(saved)
        for root, figures in alternating(_ROUNDS, found[::-1]):
            # With -B nothing that is compiled is kept, as on a read-only root.
            ended = measured(("chroot", root, "/opt/unstuck/bin/python", "-I", "-B", "-c", _START))
            if ended.status:
                raise UnstuckError(f"the daemons cannot be loaded in the image: {ended.stderr[-1000:]}")
            figures.seconds.append(ended.seconds)
            figures.peaks.append(ended.peak)
        buildah("rm", "--all")
    output.write_text(json.dumps([asdict(figures) for _, figures in found]))


def _figures(*both: Product) -> list[_ImageFigures]:
    if os.geteuid() != 0:
        raise UnstuckError("the part image needs root, to build with buildah")
    packages.install()
    with tempfile.NamedTemporaryFile() as output:
        if isolation.run(build_and_measure, [output.name, *(str(product.root) for product in both)]):
            raise UnstuckError("the images could not be built")
        return [_ImageFigures(**one) for one in json.load(output)]


def run() -> None:
    (today,) = _figures(products.today())
    show("added to the base", f"{today.megabytes:.0f} MB")
    show("modules that are not compiled", f"{today.uncompiled}", "none", not today.uncompiled)
    show("loading the daemons", f"{median(today.seconds):.2f} s")
    show("their memory once loaded", f"{median(today.peaks):.0f} MiB")


def compare(comparison: Comparison) -> None:
    both = comparison.earlier, comparison.today
    for product, figures in zip(both, _figures(*both), strict=True):
        comparison.add(product, "added to the base, MB", figures.megabytes, 0)
        for seconds, peak in zip(figures.seconds, figures.peaks, strict=True):
            comparison.add(product, "loading the daemons, s", seconds, 2)
            comparison.add(product, "their memory once loaded, MiB", peak, 0)
