"""The interrupt descriptor table, which the kernel fills at boot from tables in its image.

Each gate is a site, whose forms are the handlers that the kernel could give to that vector.
"""

import struct
from collections import defaultdict

import numpy as np

from rimm_compiler.os.linux.code import x86
from rimm_compiler.os.linux.code.forms import Form, Hole, Rule, Space, shape
from rimm_compiler.os.linux.code.sites import Sites
from rimm_compiler.target import Target

GATE, VECTORS = 16, 256
_KERNEL_CS, _INTERRUPT_GATE = 0x10, 0x8E00
_SETUP_ENTRY = struct.Struct("<IIH6xQ")
_PUSH_BYTE = 0x6A


def _gate(handler: int, segment: int = _KERNEL_CS, bits: int = _INTERRUPT_GATE) -> Form:
    holes = tuple(
        Hole(at, width, False, Rule.AT, Space.KERNEL, handler, shift=shift)
        for at, width, shift in ((0, 2, 0), (6, 2, 16), (8, 4, 32))
    )
    return Form(struct.pack("<2xHH10x", segment, bits), holes)


def _set_up(target: Target, *tables: str) -> dict[int, Form]:
    gates = {}
    for symbol in (symbol for table in tables for symbol in target.symbols.lookup(table)):
        data = target.read(symbol.address, symbol.size - symbol.size % _SETUP_ENTRY.size)
        for vector, segment, bits, handler in _SETUP_ENTRY.iter_unpack(data):
            if segment == _KERNEL_CS and vector < VECTORS:
                gates[vector] = _gate(handler - target.link_base, segment, bits)
    return gates


def _stubs(target: Target, name: str) -> dict[int, Form]:
    """A row of entry stubs, each of which pushes its own vector before it jumps."""
    gates: dict[int, Form] = {}
    for symbol in target.symbols.lookup(name):
        code = target.read(symbol.address, symbol.size)
        start, vector = None, 0
        for instruction in x86.decode(code):
            opcode = code[instruction.start]
            if instruction.is_nop or opcode == x86.INT3[0]:
                continue
            start = instruction.start if start is None else start
            if opcode == _PUSH_BYTE:
                vector = code[instruction.start + 1]
            elif opcode in x86.JUMP + x86.SHORT_JUMP:
                gates.setdefault(vector, _gate(symbol.address + start - target.link_base))
                start = None
    return gates


def add_gates(sites: Sites, target: Target) -> range:
    """Add the gates and return their offsets: none if the image lacks the tables."""
    fixed = _set_up(target, "early_idts", "early_pf_idts", "def_idts", "ist_idts", "apic_idts")
    stubs = _stubs(target, "early_idt_handler_array")
    spurious = _stubs(target, "spurious_entries_start")
    stubs |= _stubs(target, "irq_entries_start") | spurious
    if "idt_table" not in target.symbols or not fixed or len(stubs) < VECTORS:
        return range(0)

    forms = defaultdict(list, {vector: [gate] for vector, gate in fixed.items()})
    # These depend on the command line, and on which hypervisor the kernel finds.
    optional = _set_up(target, "ia32_idt")
    handlers = [
        _gate(s.address - target.link_base) for s in target.symbols.starting_with("asm_sysvec_")
    ]
    unplaced = [gate for gate in handlers if gate not in fixed.values()]
    for vector in set(range(VECTORS)) - set(fixed):
        forms[vector] += [optional[vector]] if vector in optional else []
        forms[vector] += [stubs[vector], *(unplaced if vector in spurious else ())]

    table = target.symbols.address("idt_table") - target.link_base
    for vector in range(VECTORS):
        sites.add(np.array([table + GATE * vector]), shape("IDT gate", forms[vector]))
    sites.settle()
    return range(table, table + GATE * VECTORS)
