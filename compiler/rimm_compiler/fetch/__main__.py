"""`python -m rimm_compiler.fetch 6.12-cloud`: fetch a Debian kernel and print its image's path."""

import sys

from rimm_compiler.fetch.sources import fetch_kernel
from rimm_dsl.errors import RimmError

try:
    for name in sys.argv[1:]:
        print(fetch_kernel(name, lambda message: print(message, file=sys.stderr)))
except RimmError as error:
    print(f"error: {error.cause}\nhelp: {error.cure}", file=sys.stderr)
    sys.exit(2)
