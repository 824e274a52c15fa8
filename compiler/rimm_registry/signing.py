"""Detached Bundle signatures, which `rimmd` can be told to require."""

import json
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from rimm_compiler.paths import write_atomically
from rimm_compiler.public_keys import read_public
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_registry.keys import read_private

_P256 = "Bundles are signed with ECDSA P-256. `rimm registry keygen FILE` makes such a key."


def signature_path(bundle: Path) -> Path:
    return bundle.with_name(f"{bundle.name}.sig")


def sign_bundle(bundle: Path, key_path: Path) -> Path:
    content = bundle.read_bytes()
    if not content.startswith(b"RIMMBNDL"):
        raise RimmError(f"{bundle} is not a Bundle", "Make one with `rimm compile`.")
    key = read_private(key_path)
    if not isinstance(key, ec.EllipticCurvePrivateKey) or not isinstance(key.curve, ec.SECP256R1):
        raise RimmError(f"{key_path} is the wrong kind of key", _P256, ErrorKind.UNSUPPORTED)
    document = {"format": 1, "signature": key.sign(content, ec.ECDSA(hashes.SHA256())).hex()}
    write_atomically(signature_path(bundle), f"{json.dumps(document)}\n".encode())
    return signature_path(bundle)


def is_signed_by(bundle: Path, key_path: Path) -> bool:
    key = read_public(key_path)
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise RimmError(f"{key_path} is the wrong kind of key", _P256, ErrorKind.UNSUPPORTED)
    path = signature_path(bundle)
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != 1:
            raise RimmError(
                f"{path} has a format that this rimm does not know",
                "Upgrade rimmkit.",
                ErrorKind.UNSUPPORTED,
            )
        signature = bytes.fromhex(document["signature"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise RimmError(
            f"{path} is missing or damaged", f"Run `rimm sign {bundle}`.", ErrorKind.DAMAGED
        ) from None
    try:
        key.verify(signature, bundle.read_bytes(), ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        return False
    return True
