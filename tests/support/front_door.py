"""A TLS server on loopback that records who knocks, proxies in front of it, and kubeconfigs that lead to it.

The real kubectl and our client are pointed at the same files, and what each one sends is compared.
"""

import base64
import json
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address

import uvloop
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from unstuck.demo.cluster import binaries
from unstuck.kube.client import connect

_PEM = serialization.Encoding.PEM


class Issued:
    """With no key usage and no key identifiers, which kubectl accepts and the strict checks of Python 3.13 do not."""

    def __init__(self, name, issuer=None, *hosts, is_ca=False):
        self._key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        self._name, issuer = x509.Name.from_rfc4514_string(f"CN={name}"), issuer or self
        day = timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer._name, self._name, self._key.public_key(), x509.random_serial_number(), now - day, now + day
        ).add_extension(x509.BasicConstraints(is_ca or issuer is self, None), critical=False)
        if hosts:
            names = [x509.IPAddress(ip_address(one)) if one[0].isdigit() else x509.DNSName(one) for one in hosts]
            builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
        self.certificate = builder.sign(issuer._key, hashes.SHA256()).public_bytes(_PEM).decode()
        plain = serialization.NoEncryption()
        self.key = self._key.private_bytes(_PEM, serialization.PrivateFormat.TraditionalOpenSSL, plain).decode()


CA = Issued("ca")


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@dataclass
class Knock:
    path: str
    client: str | None  # the name in its certificate
    headers: dict  # only those that say who it is
    compresses: bool


@contextmanager
def _serving(handler):
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class Door:
    def __init__(self, folder):
        self.folder, self.knocks, self.port = folder, [], 0
        self.kubectl = binaries.find("kubectl")
        self.answer = lambda knock: (200, {})  # a status and headers
        self.present(Issued("server", CA, "127.0.0.1", "cluster.test"))

    def present(self, issued):
        (self.folder / "door.pem").write_text(issued.certificate + issued.key)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.folder / "door.pem")
        self._tls.load_verify_locations(cadata=CA.certificate)
        self._tls.verify_mode = ssl.CERT_OPTIONAL

    @contextmanager
    def opened(self):
        door = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                names = {name.lower() for name in self.headers}
                telling = [name for name in names if name.startswith(("authorization", "impersonate-"))]
                peer = isinstance(self.request, ssl.SSLSocket) and self.request.getpeercert()
                knock = Knock(
                    self.path.partition("?")[0],
                    peer["subject"][0][0][1] if peer else None,
                    {name: self.headers.get_all(name) for name in telling},
                    "gzip" in self.headers.get("Accept-Encoding", ""),
                )
                door.knocks.append(knock)
                status, headers = door.answer(knock)
                self.send_response_only(status)
                for name, value in {"Content-Type": "application/json", "Content-Length": "2", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"{}")

            do_DELETE = do_GET

        def handle(plain, address, server):
            with suppress(OSError):
                is_tls = plain.recv(1, socket.MSG_PEEK) == b"\x16"
                with door._tls.wrap_socket(plain, server_side=True) if is_tls else plain as connection:
                    Handler(connection, address, server)

        with _serving(handle) as self.port:
            yield self

    @contextmanager
    def proxy(self, refuses=False):
        """Speaks HTTP and SOCKS5, and leads only to this door. Gives its port, and what each client asked for."""
        asked = []

        def socks(read, client):
            login = ""
            method = max(read(read(1)[0]))
            client.sendall(bytes([5, method]))
            if method == 2:
                login = f"{read(read(2)[1]).decode()}:{read(read(1)[0]).decode()}"
                client.sendall(b"\x01\x00")
            host = str(ip_address(read(4))) if read(4)[3] == 1 else read(read(1)[0]).decode()
            asked.append(("socks", f"{host}:{int.from_bytes(read(2))}", login))
            client.sendall(bytes([5, 2 if refuses else 0, 0, 1]) + bytes(6))

        def http(head, read, client):
            while not head.endswith(b"\r\n\r\n"):
                head += read(1)
            (verb, target, _), login = head.decode().split(" ", 2), head.partition(b"Basic ")[2].partition(b"\r")[0]
            asked.append(("http", target, base64.b64decode(login).decode()))
            if verb != "CONNECT":
                return head.replace(target.encode(), b"/version")
            client.sendall(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n" if refuses else b"HTTP/1.1 200 OK\r\n\r\n")
            return None

        def handle(client, _address, _server):
            def read(count):
                if not (data := client.recv(count, socket.MSG_WAITALL)):
                    raise ConnectionResetError
                return data

            with suppress(OSError):
                first = read(1)
                passed_on = socks(read, client) if first == b"\x05" else http(first, read, client)
                with socket.create_connection(("127.0.0.1", self.port)) as upstream:
                    upstream.sendall(passed_on or b"")
                    while not refuses and (ready := select.select([client, upstream], [], [], 60)[0]):
                        if not (data := ready[0].recv(65536)):
                            break
                        (upstream if ready[0] is client else client).sendall(data)

        with _serving(handle) as port:
            yield port, asked

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def settings(self, user=None, cluster=None):
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority-data": encoded(CA.certificate)}
        return {
            "current-context": "x",
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": server | (cluster or {})}],
            "users": [{"name": "u", "user": user or {"token": "t"}}],
        }

    def kubeconfig(self, user=None, cluster=None):
        """Written where both clients look by default."""
        return self.write("home/.kube/config", json.dumps(self.settings(user, cluster)))

    def by_kubectl(self, *flags):
        """None if it fails."""
        command = [self.kubectl, "get", "--raw=/version", "--request-timeout=60s", *flags]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return None if done.returncode else self.knocks[-1]

    def by_us(self, *arguments):
        async def ask():
            async with connect(*arguments) as kube:
                await kube.request("GET", "/version")

        uvloop.run(ask())
        return self.knocks[-1]

    def by_both(self):
        theirs, ours = self.by_kubectl(), self.by_us()
        assert ours == theirs and ours is not theirs
        return ours
