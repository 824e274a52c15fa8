"""Looks for site tables that no reader knows, so that a newer kernel is refused by name."""

import numpy as np

from rimm_compiler.os.linux.code.constants import RUNTIME_CONSTANT
from rimm_compiler.os.linux.code.forms import NotUnderstood
from rimm_compiler.os.linux.code.sites import TABLES
from rimm_compiler.os.linux.code.unit import Unit

# These point into code, and nothing is ever written there on their account.
_HARMLESS = (
    "__ksymtab",
    "__ex_table",
    "__bug_table",
    "__patchable_function_entries",
    ".orc_",
    ".pci_fixup",
    ".kcfi_traps",
    ".static_call_tramp_key",
)
_STRIDES = range(4, 33)


def refuse_unknown_tables(unit: Unit, data_sections: list[str]) -> None:
    """A site table is a section whose every entry starts with an offset to code."""
    for name in data_sections:
        if name in TABLES or name.startswith(_HARMLESS) or RUNTIME_CONSTANT.fullmatch(name):
            continue
        if name.endswith("_sites") or name.startswith("runtime_") or _points_into_code(unit, name):
            raise NotUnderstood(f"the site table {name} is of an unknown kind")


def _points_into_code(unit: Unit, name: str) -> bool:
    size = len(unit.table(name))
    for stride in (s for s in _STRIDES if size % s == 0 and size):
        _, offsets = unit.pointers(name, stride, 0, relative=True)
        # Most, not all: the rest may lie in code that is freed after boot.
        if np.mean((offsets >= 0) & (offsets < unit.text_end)) > 0.75:
            return True
    return False
