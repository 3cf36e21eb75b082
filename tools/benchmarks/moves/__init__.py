"""How long a move keeps a replica down, what it writes, and how much memory it takes, on real nodes."""

import json
import os
import re
import sys
import tempfile
from dataclasses import dataclass

import click

from tests.node.harness import disk, launch
from tools.benchmarks.comparison import Comparison
from tools.benchmarks.figures import MISSED
from tools.benchmarks.moves import files
from unstuck.demo.cluster import binaries
from unstuck.errors import UnstuckError

LOADS = ("pgbench-130", "pgbench-520", "off-node-130", *files.LOADS)


def known_load(name: str) -> str:
    if name not in files.LOADS and not re.fullmatch(r"(pgbench|off-node)-[1-9]\d*", name):
        raise click.BadParameter(f"{name} is none of pgbench-SCALE, off-node-SCALE, {', '.join(files.LOADS)}")
    return name


@dataclass(frozen=True)
class Moves:
    loads: tuple[str, ...]
    rounds: int | None
    fraction: float

    def run(self) -> None:
        os.environ[disk.FOLDER] = str(binaries.cache_folder())
        # The misses come back through a file, since after any other status than 0 the node prints its logs.
        with tempfile.NamedTemporaryFile() as missed:
            options = [f"--missed={missed.name}", f"--rounds={self.rounds or 0}", f"--fraction={self.fraction}"]
            if launch.on_a_new_node([sys.executable, "-m", __name__, *self.loads, *options]):
                raise UnstuckError("the part moves did not run to its end")
            MISSED.extend(json.load(missed))

    def compare(self, _comparison: Comparison) -> None:
        raise UnstuckError("the part moves has its own anchors, and cannot be run with --beside")
