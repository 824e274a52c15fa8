"""An allow-list in the form that Linux's IMA enforces: signatures, a certificate and a policy."""

import hashlib
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa, utils
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from cryptography.x509.oid import NameOID

from rimm_compiler.allowlist.model import Entry
from rimm_compiler.paths import require_replaceable, write_atomically
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.text import bytes_without_mark

MIN_KEY_BITS = 2048
KEY_KIND = (
    f"Not every kernel verifies other kinds, so IMA's key must be RSA, of {MIN_KEY_BITS} bits or "
    "more. Leave out --ima-key to have one made."
)

_MAGIC = b"rimm-ima-signatures "
_FIXED_FILES = Path(__file__).with_name("exported")
# The kernel's `signature_v2_hdr`: a digital signature, its version, and SHA-256's number.
_HEADER = bytes([3, 2, 4])
_KEY_ID_BYTES = 4
# RFC 5280's date for a certificate that does not expire. The kernel looks at neither date.
_VALID = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


@dataclass(frozen=True)
class ImaExport:
    """What was written."""

    signatures: int
    """One for each different content."""
    key_digest: str
    """The SHA-256 of the public key as the kernel holds it, for the parameter `ima_keys`."""


def new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 3072)


def self_signed(key: rsa.RSAPrivateKey) -> x509.Certificate:
    """The same key always gets the same certificate."""
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "rimmkit allow-list")])
    identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    authority = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier)
    serial = int.from_bytes(identifier.digest[:16]) | 1
    return (
        x509.CertificateBuilder(name, name, key.public_key(), serial, *_VALID)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(identifier, critical=False)
        .add_extension(authority, critical=False)
        .sign(key, hashes.SHA256())
    )


def read_certificate(path: Path, key: rsa.RSAPrivateKey) -> x509.Certificate:
    """The certificate of `key`, in PEM or DER."""
    content = path.read_bytes()
    try:
        if b"-----BEGIN" in content:
            certificate = x509.load_pem_x509_certificate(bytes_without_mark(content))
        else:
            certificate = x509.load_der_x509_certificate(content)
        has_identifier = bool(_key_id(certificate))
    except ValueError:
        raise RimmError(f"{path} is not a certificate", "Give X.509, in PEM or DER.") from None
    if certificate.public_key() != key.public_key():
        cause = f"{path} is the certificate of another key"
        raise RimmError(cause, "Name its private key with --ima-key.", ErrorKind.UNTRUSTED)
    if not has_identifier:
        raise RimmError(
            f"{path} has no subject key identifier, by which the kernel finds a key",
            "Have it issued again, with `subjectKeyIdentifier=hash`.",
        )
    return certificate


def _key_id(certificate: x509.Certificate) -> bytes:
    values = (extension.value for extension in certificate.extensions)
    found = (x.digest for x in values if isinstance(x, x509.SubjectKeyIdentifier))
    return next((digest[-_KEY_ID_BYTES:] for digest in found if len(digest) >= _KEY_ID_BYTES), b"")


def _attribute(digest: bytes, key: rsa.RSAPrivateKey, key_id: bytes) -> bytes:
    """The value of `security.ima` for a file with this SHA-256."""
    signature = key.sign(digest, padding.PKCS1v15(), utils.Prehashed(hashes.SHA256()))
    return _HEADER + key_id + struct.pack(">H", len(signature)) + signature


def export(
    entries: Iterable[Entry], key: rsa.RSAPrivateKey, certificate: x509.Certificate, folder: Path
) -> ImaExport:
    """Signatures go by content, as the allow-list does, so a node's paths need not match."""
    listing = folder / "signatures"
    require_replaceable(listing, _MAGIC, "a list of IMA signatures")
    if folder.exists() and not listing.exists() and (folder.is_file() or any(folder.iterdir())):
        cause = f"{folder} exists and is not an earlier export"
        raise RimmError(cause, "Choose another name.", ErrorKind.EXISTS)
    key_id, digests = _key_id(certificate), sorted({entry.sha256 for entry in entries})
    lines = [f"{digest.hex()} 0x{_attribute(digest, key, key_id).hex()}\n" for digest in digests]

    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(listing, _MAGIC + b"1\n" + "".join(lines).encode())
    write_atomically(folder / "certificate.der", certificate.public_bytes(Encoding.DER))
    for source in _FIXED_FILES.iterdir():
        mode = 0o755 if source.suffix == ".sh" else 0o644
        write_atomically(folder / source.name, source.read_bytes(), mode)
    public = key.public_key().public_bytes(Encoding.DER, PublicFormat.PKCS1)
    return ImaExport(len(digests), hashlib.sha256(public).hexdigest())
