"""Runtime constants: operands that boot fills in with the value of a variable."""

import re

import numpy as np

from rimm_compiler.os.linux.code.forms import Form, Hole, Rule, Shape, Space, shape
from rimm_compiler.os.linux.code.shapes import Shapes

_WIDTHS = {"ptr": 8, "shift": 1, "mask": 4}
RUNTIME_CONSTANT = re.compile(rf"runtime_({'|'.join(_WIDTHS)})_(\w+)")
# The end of user space, with four and with five levels of page tables.
_KNOWN_VALUES = {"USER_PTR_MAX": [(1 << bits) - 4096 for bits in (47, 56)]}
_PEERS = 4


def constant_sites(shapes: Shapes, table: re.Match[str]) -> dict[int, Shape]:
    """The kernel's sites in one table, whose name has matched `RUNTIME_CONSTANT`."""
    kernel, width, variable = shapes.kernel, _WIDTHS[table[1]], table[2]

    def holding(rule: Rule, space: Space, offset: int = 0) -> Form:
        return Form(bytes(width), (Hole(0, width, False, rule, space, offset),))

    vouched = [holding(Rule.STORED, Space.KERNEL, at) for at in shapes.find(variable)]
    vouched += [Form(value.to_bytes(width, "little")) for value in _KNOWN_VALUES.get(variable, ())]
    places = np.unique(kernel.places(table[0], 4)[0]).tolist()
    # The compiler drops a variable that nothing else reads. The sites then vouch for each other.
    lasting, sites = [at for at in places if at < kernel.text_end], {}
    for at in places:
        peers = [holding(Rule.STORED, Space.KERNEL, peer) for peer in lasting if peer != at]
        forms = vouched or peers[:_PEERS] or [holding(Rule.AT, Space.FREED)]
        sites[at] = shape("runtime constant", forms)
    return sites
