"""Keeping the serving certificate current, and trusted by the API server."""

import asyncio
import ssl
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from unstuck import logs
from unstuck.errors import UnstuckError
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.installation import Installation
from unstuck.kube.objects import Json, dig, maps_at, with_value
from unstuck.kube.resources import MUTATING_WEBHOOKS, SECRET, VALIDATING_WEBHOOKS, Ref
from webhook import authorities, metrics
from webhook.authorities import Pair

_BUNDLE = ("clientConfig", "caBundle")


class Serving:
    """One TLS context whose certificate is swapped in place. Open connections keep the one they began with."""

    def __init__(self) -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.minimum_version = ssl.TLSVersion.TLSv1_2
        self.pair: Pair | None = None

    def use(self, pair: Pair) -> None:
        if pair == self.pair:
            return
        with tempfile.NamedTemporaryFile() as file:  # the ssl module loads from files only
            file.write(pair.certificate + b"\n" + pair.key)
            file.flush()
            # A failed load spoils a context, so try it on a spare one first.
            for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.context):
                context.load_cert_chain(file.name, password=b"")
        self.pair = pair
        metrics.CERTIFICATE_EXPIRY.set(pair.expires)
        logs.info("serving a new certificate")


@dataclass
class FromFiles:
    """cert-manager issues the certificate and injects the bundle."""

    serving: Serving
    folder: Path
    period: float = 1.0

    async def refresh(self) -> None:
        try:
            self.serving.use(Pair((self.folder / "tls.crt").read_bytes(), (self.folder / "tls.key").read_bytes()))
        except OSError as error:
            cause = "they are not a matching pair in PEM" if isinstance(error, ssl.SSLError) else error.strerror
            raise UnstuckError(f"cannot use tls.crt and tls.key in {self.folder}: {cause}") from None


@dataclass
class SelfIssued:
    serving: Serving
    kube: Kube
    installation: Installation
    lifetime: float
    check_every: float
    _known: list[Pair] = field(default_factory=list)
    _signer: Pair | None = None

    @property
    def period(self) -> float:
        return min(self.check_every, self.lifetime / 60)

    async def refresh(self) -> None:
        # Configurations before the Secret: a replica that then holds an outdated bundle loses on resourceVersion.
        refs = [Ref(resource, "", self.installation.name) for resource in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)]
        configurations = [(ref, await self.kube.get(ref)) for ref in refs]
        self._known = await self._authorities()
        if self._signer is None:
            self._sign()
        for ref, configuration in configurations:
            if configuration:
                await self._trust(Ref.to(ref.resource, configuration), configuration)
        self._sign()
        if missing := [str(ref) for ref, configuration in configurations if not configuration]:
            raise KubeError(404, f"{missing[0]} does not exist yet")

    def _sign(self) -> None:
        signer = authorities.signer(self._known, time.time())
        if signer != self._signer:
            service = f"{self.installation.name}.{self.installation.namespace}.svc"
            self.serving.use(authorities.leaf(signer, [service, f"{service}.cluster.local"], time.time()))
            self._signer = signer

    async def _authorities(self) -> list[Pair]:
        ref = self.installation.ca_secret
        while True:
            secret = await self.kube.get(ref)
            found = authorities.from_secret(secret) if secret else []
            # A Secret that was deleted or damaged is written back from memory, so that no replica loses trust.
            wanted = authorities.renewed(found or self._known, time.time(), self.lifetime)
            if wanted == found:
                return found
            with unless(409):  # another replica was first: read what it wrote
                data = {"data": authorities.to_secret(wanted)}
                if secret:
                    await self.kube.patch(Ref.to(SECRET, secret), data)
                else:
                    await self.kube.create(SECRET, {"metadata": {"namespace": ref.namespace, "name": ref.name}, **data})
                return wanted

    async def _trust(self, ref: Ref, configuration: Json) -> None:
        bundle, webhooks = authorities.bundle(self._known), maps_at(configuration, "webhooks")
        if any(dig(webhook, *_BUNDLE) != bundle for webhook in webhooks):
            await self.kube.patch(ref, {"webhooks": [with_value(webhook, _BUNDLE, bundle) for webhook in webhooks]})
            logs.info("wrote caBundle", object=str(ref))


async def keep_current(source: FromFiles | SelfIssued, trusted: asyncio.Event) -> None:
    complaint = ""
    while True:
        try:
            await source.refresh()
            trusted.set()
            complaint = ""
        except UnstuckError as error:
            if str(error) != complaint:
                logs.warning("cannot refresh the certificate", error=str(error))
            complaint = str(error)
        await asyncio.sleep(source.period if trusted.is_set() else min(source.period, 0.5))
