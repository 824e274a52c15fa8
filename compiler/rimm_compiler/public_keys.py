"""Reads a public key. Private keys are the business of `rimm_registry.keys`."""

from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from rimm_dsl.errors import RimmError
from rimm_dsl.text import bytes_without_mark

MAKE_ONE = "`rimm registry keygen FILE` makes a key, and its public half beside it."


def read_public(path: Path, cure: str = MAKE_ONE) -> PublicKeyTypes:
    try:
        return load_pem_public_key(bytes_without_mark(path.read_bytes()))
    except (ValueError, UnsupportedAlgorithm):
        raise RimmError(f"{path} is not a public key in PEM form", cure) from None
