"""Who is at the other end. The pod is told that through a file, and may be told of another at any time."""

import ipaddress
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from unstuck_mover import stream
from unstuck_mover.protocol import Peer, Problem

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def address_in(text: str) -> Address:
    """A socket that listens on both versions writes an address of the older in the form of the newer."""
    address = ipaddress.ip_address(text)
    return (isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped) or address


@dataclass(frozen=True)
class TrustedPeer:
    address: Address
    certificate: bytes  # in DER
    context: ssl.SSLContext

    def wrap(self, connection: socket.socket) -> ssl.SSLSocket:
        """The handshake is yet to be made."""
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(stream.CHECK_SECONDS)
        listens = self.context.protocol == ssl.PROTOCOL_TLS_SERVER
        return self.context.wrap_socket(connection, server_side=listens, do_handshake_on_connect=False)

    def shake_hands(self, connection: ssl.SSLSocket) -> bool:
        """OpenSSL would also accept a certificate that the peer's has signed, if that were allowed to sign."""
        connection.do_handshake()
        if connection.getpeercert(binary_form=True) != self.certificate:
            raise ssl.SSLCertVerificationError
        return True


class Trust:
    def __init__(self, key_file: Path, peer_file: Path, *, listens: bool) -> None:
        self._key_file, self._peer_file, self._listens, self._text = key_file, peer_file, listens, b""
        self._peer: TrustedPeer | None = None
        try:
            self._context()
        except OSError as error:
            raise Problem(f"the mover cannot read its key in {key_file}: {error.strerror}") from None

    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if self._listens else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version, context.check_hostname = ssl.TLSVersion.TLSv1_3, False
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_cert_chain(self._key_file)
        if self._listens:
            context.num_tickets = 0
        return context

    def peer(self) -> TrustedPeer | None:
        """The same object until the file changes. None while that names no peer."""
        text = self._text
        with suppress(FileNotFoundError):  # the kubelet is replacing it
            text = self._peer_file.read_bytes()
        if text != self._text:
            self._text, self._peer, context = text, None, self._context()
            with suppress(ValueError, ssl.SSLError):
                peer = msgspec.json.decode(text, type=Peer)
                context.load_verify_locations(cadata=(certificate := ssl.PEM_cert_to_DER_cert(peer.certificate)))
                self._peer = TrustedPeer(address_in(peer.address), certificate, context)
        return self._peer
