"""Finding the API server and the credentials for it, as kubectl does.

They come from `--kubeconfig`, `$KUBECONFIG` or `~/.kube/config`, and in a pod with no kubeconfig from its
ServiceAccount. The official Python client reads them, and this module corrects it where it differs from kubectl.
"""

import logging
import os
import ssl
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.aio.config import incluster_config, kube_config

from unstuck_core.errors import UnstuckError
from unstuck_core.text import excerpt, printable

_REFRESH_SECONDS = 60


@dataclass
class Credentials:
    server: str
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None
    namespace: str
    _settings: Any
    _loader: Any
    _loaded: float

    async def authorization(self) -> str | None:
        # The library reloads a pod's ServiceAccount token by itself, but not a token from a kubeconfig's exec plugin
        # or `tokenFile`, and those expire too.
        if self._loader and time.monotonic() - self._loaded > _REFRESH_SECONDS:
            self._loaded = time.monotonic()
            await _authenticate(self._loader, self._settings)
        token = await self._settings.get_api_key_with_prefix("BearerToken")
        return token.strip() if token else None


async def find(kubeconfig: str | None, context: str | None) -> Credentials:
    if kubeconfig and not Path(kubeconfig).expanduser().is_file():
        raise UnstuckError(f"the kubeconfig {printable(kubeconfig)} does not exist")
    named = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [path for path in named.split(os.pathsep) if Path(path).expanduser().is_file()]
    if not paths and (context or "KUBERNETES_SERVICE_HOST" not in os.environ):
        raise UnstuckError(f"no cluster: there is no kubeconfig at {printable(named)}. Name one with --kubeconfig.")
    settings, loader, namespace = Configuration(), None, "default"
    try:
        if paths:
            loader = _loader(paths, context)
            namespace = loader.current_context["context"].get("namespace") or namespace
            await _authenticate(loader, settings)
        else:
            incluster_config.load_incluster_config(client_configuration=settings)
            namespace = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
        tls = RESTClientObject(settings).ssl_context
    except Exception as error:  # for a malformed file, the library raises errors of any type
        what = f"the kubeconfig {printable(named)}" if paths else "the pod's ServiceAccount"
        raise UnstuckError(f"cannot use {what}: {_cause(error)}") from None
    return Credentials(
        settings.host, tls, settings.tls_server_name, settings.proxy, namespace, settings, loader, time.monotonic()
    )


def _loader(paths: list[str], context: str | None) -> Any:
    merged = kube_config.KubeConfigMerger(os.pathsep.join(paths))
    # When several files set `current-context`, kubectl takes the first, and the library would take the last.
    current = next(filter(None, (file.get("current-context") for file in merged.config_files.values())), None)
    if not (context or current):
        raise UnstuckError("it has no current context; choose one with --context")
    return kube_config.KubeConfigLoader(merged.config, active_context=context or current, config_base_path=None)


async def _authenticate(loader: Any, settings: Any) -> None:
    """Load the credentials, and raise if an exec plugin fails. The library only logs that, and goes on anonymously."""
    failures: list[str] = []

    def catch(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            failures.append(record.getMessage())
        return False

    kube_config.logger.addFilter(catch)
    try:
        await loader.load_and_set(settings)
    finally:
        kube_config.logger.removeFilter(catch)
    if failures:
        raise UnstuckError(f"the credential plugin failed: {excerpt(failures[0])}")


def _cause(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        # PyYAML's own message quotes the line, which may hold a token.
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    if isinstance(error, AttributeError | TypeError | KeyError | yaml.YAMLError):
        return "it does not have the shape of a kubeconfig"
    return excerpt(str(error))
