"""Running a kubeconfig's credential plugin, such as `aws eks get-token`, as client-go runs it.

The official Python client cannot be used for this. It swallows the plugin's stderr, where a login prompt appears, gives
it our stdin even when that carries manifests, knows no `provideClusterInfo`, and goes on anonymously if it fails.
"""

import asyncio
import base64
import json
import math
import os
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from subprocess import DEVNULL, PIPE

import msgspec

from unstuck.errors import UnstuckError
from unstuck.kube import kuberc
from unstuck.kube.kubeconfig import ClusterEntry, ExecEntry
from unstuck.kube.objects import Json
from unstuck.kube.tls import Pem
from unstuck.text import printable, quoted

_BETA, _STABLE = "client.authentication.k8s.io/v1beta1", "client.authentication.k8s.io/v1"
_EXTENSION = "client.authentication.k8s.io/exec"

# Entered for as long as a plugin runs, so that nothing of ours is drawn over its prompt.
LendTerminal = Callable[[], AbstractContextManager[object]]


@dataclass(frozen=True)
class Proof:
    """What shows the API server who we are."""

    authorization: str | None = field(default=None, repr=False)
    certificate: Pem | None = None
    key: Pem | None = None
    expires: float = math.inf


class _PluginStatus(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _PluginAnswer(msgspec.Struct, rename="camel"):
    api_version: str
    status: _PluginStatus


class PluginFailed(UnstuckError):
    def __init__(self, plugin: ExecEntry, cause: str) -> None:
        super().__init__(f"the credential plugin failed: {quoted(plugin.command)} {cause}")


async def run(plugin: ExecEntry, cluster: ClusterEntry, authority: Pem | None, lend_terminal: LendTerminal) -> Proof:
    if plugin.api_version not in (_BETA, _STABLE):
        raise PluginFailed(
            plugin, f"has the apiVersion {quoted(plugin.api_version)}, and only {_STABLE} and v1beta1 are supported"
        )
    interactive = _is_interactive(plugin)
    spec: Json = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    request = json.dumps({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec})
    env = {**os.environ, **{one.name: one.value for one in plugin.env}, "KUBERNETES_EXEC_INFO": request}
    # In our own PATH, and not in one that the kubeconfig sets for the plugin.
    if not (program := shutil.which(plugin.command)):
        state = "is not executable" if os.path.isabs(plugin.command) and os.path.exists(plugin.command) else ""
        hint = "".join(f"\n{printable(line.expandtabs())}" for line in plugin.install_hint.strip().splitlines())
        raise PluginFailed(plugin, state or f"is not installed{hint}")
    if why := kuberc.objection(program):
        raise PluginFailed(plugin, f"is not run: {why}")
    with lend_terminal():
        try:
            process = await asyncio.create_subprocess_exec(
                program, *plugin.args, env=env, stdin=None if interactive else DEVNULL, stdout=PIPE
            )
        except (OSError, ValueError) as error:
            raise PluginFailed(plugin, f"cannot be started: {getattr(error, 'strerror', error)}") from None
        try:
            printed, _ = await process.communicate()
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                process.terminate()
            raise
    if process.returncode:
        raise PluginFailed(plugin, f"exited with status {process.returncode}")
    return _proof(plugin, printed)


def _is_interactive(plugin: ExecEntry) -> bool:
    mode = plugin.interactive_mode or ("IfAvailable" if plugin.api_version == _BETA else "")
    if mode not in ("Never", "IfAvailable", "Always"):
        raise PluginFailed(plugin, "needs an interactiveMode of Never, IfAvailable or Always in the kubeconfig")
    if mode == "Always" and not os.isatty(0):
        raise PluginFailed(plugin, "has the interactiveMode Always, and standard input is not a terminal")
    return mode != "Never" and os.isatty(0)


def _cluster_info(cluster: ClusterEntry, authority: Pem | None) -> Json:
    facts = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": authority and base64.b64encode(authority.data).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((one.get("extension") for one in cluster.extensions if one.get("name") == _EXTENSION), None)
    return {key: value for key, value in facts.items() if value} | {"config": config}


def _proof(plugin: ExecEntry, printed: bytes) -> Proof:
    """No message quotes what the plugin printed, since that holds the token."""
    try:
        answer = msgspec.json.decode(printed, type=_PluginAnswer)
    except ValueError:
        raise PluginFailed(plugin, "did not print a valid ExecCredential in JSON") from None
    if answer.api_version != plugin.api_version:
        raise PluginFailed(plugin, f"answered in {quoted(answer.api_version)}, and not in {plugin.api_version}")
    status = answer.status
    certificate, key = (
        Pem(text.encode()) if text else None for text in (status.client_certificate_data, status.client_key_data)
    )
    if bool(certificate) != bool(key) or not (status.token or certificate):
        raise PluginFailed(plugin, "must give a token, or a client certificate with its key")
    expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
    return Proof(f"Bearer {status.token}" if status.token else None, certificate, key, expires)
