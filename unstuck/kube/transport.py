"""The HTTP session, and one request through it with the credentials of the moment."""

import errno
import ssl
from collections.abc import Callable
from typing import Any

import aiohttp
import aiohttp_socks

from unstuck.kube.credentials import Credentials, NoCredentials
from unstuck.kube.objects import dig
from unstuck.kube.proxies import SOCKS
from unstuck.text import excerpt

_CONNECT_SECONDS = 10
_SOCKS_PORT = 1080
_BROKEN = (errno.ECONNRESET, errno.ECONNABORTED, errno.EPIPE)
FAILURES = (
    NoCredentials,
    aiohttp.ClientError,
    OSError,
    EOFError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)


def new_session(found: Credentials, user_agent: str) -> aiohttp.ClientSession:
    tracing = aiohttp.TraceConfig()
    tracing.on_connection_create_end.append(_fence_again)
    # No limit: watches hold their connections, and must never make the Lease wait for one.
    settings: dict[str, Any] = {"ssl": found.last.tls, "limit": 0}
    connector: Callable[..., aiohttp.TCPConnector] = aiohttp.TCPConnector
    proxy = found.proxy
    if proxy and proxy.scheme in SOCKS:
        settings |= {"host": proxy.host, "port": proxy.port or _SOCKS_PORT, "rdns": True}
        settings |= {"username": proxy.user, "password": proxy.password}
        proxy, connector = None, aiohttp_socks.ProxyConnector
    return aiohttp.ClientSession(
        connector=connector(**settings),
        proxy=proxy,
        headers=[("User-Agent", user_agent), ("Accept", "application/json"), *found.headers],
        trace_configs=[tracing],
    )


async def send(
    session: aiohttp.ClientSession,
    found: Credentials,
    method: str,
    path: str,
    headers: dict[str, str],
    limit: float,
    fence: Callable[[], None] | None,
    **content: Any,
) -> aiohttp.ClientResponse:
    """If either side does not accept the other, nothing has been done, so it is safe to try newer credentials once."""
    may_replace = True
    while True:
        used = await found.current()
        if fence:
            fence()
        try:
            response = await session.request(
                method,
                found.server + path,
                headers={**headers, "Authorization": used.authorization} if used.authorization else headers,
                ssl=used.tls,
                timeout=aiohttp.ClientTimeout(total=limit, sock_connect=_CONNECT_SECONDS),
                allow_redirects=False,
                trace_request_ctx={"fence": fence},
                middlewares=() if method == "GET" else (_only_once,),
                **content,
            )
        except ssl.SSLCertVerificationError:
            if not (may_replace and await found.replace(used, refused=False)):
                raise
        else:
            if response.status != 401:
                return response
            response.release()
            if not (may_replace and await found.replace(used, refused=True)):
                return response
        may_replace = False


async def _only_once(request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """After these errors aiohttp would send a DELETE again, and its caller would blame the 404 on somebody else."""
    try:
        return await handler(request)
    except aiohttp.ClientConnectorError:
        raise  # nothing was sent
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(str(error)) from error


def has_broken(error: BaseException) -> bool:
    """Whether a connection was made and then cut. One that is refused or silent would most likely be so again."""
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error  # in the TLS handshake
    cut = (aiohttp.ServerDisconnectedError, aiohttp.ClientPayloadError, ConnectionResetError)
    return isinstance(cause, cut) or (isinstance(cause, OSError) and cause.errno in _BROKEN)


async def _fence_again(_session: Any, context: Any, _params: Any) -> None:
    """Connecting can take long enough for the right to write to run out."""
    if fence := dig(context.trace_request_ctx, "fence"):
        fence()


def explained(error: Exception, found: Credentials) -> str:
    if isinstance(error, NoCredentials):
        return str(error)
    if isinstance(error, aiohttp.ClientHttpProxyError):  # whose own text has the proxy's password
        cause = f"the proxy answered with HTTP status {error.status}"
    else:
        cause = "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or repr(error)
    through = f" through the proxy {found.proxy.origin()}" if found.proxy else ""
    return f"cannot reach the cluster at {found.server}{through}: {excerpt(cause)}"
