"""The options that both daemons share, and running one. The other commands never import a server."""

from collections.abc import Callable, Coroutine
from typing import Any

import click

from unstuck import daemon, logs
from unstuck.cli.options import NAME, Target, checked
from unstuck.daemon import Address
from unstuck.kube.client import Kube
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.text import quoted


def serve(target: Target, work: Callable[[Kube], Coroutine[Any, Any, None]]) -> None:
    logs.enable()
    target.run(lambda kube: daemon.until_signalled(work(kube)))


def _address(text: str) -> Address:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise ValueError(f"must be HOST:PORT, or :PORT for every interface, not {quoted(text)}")
    return Address(host.strip("[]"), int(port))


ADDRESS = checked(_address)

own_namespace = click.option("--namespace", metavar="NS", required=True, callback=NAME, help="Where it is installed.")
own_name = click.option(
    "--name", metavar="N", default=DEFAULT_NAME, show_default=True, callback=NAME, help="What its objects are called."
)
metrics_listen = click.option(
    "--metrics-listen", metavar="H:P", required=True, callback=ADDRESS, help="For /metrics, /healthz and /readyz."
)
