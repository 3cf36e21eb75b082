import click

from auditor import service
from unstuck.cli import daemon_options, options
from unstuck.daemon import Address
from unstuck.kube.installation import Installation


@click.command("auditor")
@daemon_options.own_namespace
@daemon_options.metrics_listen
@daemon_options.own_name
@options.target
def command(target: options.Target, namespace: str, metrics_listen: Address, name: str) -> None:
    """Run the audit loop, and carry out pending StatefulSet changes."""
    daemon_options.serve(
        target, lambda kube: service.serve(kube, target.config, Installation(namespace, name), metrics_listen)
    )
