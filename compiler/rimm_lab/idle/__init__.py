"""`rimm-idle`, a guest's program that makes kernel objects which a shell cannot make."""

import hashlib
from pathlib import Path

from rimm_compiler.fetch.sources import fetch_once
from rimm_firmware.tools import require, run

IDLE = "rimm-idle"

_FOLDER = Path(__file__).parent
_FLAGS = ("-std=gnu11", "-D_GNU_SOURCE", "-Os", "-Wall", "-static", "-s", "-Wl,--gc-sections")


def idle_identity() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(_FOLDER.glob("*.[ch]")))
    return hashlib.sha256(sources).hexdigest()[:24]


def idle_program() -> Path:
    """The static program, which is built once and kept in the cache."""

    def fill(folder: Path) -> None:
        sources = sorted(_FOLDER.glob("*.c"))
        run(f"building {IDLE}", [require("gcc", "gcc"), *_FLAGS, *sources, "-o", IDLE], folder)

    return fetch_once("lab", f"idle-{idle_identity()}", fill) / IDLE
