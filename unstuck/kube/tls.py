"""A TLS context that accepts the certificates that kubectl accepts.

`ssl.create_default_context` does not. From Python 3.13 it refuses a CA without a key usage and a certificate without an
authority key identifier, which many older clusters have. Before 3.13 it refuses an intermediate CA without its root.
"""

import base64
import re
import ssl
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unstuck.errors import UnstuckError
from unstuck.text import printable

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Pem:
    data: bytes = field(repr=False)
    path: str = ""  # empty if it is not in a file of its own

    @classmethod
    def of(cls, key: str, path: str, encoded: str) -> "Pem | None":
        """From a kubeconfig, which gives it as a path under `key` or in base64 under `key-data`."""
        if path and encoded:
            raise UnstuckError(f"it has both {key} and {key}-data, and only one is allowed")
        try:
            if path:
                return cls(Path(path).read_bytes(), path)
            return cls(base64.b64decode("".join(encoded.split()), validate=True)) if encoded else None
        except OSError as error:
            raise UnstuckError(f"the {key} {printable(path)} cannot be read: {error.strerror}") from None
        except ValueError:
            raise UnstuckError(f"{key}-data is not base64") from None


class _NamingContext(ssl.SSLContext):
    """Checks the server's certificate for `tls-server-name`. aiohttp's own option for that is lost behind SOCKS."""

    server_name = ""

    def wrap_bio(
        self, incoming: Any, outgoing: Any, server_side: bool = False, server_hostname: Any = None, session: Any = None
    ) -> ssl.SSLObject:
        return super().wrap_bio(incoming, outgoing, server_side, self.server_name or server_hostname, session)


@dataclass(frozen=True)
class TlsSettings:
    authority: Pem | None = None
    certificate: Pem | None = None
    key: Pem | None = None
    server_name: str = ""
    insecure: bool = False

    def context(self) -> ssl.SSLContext:
        context = _NamingContext(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = self.server_name
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.hostname_checks_common_name = False
        if self.insecure:
            if self.authority:
                raise UnstuckError("it has both insecure-skip-tls-verify and a certificate-authority")
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif self.authority:
            _trust(context, self.authority)
        else:
            context.load_default_certs()
        if self.certificate:
            _present(context, self.certificate, self.key)
        return context


def _trust(context: ssl.SSLContext, authority: Pem) -> None:
    try:
        # Python takes only ASCII, and a bundle may have comments in any language between its certificates.
        context.load_verify_locations(cadata=b"\n".join(_CERTIFICATE.findall(authority.data)).decode())
    except (ssl.SSLError, ValueError):
        raise UnstuckError("the certificate-authority holds no valid PEM certificate") from None


def _present(context: ssl.SSLContext, certificate: Pem, key: Pem | None) -> None:
    if not key:
        raise UnstuckError("it has a client-certificate and no client-key")

    def no_password() -> str:
        raise UnstuckError("the client-key is encrypted, which is not supported")

    with ExitStack() as stack:

        def as_file(pem: Pem) -> str | Path:
            """Python loads these only from files. A temporary one is ours alone, and is gone when this returns."""
            if pem.path:
                return pem.path
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "client.pem")
            path.write_bytes(pem.data)
            return path

        try:
            context.load_cert_chain(as_file(certificate), as_file(key), no_password)
        except ssl.SSLError as error:
            cause = (error.reason or "they are not PEM").lower().replace("_", " ")
            raise UnstuckError(f"the client certificate and its key cannot be used: {cause}") from None
        except OSError as error:
            raise UnstuckError(f"the client certificate and its key cannot be loaded: {error.strerror}") from None
