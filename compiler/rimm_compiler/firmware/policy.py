"""What a build allows, and whose Bins it obeys."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rimm_compiler.paths import shipped
from rimm_compiler.wire import ENUMS
from rimm_dsl.errors import RimmError
from rimm_dsl.text import text_of

Profile = Literal["board", "lab", "hosted"]
Reveal = Literal["registers", "msrs", "translations", "pointers", "sites", "labels", "bulk"]
Word = Annotated[int, Field(ge=0, lt=1 << 32, strict=True)]
Cap = Annotated[int, Field(ge=1, lt=1 << 32, strict=True)]
CpuidBit = tuple[Word, Literal["eax", "ebx", "ecx", "edx"], Annotated[int, Field(ge=0, le=31)]]


class Msr(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(pattern=r"^[A-Za-z0-9_]{1,64}$")
    index: Word
    cpuid: list[CpuidBit] = Field(min_length=1)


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
        return sum(ENUMS["reveal"][name] for name in set(self.reveals))


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(file.read_bytes()))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise RimmError(f"{file}: {error}", "A policy is a TOML file in UTF-8.") from None


def load_policy(profile: Profile, overrides: Path | None = None) -> Policy:
    """The default policy with a profile's caps, and then the keys of the file `overrides`."""
    defaults = shipped("inspector-core") / "policy.toml"
    settings = _read(defaults)
    settings |= settings.pop("caps")[profile]
    try:
        return Policy.model_validate(settings | (_read(overrides) if overrides else {}))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise RimmError(
            f"{overrides}: {place}: {first['msg']}", f"{defaults} shows every key."
        ) from None


def read_root_key(file: Path) -> bytes:
    """The uncompressed point in a PEM file."""
    # Imported here, as the hosted build is on the path of every snapshot scan and has no key.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    cure = "Give the root's public key, such as the root.pub that `rimm keys init` makes."
    pem = file.read_bytes()
    if b"PRIVATE KEY" in pem:
        raise RimmError(f"{file} holds a private key, which must never enter firmware", cure)
    try:
        key = serialization.load_pem_public_key(pem.removeprefix(b"\xef\xbb\xbf"))
    except (ValueError, UnsupportedAlgorithm):
        raise RimmError(f"{file} is not a public key in PEM form", cure) from None
    if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != "secp256r1":
        raise RimmError(f"{file} is not a P-256 key", cure)
    return key.public_bytes(
        serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
    )
