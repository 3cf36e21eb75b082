"""The two places that credentials come from: a context of a kubeconfig, and a pod's ServiceAccount.

Each can be read again at any time, since tokens, client certificates and CAs are rotated under a running process.
"""

import base64
import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
from yarl import URL

from unstuck.errors import UnstuckError
from unstuck.kube import exec_plugin, kubeconfig, proxies
from unstuck.kube.exec_plugin import LendTerminal, Proof
from unstuck.kube.impersonation import Impersonation
from unstuck.kube.kubeconfig import AuthProviderEntry, ClusterEntry, ContextEntry, Kubeconfig, UserEntry
from unstuck.kube.tls import Pem, TlsSettings
from unstuck.text import excerpt, printable, quoted

_REPLACED_BY = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}


@dataclass(frozen=True)
class Route:
    """Where requests go, and as whom. Unlike the credentials, this never changes while we run."""

    server: str
    proxy: URL | None
    namespace: str
    impersonation: Impersonation
    compresses: bool = True


class PodLogin:
    """Kubernetes' client takes a quarter of a second to import, which only a pod has to spend."""

    def __init__(self, namespace: str) -> None:
        from kubernetes.config import incluster_config

        with suppress(OSError):
            namespace = (
                namespace
                or os.environ.get("POD_NAMESPACE")
                or Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
            )
        server = self._load().host
        self.route = Route(server, proxies.proxy_for(_url_of(server), ""), namespace or "default", Impersonation())

    async def read(self, refused: bool) -> tuple[Proof, TlsSettings]:
        settings = self._load()
        authority = Pem.of("certificate-authority", settings.ssl_ca_cert, "")
        return Proof(settings.api_key["BearerToken"].strip()), TlsSettings(authority)

    @staticmethod
    def _load() -> Any:
        from kubernetes.client import Configuration
        from kubernetes.config import incluster_config

        settings = Configuration()
        try:
            incluster_config.load_incluster_config(settings, try_refresh_token=False)
        except (incluster_config.ConfigException, OSError) as error:
            raise UnstuckError(excerpt(str(error))) from None
        return settings


class KubeconfigLogin:
    def __init__(
        self, paths: Sequence[Path], whole: Kubeconfig, context: ContextEntry, lend_terminal: LendTerminal
    ) -> None:
        self._paths, self._context, self._lend_terminal = paths, context, lend_terminal
        self._cluster, self._user = whole.cluster(context.cluster), whole.user(context.user)
        self.route = self._route(self._cluster, self._user)
        self._is_fresh = True
        self._from_plugin: Proof | None = None

    async def read(self, refused: bool) -> tuple[Proof, TlsSettings]:
        """`refused` says that the API server did not accept the last proof, which a plugin must then replace."""
        self._follow_the_files()
        cluster, user, url = self._cluster, self._user, URL(self.route.server)
        # As kubectl does, keep credentials off a network that can read them.
        if url.scheme == "http" and (self.route.proxy or not proxies.is_loopback(url)):
            return Proof(), TlsSettings()
        authority = Pem.of("certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data)
        proof = _written_proof(user)
        if user.exec and not (proof.authorization or proof.certificate):
            if refused or not self._from_plugin or time.time() > self._from_plugin.expires:
                self._from_plugin = await exec_plugin.run(user.exec, cluster, authority, self._lend_terminal)
            proof = self._from_plugin
        return proof, TlsSettings(
            authority, proof.certificate, proof.key, cluster.tls_server_name, cluster.insecure_skip_tls_verify
        )

    def _follow_the_files(self) -> None:
        """Take new credentials from the same entries. `kubectl config use-context` must not move a running command."""
        is_fresh, self._is_fresh = self._is_fresh, False
        if is_fresh or not all(path.is_file() for path in self._paths):  # a pipe can be read only once
            return
        with suppress(UnstuckError):  # somebody may be half way through writing a file
            whole = kubeconfig.merged(self._paths)
            cluster, user = whole.cluster(self._context.cluster), whole.user(self._context.user)
            if self._route(cluster, user) == self.route:
                self._cluster, self._user = cluster, user

    def _route(self, cluster: ClusterEntry, user: UserEntry) -> Route:
        if not cluster.server:
            raise UnstuckError(f"the cluster {quoted(self._context.cluster)} has no server")
        url = _url_of(cluster.server)
        return Route(
            str(url).rstrip("/"),
            proxies.proxy_for(url, cluster.proxy_url),
            self._context.namespace or "default",
            Impersonation(user.as_user, user.as_uid, tuple(user.as_groups), user.as_user_extra),
            not cluster.disable_compression,
        )


def _url_of(server: str) -> URL:
    """It may have a path, as behind Rancher. No message quotes it, since it may hold a password."""
    try:
        url = URL(server if "://" in server else f"http://{server}")
    except ValueError:
        url = URL()
    if not url.host or url.scheme not in ("http", "https"):
        raise UnstuckError("the server is not a URL such as https://cluster.example:6443")
    if url.user or url.password:
        raise UnstuckError("a password in the server's URL is not supported; give the user a username and a password")
    return url.with_query(None).with_fragment(None)


def _written_proof(user: UserEntry) -> Proof:
    """All but what a plugin gives. If there is any of it, kubectl does not run the plugin."""
    if (user.token or user.token_file) and (user.username or user.password):
        raise UnstuckError("the user has both a token and a password, and only one is allowed")
    if user.exec and user.auth_provider:
        raise UnstuckError("the user has both exec and auth-provider, and only one is allowed")
    certificate = Pem.of("client-certificate", user.client_certificate, user.client_certificate_data)
    proof = Proof(None, certificate, certificate and Pem.of("client-key", user.client_key, user.client_key_data))
    if token := _token(user):
        return replace(proof, authorization=f"Bearer {token}")
    if user.username:
        pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return replace(proof, authorization=f"Basic {pair}")
    return _with_id_token(proof, user.auth_provider) if user.auth_provider else proof


def _token(user: UserEntry) -> str:
    """With both keys, the file counts for as long as it can be read."""
    token, problem = "", "is empty"
    try:
        token = Path(user.token_file).read_text("ascii", "replace").strip() if user.token_file else ""
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    if user.token_file and not (token or user.token):
        raise UnstuckError(f"the tokenFile {printable(user.token_file)} {problem}")
    return token or user.token.strip()


def _with_id_token(proof: Proof, provider: AuthProviderEntry) -> Proof:
    """We never renew an OIDC token. That may use up the refresh token, and we do not write to a kubeconfig."""
    if provider.name != "oidc":
        instead = _REPLACED_BY.get(provider.name, "a credential plugin")
        raise UnstuckError(f"the auth-provider {quoted(provider.name)} is not supported; use {instead} under exec")
    token, expires = provider.config.get("id-token", ""), -math.inf
    with suppress(ValueError, IndexError, KeyError, TypeError):
        expires = float(msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    if time.time() > expires:
        raise UnstuckError(
            'the id-token of the auth-provider "oidc" is missing or has expired, and renewing it is not supported. '
            "Any kubectl command in this context renews it. Or use a credential plugin such as kubelogin."
        )
    return replace(proof, authorization=f"Bearer {token}", expires=expires)
