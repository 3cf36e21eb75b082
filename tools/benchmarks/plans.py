"""Offline `unstuck plan`: on one set, on 6 MiB of manifests, and on 60 MiB under a cap on its memory."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import yaml

from tools.benchmarks import manifest_files, products
from tools.benchmarks.children import Ended, measured
from tools.benchmarks.comparison import Comparison
from tools.benchmarks.figures import in_turns, show
from tools.benchmarks.manifest_files import as_documents, as_list
from tools.benchmarks.products import Product
from unstuck.errors import UnstuckError

_MIB = 1 << 20
_ROUNDS, _ROUNDS_OF_ONE_SET = 3, 15
# Each document is dropped as soon as it is loaded, which is faster than keeping them.
_ONLY_LOAD = """
import sys, yaml
for path in sys.argv[1:]:
    for _ in yaml.load_all(open(path, "rb"), yaml.CSafeLoader):
        pass
"""
Objects = tuple[str, ...]  # each as YAML
Files = tuple[Path, Path]  # the old and the new


def _plan(product: Product, files: Files, cap: int = 0) -> Ended:
    old, new = files
    return measured((sys.executable, "-m", "unstuck", "plan", "-f", new, "--from", old), product.env, cap)


def _has_answered(ended: Ended) -> bool:
    """Python also exits with 1 after a traceback."""
    return ended.status in (0, 1) and all(line.startswith("unstuck: warning: ") for line in ended.stderr.splitlines())


def _answer(product: Product, files: Files) -> Ended:
    if not _has_answered(ended := _plan(product, files)):
        raise UnstuckError(f"plan of {product.name} failed on {files[1].name}: {ended.stderr[-1000:]}")
    return ended


def _only_load(files: Files) -> Ended:
    if (ended := measured((sys.executable, "-c", _ONLY_LOAD, *files))).status:
        raise UnstuckError(f"libyaml could not load {files[1].name}: {ended.stderr[-1000:]}")
    return ended


def _written(folder: Path, old: str, new: str) -> Files:
    files = folder / "old.yaml", folder / "new.yaml"
    for file, text in zip(files, (old, new), strict=True):
        file.write_text(text)
    return files


def _sides(make: manifest_files.Maker, size: int) -> list[Objects]:
    return list(zip(*manifest_files.upgrade(make, size), strict=True))


def _one_set(folder: Path) -> Files:
    return _written(folder, *map(as_documents, _sides(manifest_files.stateful_set, 1)))


def _six_mebibytes(folder: Path, mixed: list[Objects]) -> Iterator[tuple[str, Files]]:
    yield "many documents", _written(folder, *map(as_documents, mixed))
    yield "one List", _written(folder, *map(as_list, mixed))
    yield "only StatefulSets", _written(folder, *map(as_documents, _sides(manifest_files.stateful_set, 6 * _MIB)))


def _tenfold(objects: Objects) -> Objects:
    """Each copy has other names and namespaces."""
    return tuple(
        one.replace("shop", f"sho{mark}").replace("team", f"tea{mark}") for mark in "abcdefghij" for one in objects
    )


def _sixty_mebibytes(folder: Path, mixed: list[Objects]) -> Iterator[tuple[str, Files]]:
    old, new = map(_tenfold, mixed)
    few = as_documents(old[:100])
    yield "documents, on both sides", _written(folder, as_documents(old), as_documents(new))
    yield "one List", _written(folder, few, as_list(new[: len(new) * 9 // 10]))  # its indentation adds a tenth
    compact = (tuple(json.dumps(yaml.load(one, yaml.CSafeLoader)) for one in side) for side in mixed)
    yield "JSON, on both sides", _written(folder, *(f"[{','.join(_tenfold(side))}]" for side in compact))
    (many := folder / "many").mkdir()
    for number, text in enumerate(new):
        (many / f"{number}.yaml").write_text(text)
    yield f"{len(new):,} files", (_written(folder, few, "")[0], many)
    yield "tiny YAML mappings", _written(folder, few, "a: [" + "{a: []}," * (60 * _MIB // 8) + "]")
    yield "tiny YAML scalars", _written(folder, few, "a: [" + "1," * (60 * _MIB // 2) + "]")
    yield "tiny JSON mappings", _written(folder, few, "[" + "{}," * (60 * _MIB // 3) + "{}]")


def _show_times(what: str, ours: list[Ended], theirs: list[Ended], baseline: str, most: float) -> None:
    """The machine's speed drifts, so each run is set beside the baseline's run of the same round."""
    seconds, beside = (median(one.seconds for one in side) for side in (ours, theirs))
    rounds = list(zip(ours, theirs, strict=True))
    ratio = median(one.seconds / other.seconds for one, other in rounds)
    cpu = median(one.cpu_seconds / other.cpu_seconds for one, other in rounds)
    figure = f"{seconds:.2f} s, {baseline} {beside:.2f} s: {ratio:.2f} times ({cpu:.2f} in CPU time)"
    show(what, figure, f"{most} times", ratio <= most)


def _show_capped(what: str, ended: Ended) -> None:
    refused = ended.status == 2 and "the limit of" in ended.stderr and "Traceback" not in ended.stderr
    outcome = "an answer" if _has_answered(ended) else "a refusal" if refused else f"exit status {ended.status}"
    figure = f"{outcome} in {ended.seconds:.1f} s, {ended.peak:.0f} MiB"
    show(what, figure, "an answer, or a refusal that names the limit", refused or _has_answered(ended))


@contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="kube-unstuck-plans-") as folder:
        yield Path(folder)


def run() -> None:
    today = products.today()
    with _folder() as folder:
        files = _one_set(folder)
        seconds = median(_answer(today, files).seconds for _ in range(_ROUNDS_OF_ONE_SET))
        show("one set, from start to exit", f"{seconds:.2f} s", "1 s", seconds <= 1)
        mixed = _sides(manifest_files.app, 6 * _MIB)
        for shape, files in _six_mebibytes(folder, mixed):
            ours, theirs = in_turns(_ROUNDS, partial(_answer, today, files), partial(_only_load, files))
            _show_times(f"6 MiB on both sides, {shape}", ours, theirs, "libyaml", 2)
            peak = max(one.peak for one in ours)
            show(f"  the peak memory for {shape}", f"{peak:.0f} MiB", "300 MiB", peak <= 300)
        for shape, files in _sixty_mebibytes(folder, mixed):
            _show_capped(f"60 MiB under 1 GiB, {shape}", _plan(today, files, cap=1024 * _MIB))


def compare(comparison: Comparison) -> None:
    with _folder() as folder:
        files = _one_set(folder)
        for product in comparison.turns(_ROUNDS_OF_ONE_SET):
            comparison.add(product, "one set, from start to exit, s", _answer(product, files).seconds, 2)
        for shape, files in _six_mebibytes(folder, _sides(manifest_files.app, 6 * _MIB)):
            for product in comparison.turns(2):
                ended = _answer(product, files)
                comparison.add(product, f"6 MiB, {shape}, s", ended.seconds, 1)
                comparison.add(product, f"6 MiB, {shape}, peak MiB", ended.peak, 0)
