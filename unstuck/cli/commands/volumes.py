import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from unstuck.cli import objects, options, storage_classes
from unstuck.cli.output import render
from unstuck.cli.output import volumes as volumes_output
from unstuck.kube.client import Kube
from unstuck.moves.inventory import taking
from unstuck.moves.inventory.taking import Inventory


@contextmanager
def _without_collections() -> Iterator[None]:
    """All that is read stays to the end, yet each collection would walk it, as would the one at the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@click.command("volumes")
@objects.namespace
@objects.all_namespaces
@storage_classes.option("Only the claims and volumes of this storage class.")
@options.output
@options.install_namespace
@options.target
@_without_collections()
def command(
    target: options.Target,
    namespace: str | None,
    all_namespaces: bool,
    storage_class: str | None,
    output: str,
    install_namespace: str,
) -> None:
    """List each claim with its workload, its manifest and its move, and then the volumes set aside.

    Exits with 1 while a change of a listed claim is under way.
    """
    scope = objects.scope_of(namespace, all_namespaces)

    async def take(kube: Kube) -> tuple[str, Inventory]:
        where = scope.namespace(kube)
        return where, await taking.take(kube, install_namespace, where, storage_class)

    with render.progress("Reading the cluster"):
        where, inventory = target.run(take)
    if output == "json":
        volumes_output.print_json(inventory, target.suggestions)
    else:
        volumes_output.print_inventory(inventory, where, storage_class, target.suggestions)
    volumes_output.print_missing_rights(inventory)
    sys.exit(any(one.move for one in inventory.claims))
