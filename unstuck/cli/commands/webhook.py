from pathlib import Path

import click

from unstuck.cli import daemon_options, options
from unstuck.daemon import Address
from unstuck.kube.installation import Installation
from webhook import server

_SHORTEST_LIFETIME = 10


@click.command("webhook")
@daemon_options.own_namespace
@click.option(
    "--listen", metavar="H:P", required=True, callback=daemon_options.ADDRESS, help="For admission reviews, over TLS."
)
@daemon_options.metrics_listen
@daemon_options.own_name
@click.option("--tls-dir", metavar="D", type=Path, help="Serve cert-manager's tls.crt and tls.key from this folder.")
@click.option(
    "--certificate-lifetime",
    metavar="D",
    default="365d",
    show_default=True,
    callback=options.DURATION,
    help="Of its own CA.",
)
@options.target
def command(
    target: options.Target,
    namespace: str,
    listen: Address,
    metrics_listen: Address,
    name: str,
    tls_dir: Path | None,
    certificate_lifetime: float,
) -> None:
    """Run the admission server."""
    if certificate_lifetime < _SHORTEST_LIFETIME:
        raise click.BadParameter(f"must be at least {_SHORTEST_LIFETIME}s", param_hint="--certificate-lifetime")
    installation = Installation(namespace, name)
    daemon_options.serve(
        target,
        lambda kube: server.serve(
            kube, target.config, installation, listen, metrics_listen, tls_dir, certificate_lifetime
        ),
    )
