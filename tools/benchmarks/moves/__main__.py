"""The half that runs beside the nodes. Each load gets a namespace, and the machine to itself."""

import json
import os
import time
from pathlib import Path

import click

from tests.node import installation
from tools.benchmarks.figures import MISSED, show
from tools.benchmarks.moves import database, files
from unstuck.demo.cluster import control_plane
from unstuck.errors import UnstuckError


@click.command()
@click.argument("loads", nargs=-1)
@click.option("--missed", type=Path)
@click.option("--rounds", type=int)
@click.option("--fraction", type=float)
@click.option("--kubeconfig", type=Path)
@click.option("--image")
@click.option("--postgres-image")
@click.option("--storage-class")
@click.option("--other-storage-class", expose_value=False)
def main(
    loads: tuple[str, ...],
    missed: Path,
    rounds: int,
    fraction: float,
    kubeconfig: Path,
    image: str,
    postgres_image: str,
    storage_class: str,
) -> None:
    found = []
    with control_plane.existing(kubeconfig, "") as cluster, installation.installed(cluster, image) as installed:
        installed.deploy()
        for number, load in enumerate(loads):
            print(f"\n{load}", flush=True)
            began = time.perf_counter()
            with installed.space(f"{installed.prefix}-{number}", cluster.folder) as space:
                try:
                    if load in files.LOADS:
                        files.LOADS[load](files.Setting(space, image, storage_class, fraction))
                    else:
                        kind, _, scale = load.rpartition("-")
                        apart = kind == "off-node"
                        database.measure(space, postgres_image, storage_class, int(scale), rounds, apart=apart)
                except UnstuckError as error:
                    show("the measurement", str(error), "runs to its end", holds=False)
            took, crowd = time.perf_counter() - began, os.getloadavg()[1]
            print(f"  This load took {took:.0f} s. The load average of 5 minutes is {crowd:.1f}.", flush=True)
            found += [f"{load}: {what}" for what in MISSED]
            MISSED.clear()
    missed.write_text(json.dumps(found))


main()
