"""`python -m rimm_firmware`: fetch EDK2 and build its tools, ready for a first firmware build."""

import sys

from rimm_dsl.errors import RimmError
from rimm_firmware.image import prepare_build

try:
    prepare_build(print)
except RimmError as error:
    sys.exit(f"error: {error.cause}\nhelp: {error.cure}")
