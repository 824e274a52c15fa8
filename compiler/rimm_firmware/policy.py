"""What a build allows, and whose Bins it obeys."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rimm_compiler.paths import keys_dir, shipped
from rimm_compiler.plugins.reveals import Reveal
from rimm_compiler.toml_text import read_toml
from rimm_dsl.errors import ErrorKind, RimmError
from rimm_firmware.wire import LABELS, reveal_mask

Profile = Literal["board", "lab", "hosted"]
Word = Annotated[int, Field(ge=0, lt=1 << 32, strict=True)]
Cap = Annotated[int, Field(ge=1, lt=1 << 32, strict=True)]
CpuidBit = tuple[Word, Literal["eax", "ebx", "ecx", "edx"], Annotated[int, Field(ge=0, le=31)]]


class Msr(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(pattern=r"^[A-Za-z0-9_]{1,64}$")
    index: Word
    cpuid: list[CpuidBit] = Field(min_length=1)
    subleaf: Word = 0


class Policy(BaseModel):
    """`inspector-core/policy.toml` describes the members."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    reveals: list[Reveal]
    min_serial: int = Field(ge=0, lt=1 << 64, strict=True)
    msrs: list[Msr]
    max_task_bytes: Cap
    max_bin_us: Cap
    max_bins_per_minute: Cap
    max_handshakes_per_minute: Cap
    cpu_wait_us: Cap

    @property
    def reveal_mask(self) -> int:
        return reveal_mask(self.reveals)


def load_policy(profile: Profile, overrides: Path | None = None, min_serial: int = 0) -> Policy:
    """The default policy with a profile's caps, and then the keys of the file `overrides`."""
    defaults = shipped("inspector-core") / "policy.toml"
    cure = f"{defaults} shows every key."
    settings = read_toml(defaults, cure)
    settings |= settings.pop("caps")[profile] | {"min_serial": min_serial}
    try:
        return Policy.model_validate(settings | (read_toml(overrides, cure) if overrides else {}))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise RimmError(f"{overrides}: {place}: {first['msg']}", cure) from None


def read_root_key(file: Path) -> bytes:
    """The uncompressed point in a PEM file."""
    # Imported here, as the hosted build is on the path of every snapshot scan and has no key.
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    from rimm_compiler.public_keys import read_public

    cure = "Give the root's public key, such as the root.pub that `rimm keys init` makes."
    if b"PRIVATE KEY" in file.read_bytes():
        raise RimmError(f"{file} holds a private key, which must never enter firmware", cure)
    key = read_public(file, cure)
    if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != "secp256r1":
        raise RimmError(f"{file} is not a P-256 key", cure)
    return key.public_bytes(
        serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
    )


def _serial_under(root_key: bytes, file: Path) -> int:
    """The serial of the certificate in `file`, or 0 if there is none or another root signed it."""
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec, utils

    if not file.exists():
        return 0
    try:
        certificate = json.loads(file.read_bytes())
        serial: int = certificate["serial"]
        text = bytes.fromhex(certificate["key"]) + serial.to_bytes(8, "little")
        halves = bytes.fromhex(certificate["signature"])
        signature = utils.encode_dss_signature(*map(int.from_bytes, (halves[:32], halves[32:])))
        root = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), root_key)
        root.verify(signature, LABELS["certificate"] + text, ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        return 0
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise RimmError(
            f"{file} is not a certificate, so the build cannot tell which BEM keys to revoke",
            "Restore it, or make a new BEM key with `rimm keys rotate`.",
            ErrorKind.DAMAGED,
        ) from None
    return serial


def policy_and_key(profile: Profile, overrides: Path | None, root: Path) -> tuple[Policy, bytes]:
    """What a firmware is built with. By default it obeys no BEM key older than the current one."""
    key = read_root_key(root)
    serial = max(_serial_under(key, folder / "bem.cert") for folder in (root.parent, keys_dir()))
    return load_policy(profile, overrides, serial), key
