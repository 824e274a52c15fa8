"""Reads the site tables of a unit."""

from collections.abc import Callable

import numpy as np

from rimm_compiler.os.linux.code import x86
from rimm_compiler.os.linux.code.constants import RUNTIME_CONSTANT, constant_sites
from rimm_compiler.os.linux.code.forms import Form, Hole, NotUnderstood, Rule, Shape, Space, shape
from rimm_compiler.os.linux.code.paravirt import listed_forms
from rimm_compiler.os.linux.code.shapes import LOCK, SEALED, Shapes
from rimm_compiler.os.linux.code.unit import Unit, among
from rimm_compiler.os.linux.code.x86 import CALL, CS, JUMP, NOPS
from rimm_compiler.target.elf import Array

SITE = np.dtype(
    [("at", "<i8"), ("end", "<i8"), ("shape", "<u4"), ("space", "<u2"), ("operand", "<i8")]
)
# Each table, and the kinds of site that come from it.
TABLES = {
    "__mcount_loc": ("ftrace site",),
    "__jump_table": ("jump label",),
    ".static_call_sites": ("static call",),
    ".retpoline_sites": ("retpoline site",),
    ".return_sites": ("return site",),
    ".call_sites": ("call", "call-depth thunk"),
    ".ibt_endbr_seal": ("ENDBR seal",),
    ".smp_locks": ("lock prefix",),
    ".parainstructions": ("paravirt call",),
    ".altinstructions": ("alternative", "paravirt call"),
}
_CONDITIONAL = [bytes([0x0F, 0x80 + condition]) for condition in range(16)]


class Sites:
    """Where two tables list the same bytes, the one that was added first describes them."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.shapes: dict[Shape, int] = {}
        self.rows = np.empty(0, SITE)
        self._added: list[Array] = []

    def number(self, form: Shape) -> int:
        return self.shapes.setdefault(form, len(self.shapes))

    def add(self, at: Array, form: Shape, space: int | Array = 0, operand: int | Array = 0) -> None:
        if len(at):
            rows = np.empty(len(at), SITE)
            rows["at"], rows["end"], rows["shape"] = at, at + form.length, self.number(form)
            rows["space"], rows["operand"] = space, operand
            self._added.append(rows)

    def settle(self) -> None:
        rows = np.concatenate([self.rows, *self._added])
        self.rows = rows[
            np.unique(rows["at"] << 8 | rows["end"] - rows["at"], return_index=True)[1]
        ]
        self._added = []

    def touch(self, start: Array, end: Array) -> Array:
        """Whether each range shares a byte with a settled site."""
        reach = np.maximum.accumulate(np.append(0, self.rows["end"]))
        found: Array = reach[np.searchsorted(self.rows["at"], end)] > start
        return found


def _by_opcode(unit: Unit, table: str, at: Array, opcodes: list[bytes]) -> dict[bytes, Array]:
    """Which sites start with each opcode. One that starts with none is not understood."""
    if not len(at):
        return {}
    head = unit.content.take(at[:, None] + np.arange(8), mode="clip").view("<u8")[:, 0]
    groups, known = {}, np.zeros(len(at), bool)
    for opcode in opcodes:
        chosen = head & np.uint64((1 << 8 * len(opcode)) - 1) == int.from_bytes(opcode, "little")
        if chosen.any():
            groups[opcode] = chosen
            if (known := known | chosen).all():
                return groups
    odd = int(at[~known][0])
    found = unit.content[odd : odd + 6].tobytes().hex(" ")
    raise NotUnderstood(
        f"the site table {table} lists an unknown instruction ({found}) at {odd:#x}"
    )


def _plain(sites: Sites, table: str, opcodes: list[bytes], form: Shape, stride: int = 4) -> None:
    at, _ = sites.unit.places(table, stride, relative=stride == 4)
    _by_opcode(sites.unit, table, at, opcodes)
    sites.add(at, form)


def _ftrace(sites: Sites, shapes: Shapes) -> None:
    if sites.unit.space == Space.KERNEL:
        entries = np.sort(sites.unit.places("__mcount_loc", 8, relative=False)[0])
        for function in shapes.dispatching:
            sites.add(entries[entries >= function][:1], shapes.dispatcher)
    _plain(sites, "__mcount_loc", [CALL, NOPS[5]], shapes.ftrace, stride=8)
    if sites.unit.space == Space.KERNEL:
        sites.add(np.array(shapes.find("ftrace_call", "ftrace_regs_call")), shapes.tracer_call)
        sites.add(np.array(shapes.find("ftrace_graph_call")), shapes.static_call(JUMP))


def _static_calls(sites: Sites, shapes: Shapes) -> None:
    at, _ = sites.unit.places(".static_call_sites", 8)
    opcodes = [CALL, JUMP, *_CONDITIONAL]
    for opcode, chosen in _by_opcode(sites.unit, ".static_call_sites", at, opcodes).items():
        # The operand is the trampoline, which tells the sites of one call from another's.
        space, own = sites.unit.destinations(at[chosen] + len(opcode))
        for trampoline, code in shapes.inlined.items():
            its = (space == Space.KERNEL) & (own == trampoline)
            sites.add(at[chosen][its], shapes.static_call(opcode, code), space[its], own[its])
        sites.add(at[chosen], shapes.static_call(opcode), space, own)
    sites.add(np.array(sites.unit.trampolines), shapes.static_call(JUMP))


def _jump_labels(sites: Sites, shapes: Shapes) -> None:
    at, rows = sites.unit.places("__jump_table", 16)
    space, target = sites.unit.pointers("__jump_table", 16, 4, relative=True)
    lengths = {NOPS[2]: 2, x86.SHORT_JUMP: 2, NOPS[5]: 5, JUMP: 5}
    for opcode, chosen in _by_opcode(sites.unit, "__jump_table", at, list(lengths)).items():
        form = shapes.jump_label(lengths[opcode])
        sites.add(at[chosen], form, space[rows[chosen]], target[rows[chosen]])


def _retpolines(sites: Sites, shapes: Shapes) -> None:
    at, _ = sites.unit.places(".retpoline_sites", 4)
    opcodes = [CALL, JUMP, CS + CALL, CS + JUMP, *_CONDITIONAL]
    for opcode, chosen in _by_opcode(sites.unit, ".retpoline_sites", at, opcodes).items():
        space, thunks = sites.unit.destinations(at[chosen] + len(opcode))
        for thunk in np.unique(thunks).tolist():
            if thunk not in shapes.retpolines or np.any(space != Space.KERNEL):
                raise NotUnderstood("the site table .retpoline_sites lists an unknown thunk")
            sites.add(
                at[chosen][thunks == thunk], shapes.retpoline(opcode, shapes.retpolines[thunk])
            )


def _single_instructions(sites: Sites, shapes: Shapes) -> None:
    at, _ = sites.unit.places(".return_sites", 4)
    opcodes = [JUMP, x86.RETURN, CS + JUMP]
    for opcode, chosen in _by_opcode(sites.unit, ".return_sites", at, opcodes).items():
        sites.add(at[chosen], shapes.returning(opcode))
    _plain(sites, ".ibt_endbr_seal", [x86.ENDBR], SEALED)
    # The kernel passes over an entry where the assembler has put another prefix first.
    at, _ = sites.unit.places(".smp_locks", 4)
    sites.add(at[sites.unit.content[at] == LOCK.forms[0].code[0]], LOCK)


def _paravirt(sites: Sites, shapes: Shapes) -> None:
    at, rows = sites.unit.places(".parainstructions", 16, relative=False)
    entries = sites.unit.entries(".parainstructions", 16)[rows]
    operations = shapes.find("pv_ops")
    places: dict[tuple[int, Form], list[int]] = {}
    for start, (index, length) in zip(at.tolist(), entries[:, 8:10].tolist(), strict=True):
        if length < 5 or not operations:
            raise NotUnderstood("the site table .parainstructions has an unknown layout")
        key = (index, sites.unit.form(start, length))
        places.setdefault(key, []).append(start)
    for (index, original), starts in places.items():
        forms = listed_forms(shapes, operations[0] + 8 * index, original)
        sites.add(np.array(starts), shape("paravirt call", forms))


def has_pad(unit: Unit, pads: Array, shapes: Shapes, space: Array, offset: Array) -> Array:
    """Whether a call-depth thunk can lie in front of each destination."""
    own = (space == unit.space) & among(offset, pads)
    kernel = (space == Space.KERNEL) & among(offset, shapes.kernel_pads)
    found: Array = own | kernel | (space >= Space.IMPORTS)
    return found


def _call_depth(sites: Sites, shapes: Shapes) -> None:
    unit = sites.unit
    at, _ = unit.places(".call_sites", 4)
    if len(at) and not shapes.pad:
        raise NotUnderstood("the site table .call_sites comes with no known thunk")
    at = at[unit.content[at] == CALL[0]]
    space, offset = unit.destinations(at + 1)
    pads = shapes.kernel_pads if unit.space == Space.KERNEL else shapes.pads(unit)
    padded = has_pad(unit, pads, shapes, space, offset)
    sites.add(at[padded], shapes.call, space[padded], offset[padded])
    if len(pads):
        sites.add(pads - shapes.pad, shapes.thunk_in_padding())


_READERS: tuple[Callable[[Sites, Shapes], None], ...] = (
    _ftrace,
    _static_calls,
    _jump_labels,
    _retpolines,
    _single_instructions,
    _paravirt,
    _call_depth,
)


def read_tables(unit: Unit, shapes: Shapes, section_names: list[str]) -> Sites:
    """Every site but the alternatives, which are made of these."""
    sites = Sites(unit)
    for reader in _READERS:
        reader(sites, shapes)
    # The loader leaves those of a module as they are.
    if unit.space == Space.KERNEL:
        for table in filter(None, map(RUNTIME_CONSTANT.fullmatch, section_names)):
            for at, constant in constant_sites(shapes, table).items():
                sites.add(np.array([at]), constant)
    sites.settle()
    return sites


def add_freed_references(sites: Sites) -> None:
    """A pointer to a module's freed init sections has no known value, so it is a site too."""
    rows = sites.unit.fixups[sites.unit.fixups["space"] == Space.FREED]
    rows = rows[~sites.touch(rows["at"], rows["at"] + rows["width"])]
    for width in set(rows["width"].tolist()):
        form = Form(bytes(width), (Hole(0, width, False, Rule.AT, Space.FREED),))
        sites.add(rows["at"][rows["width"] == width], shape("pointer to freed code", [form]))
    sites.settle()
