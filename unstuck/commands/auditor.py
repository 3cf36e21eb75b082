import click

from auditor import service
from unstuck import options
from unstuck_core.daemon import Address
from unstuck_core.installation import Installation


@click.command("auditor")
@options.own_namespace
@options.metrics_listen
@options.own_name
@options.target
def command(target: options.Target, namespace: str, metrics_listen: Address, name: str) -> None:
    """Run the audit loop, and carry out pending StatefulSet changes."""
    target.serve(lambda kube: service.serve(kube, target.config, Installation(namespace, name), metrics_listen))
