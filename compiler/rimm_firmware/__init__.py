"""Builds the Inspector: as firmware, as an EDK2 package, and as a hosted program."""

from rimm_firmware.hosted import build_hosted
from rimm_firmware.image import build_firmware

__all__ = ["build_firmware", "build_hosted"]
