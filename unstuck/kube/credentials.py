"""Finding the API server and the credentials for it as kubectl does, and keeping those credentials current.

They come from `--kubeconfig`, `$KUBECONFIG` or `~/.kube/config`, and in a pod with no kubeconfig from its
ServiceAccount. They are read again once a minute, when they expire, and when either side does not accept the other.
"""

import asyncio
import os
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from unstuck import logs
from unstuck.errors import UnstuckError
from unstuck.kube import kubeconfig as kubeconfigs
from unstuck.kube.exec_plugin import LendTerminal, PluginFailed
from unstuck.kube.impersonation import Impersonation
from unstuck.kube.logins import KubeconfigLogin, PodLogin
from unstuck.kube.tls import TlsSettings
from unstuck.text import printable

_REREAD_SECONDS = 60


class NoCredentials(UnstuckError):
    """They have expired or were refused, and there are no new ones."""


@dataclass(frozen=True)
class Pass:
    """The credentials of one moment. Two are equal if the API server could not tell them apart."""

    authorization: str | None = field(repr=False)
    settings: TlsSettings
    tls: ssl.SSLContext = field(compare=False)
    expires: float = field(compare=False)


class Credentials:
    def __init__(self, login: KubeconfigLogin | PodLogin, source: str, flags: Impersonation, first: Pass) -> None:
        self.server, self.proxy, self.namespace = login.route.server, login.route.proxy, login.route.namespace
        self.headers = flags.over(login.route.impersonation).headers()  # for every request
        if not login.route.compresses:
            self.headers.append(("Accept-Encoding", "identity"))
        self.last, self._read_at = first, time.monotonic()
        self._login, self._source = login, source
        self._reading: asyncio.Task[None] | None = None

    async def authorization(self) -> str | None:
        return (await self.current()).authorization

    async def current(self) -> Pass:
        if time.monotonic() - self._read_at > _REREAD_SECONDS or time.time() > self.last.expires:
            await self._read_again(refused=False)
        return self.last

    async def replace(self, failed: Pass, *, refused: bool) -> bool:
        """Whether there are other credentials to try. `refused` is for a 401, as opposed to a server we distrust."""
        if failed == self.last:
            await self._read_again(refused)
        return failed != self.last

    async def _read_again(self, refused: bool) -> None:
        """All requests wait for one reading. It outlives a request that gives up, or a slow plugin would never end."""
        if not self._reading or self._reading.done():
            self._reading = asyncio.create_task(self._read(refused))
            self._reading.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._reading)

    async def _read(self, refused: bool) -> None:
        try:
            with _naming(self._source):
                self.last = await _pass_from(self._login, refused, self.last)
        except UnstuckError as error:
            if refused or time.time() > self.last.expires:
                raise NoCredentials(str(error)) from None
            # A certificate and its key are seldom replaced in the same instant.
            logs.warning("the credentials cannot be read again, so the last ones stay in use", error=str(error))
        self._read_at = time.monotonic()


async def find(
    kubeconfig: str | None,
    context: str | None,
    impersonation: Impersonation | None = None,
    lend_terminal: LendTerminal = nullcontext,
) -> Credentials:
    named = kubeconfigs.named_by(kubeconfig)
    listed, paths = printable(os.pathsep.join(map(str, named))), [path for path in named if os.path.exists(path)]
    in_a_pod = not (kubeconfig or context) and bool(os.environ.get("KUBERNETES_SERVICE_HOST"))
    if kubeconfig and not paths:
        raise UnstuckError(f"the kubeconfig {listed} does not exist")
    if not (paths or in_a_pod):
        raise UnstuckError(f"no cluster: there is no kubeconfig at {listed}. Name one with --kubeconfig.")
    source = f"the kubeconfig {listed}"
    login: KubeconfigLogin | PodLogin | None = None
    with _naming(source):
        whole = kubeconfigs.merged(paths)
        name = context or whole.current_context
        chosen = whole.context(name) if name else kubeconfigs.ContextEntry()
        # In a pod, a context may do no more than name a namespace.
        if chosen.cluster or chosen.user or not in_a_pod:
            if whole.is_empty:
                raise UnstuckError("it is empty, so it does not have the shape of a kubeconfig")
            if not name:
                raise UnstuckError("it has no current context; choose one with --context")
            login = KubeconfigLogin(paths, whole, chosen, lend_terminal)
    source = source if login else "the pod's ServiceAccount"
    with _naming(source):
        login = login or PodLogin(chosen.namespace)
        first = await _pass_from(login, False, None)
    return Credentials(login, source, impersonation or Impersonation(), first)


async def _pass_from(login: KubeconfigLogin | PodLogin, refused: bool, last: Pass | None) -> Pass:
    proof, settings = await login.read(refused)
    if proof.authorization and not (proof.authorization.isascii() and proof.authorization.isprintable()):
        raise UnstuckError("the token holds a line break or another character that no token has")
    # aiohttp keeps connections apart by their TLS context, so a new context leaves those with the old certificate.
    tls = last.tls if last and last.settings == settings else settings.context()
    return Pass(proof.authorization, settings, tls, proof.expires)


@contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except PluginFailed:
        raise
    except UnstuckError as error:
        raise UnstuckError(f"cannot use {source}: {error}") from None
