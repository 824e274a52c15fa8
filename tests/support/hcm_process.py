"""A running `rimm hcm serve` or `rimm hcm attach`."""

import json
import subprocess
from contextlib import contextmanager

from harness import RIMM


@contextmanager
def serving(*arguments):
    """A running `rimm hcm` verb, and its first line."""
    with subprocess.Popen([RIMM, "hcm", *map(str, arguments)], stdout=subprocess.PIPE) as hcm:
        try:
            yield json.loads(hcm.stdout.readline())
        finally:
            hcm.terminate()
    assert hcm.returncode == 0
