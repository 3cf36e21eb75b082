"""HTTP: bodies in, reviews out."""

import asyncio
import gc
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from aiohttp import web

from unstuck import daemon, logs
from unstuck.changes.deciding.inquiry import Inquiry
from unstuck.config.model import Config
from unstuck.daemon import Address, Handler
from unstuck.kube.client import Kube
from unstuck.kube.installation import Installation
from unstuck.kube.objects import Json
from webhook import certificates, field_owners, metrics, retained_volumes, review
from webhook.creating import Creating
from webhook.last_word import LastWord
from webhook.mutate import Mutator
from webhook.validate import Validator
from webhook.winding_down import WindingDown

MAX_BODY_BYTES = 7 << 20
_READ_SECONDS = 10
_JSON = {"Content-Type": "application/json"}


class _Rejected(Exception):
    def __init__(self, status: int, cause: str) -> None:
        self.response = web.Response(status=status, text=cause + "\n")


def handler(routes: Mapping[str, Callable[[review.Review], Awaitable[Json]]]) -> Handler:
    async def handle(request: web.BaseRequest) -> web.Response:
        started = time.perf_counter()
        try:
            if not (answer := routes.get(request.path)):
                raise _Rejected(404, "try POST /mutate or POST /validate")
            if request.method != "POST":
                raise _Rejected(405, "only POST is served here")
            asked = review.parse(await _body(request))
            body = review.encode(asked, await answer(asked))
        except review.BadReview as error:
            return _Rejected(400, f"the body is no AdmissionReview: {error}").response
        except _Rejected as rejected:
            return rejected.response
        metrics.DURATION.observe(time.perf_counter() - started)
        return web.Response(body=body, headers=_JSON)

    return handle


async def _body(request: web.BaseRequest) -> bytes:
    stream = request.content
    body = bytearray()
    try:
        if stream.is_eof():  # as a rule it came with the headers, and needs no timer
            return stream.read_nowait()
        async with asyncio.timeout(_READ_SECONDS):
            while max(len(body), request.content_length or 0) <= MAX_BODY_BYTES:
                if not (chunk := await stream.readany()):
                    return bytes(body)
                body += chunk
    except TimeoutError:
        raise _Rejected(408, f"the body did not arrive within {_READ_SECONDS} s") from None
    except Exception:  # aiohttp has many ways to say that the sender broke off or broke the framing
        raise _Rejected(400, "the body did not arrive whole") from None
    raise _Rejected(413, "the body is larger than the limit of 7 MiB")


async def serve(
    kube: Kube,
    config: Config,
    installation: Installation,
    listen: Address,
    metrics_listen: Address,
    tls_dir: Path | None,
    lifetime: float,
) -> None:
    serving, trusted = certificates.Serving(), asyncio.Event()
    source: certificates.FromFiles | certificates.SelfIssued
    if tls_dir:
        source = certificates.FromFiles(serving, tls_dir)
        await source.refresh()
    else:
        source = certificates.SelfIssued(serving, kube, installation, lifetime, config.timings.certificate_check)
    inquiry = Inquiry(kube, installation, config)
    last_word = LastWord(Mutator(inquiry).answer)
    routes = {
        "/decide": last_word.decide,
        "/mutate": last_word.mutate,
        "/field-owners": field_owners.answer,
        "/retained-volumes": retained_volumes.answer,
        "/validate": Validator(kube, config, installation.namespace).answer,
        "/winding-down": WindingDown(inquiry).answer,
        "/creating": Creating(inquiry).answer,
    }
    probes = daemon.telemetry(
        metrics.REGISTRY, lambda: None if trusted.is_set() else "caBundle does not hold the CA yet"
    )
    async with daemon.listening(metrics_listen, probes), daemon.listening(listen, handler(routes), serving.context):
        await kube.request("GET", "/version")
        gc.freeze()  # or every full collection walks all that was imported, in the middle of a request
        logs.info("the webhook is listening", address=str(listen))
        await certificates.keep_current(source, trusted)
