"""Choosing the proxy for an API server, by the rules of Go's `httpproxy` package.

Python's own rules differ: they know no CIDR in `NO_PROXY`, prefer the variables in lower case, and send requests for
localhost to the proxy. aiohttp would also take a password from `.netrc` along with them.
"""

import os
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from unstuck.errors import UnstuckError
from unstuck.text import quoted

SOCKS = ("socks5", "socks5h")  # with either, Go lets the proxy resolve the name


def proxy_for(server: URL, proxy_url: str) -> URL | None:
    """A kubeconfig's `proxy-url` holds whatever the environment says."""
    if proxy_url:
        return _parsed(proxy_url, "proxy-url")
    variable = f"{server.scheme.upper()}_PROXY"
    if not (text := _variable(variable)) or is_loopback(server):
        return None
    if any(_exempts(rule.strip().lower(), server) for rule in _variable("NO_PROXY").split(",")):
        return None
    return _parsed(text if "://" in text else f"http://{text}", variable)


def is_loopback(server: URL) -> bool:
    address = _address(server.host or "")
    return address.is_loopback if address else server.host == "localhost"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _parsed(text: str, source: str) -> URL:
    """No message quotes the URL, since it may hold a password."""
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if not url.host:
        raise UnstuckError(f"{source} is not a URL such as http://proxy.example:3128")
    if url.scheme not in ("http", "https", *SOCKS):
        raise UnstuckError(f"{source} has the scheme {quoted(url.scheme)}; only http, https and socks5 are supported")
    return url


def _exempts(rule: str, server: URL) -> bool:
    if rule == "*":
        return True
    host = server.raw_host or ""
    address = _address(host)
    if "/" in rule:
        with suppress(ValueError):
            return address is not None and address in ip_network(rule, strict=False)
        return False
    name, colon, port = rule.rpartition(":")
    if not colon or _address(rule):
        name, port = rule, ""
    if not name or port not in ("", str(server.port)):
        return False
    if address:
        return address == _address(name.strip("[]"))
    if name.startswith((".", "*.")):  # only the names below it
        return host.endswith(name.removeprefix("*"))
    return host == name or host.endswith(f".{name}")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
    return None
