"""The certificate authorities (CAs) that sign the webhook's serving certificate, and their rotation.

The API server trusts the CAs in the `caBundle` of the webhook configurations, and each API server learns of a new
bundle in its own time. A CA therefore cannot be swapped in one step. A new one is added to the bundle when two thirds
of the old one's lifetime have passed, and it begins to sign only after a twelfth of its own lifetime.
"""

import base64
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from unstuck.formats import stored
from unstuck.kube.objects import Json, map_at

FORMAT_VERSION = 1
_SKEW_SECONDS = 300  # certificates are backdated by this much, in case the API server's clock is behind ours
_PEM_BLOCK = re.compile(rb"-----BEGIN .*?-----END [A-Z ]+-----\n", re.DOTALL)


@dataclass(frozen=True)
class Pair:
    """A certificate and its private key, both in PEM."""

    certificate: bytes
    key: bytes

    @property
    def made(self) -> float:
        return x509.load_pem_x509_certificate(self.certificate).not_valid_before_utc.timestamp() + _SKEW_SECONDS

    @property
    def expires(self) -> float:
        return x509.load_pem_x509_certificate(self.certificate).not_valid_after_utc.timestamp()

    def after(self, share: float) -> float:
        """The time at which this share of its lifetime has passed."""
        return self.made + (self.expires - self.made) * share


def renewed(authorities: list[Pair], now: float, lifetime: float) -> list[Pair]:
    """Drop the CAs that have expired, and add a new one if it is due. The oldest comes first."""
    valid = [authority for authority in authorities if authority.expires > now]
    if valid and now < valid[-1].after(2 / 3):
        return valid
    return [*valid, _issue(f"kube-unstuck CA {now:.0f}", now, now + lifetime, None, [])]


def signer(authorities: list[Pair], now: float) -> Pair:
    """Choose the CA that signs the serving certificate now."""
    if len(authorities) == 1:
        return authorities[0]
    # If `certificateLifetime` was raised, the old CA could expire before a twelfth of the new one's lifetime is over.
    takes_over = min(authorities[-1].after(1 / 12), (authorities[-1].made + authorities[-2].expires) / 2)
    return authorities[-1] if now >= takes_over else authorities[-2]


def leaf(authority: Pair, hosts: list[str], now: float) -> Pair:
    """Issue a serving certificate for these DNS names. It expires with its CA."""
    return _issue("kube-unstuck", now, authority.expires, authority, hosts)


def bundle(authorities: list[Pair]) -> str:
    return base64.b64encode(b"".join(authority.certificate for authority in authorities)).decode()


def to_secret(authorities: list[Pair]) -> Json:
    keys = base64.b64encode(b"".join(authority.key for authority in authorities)).decode()
    return {
        "version": base64.b64encode(str(FORMAT_VERSION).encode()).decode(),
        "ca.crt": bundle(authorities),
        "ca.key": keys,
    }


def from_secret(secret: Json) -> list[Pair]:
    """Read the CAs from their Secret. The list is empty if the Secret is damaged."""
    try:
        version, certificates, keys = (
            base64.b64decode(map_at(secret, "data").get(key, "")) for key in ("version", "ca.crt", "ca.key")
        )
        stored.check_version("the CA Secret", int(version), FORMAT_VERSION)
        pairs = [Pair(*both) for both in zip(_PEM_BLOCK.findall(certificates), _PEM_BLOCK.findall(keys), strict=True)]
        matching = all(
            x509.load_pem_x509_certificate(p.certificate).public_key() == _key(p).public_key() for p in pairs
        )
    except ValueError:
        return []
    return pairs if matching else []


def _key(pair: Pair) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pair.key, None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("not an elliptic curve key")
    return key


def _issue(name: str, now: float, expires: float, authority: Pair | None, hosts: list[str]) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    issuer = x509.load_pem_x509_certificate(authority.certificate).subject if authority else subject
    signing_key = _key(authority) if authority else key
    builder = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(datetime.fromtimestamp(now - _SKEW_SECONDS, UTC))
        .not_valid_after(datetime.fromtimestamp(expires, UTC))
        .add_extension(x509.BasicConstraints(ca=not authority, path_length=None if authority else 0), critical=True)
        .add_extension(
            x509.KeyUsage(True, False, False, False, False, not authority, False, False, False), critical=True
        )
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()), critical=False)
    )
    if authority:
        builder = builder.add_extension(x509.SubjectAlternativeName(list(map(x509.DNSName, hosts))), critical=False)
        builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    pem = serialization.Encoding.PEM
    return Pair(
        builder.sign(signing_key, hashes.SHA256()).public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
