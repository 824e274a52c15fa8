"""String constants that boot takes apart where they lie, before they become read-only."""

import re

import numpy as np

from rimm_compiler.os.linux.code.forms import Form, shape
from rimm_compiler.os.linux.code.sites import Sites

# The features of resource control that the kernel turns off on early Skylake servers.
_SPLIT_AT_COMMAS = re.compile(rb"!cmt(?:,!\w+){1,16}\0")


def add_split_strings(sites: Sites, span: range) -> None:
    for found in _SPLIT_AT_COMMAS.finditer(sites.unit.content.data, span.start, span.stop):
        forms = [Form(bytes(found[0])), Form(bytes(found[0]).replace(b",", b"\0"))]
        sites.add(np.array([found.start()]), shape("option string", forms))
    sites.settle()
