"""The calls after `tamper`: inert changes that a test makes and then undoes."""

from rimm_compiler import plan
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.changes import (
    Change,
    Memory,
    Msr,
    Page,
    Place,
    Register,
    overwrite,
    overwrite_bytes,
)
from rimm_compiler.lowering.extension import Extension
from rimm_dsl.codes import Code
from rimm_dsl.values import REGISTERS
from rimm_dsl.words import MASK

EXTENSION = Extension()

_EDITS = "clear?: number, set?: number, xor?: number, value?: number | address"
_MEMORY = f"at: place, {_EDITS}, text?: string, width?: number, cpu?: integer"
_REGISTER_NAMES = " | ".join(f"'{name}'" for name in (*REGISTERS, "idtr_limit", "gdtr_limit"))
_PAGE_BITS = {"writable": (1 << 1, True), "user": (1 << 2, True), "executable": (1 << 63, False)}


def _change(call: Call, place: Place) -> Change:
    width = place.width if isinstance(place, Memory) else 8
    ones = (1 << 8 * width) - 1
    edits = {name: call.word(name) for name in ("clear", "set", "xor", "value") if name in call}
    for name, word in edits.items():
        if isinstance(word, int) and word > ones:
            raise call.error(name, f"{word:#x} does not fit in {width} bytes", "raise `width`")
        edits[name] = word & ones if isinstance(word, int) else word
    if "value" in edits:
        if len(edits) > 1:
            message = "`value` replaces every bit, so it goes with no `clear`, `set` or `xor`"
            raise call.error("value", message, code=Code.BAD_ARGUMENT)
        return Change(place, clear=ones, set=edits["value"])
    if all(word == 0 for word in edits.values()):
        raise call.error(
            "", "this tamper changes nothing", "add `xor:`, `set:`, `clear:` or `value:`"
        )
    return Change(place, **edits)


def _memory(call: Call, space: plan.AddressSpace) -> list[Change]:
    at = call.word("at")
    if "text" in call:
        if set(call.values) - {"at", "text", "cpu"}:
            raise call.error("text", "`text` goes with no other change", code=Code.BAD_ARGUMENT)
        return overwrite_bytes(at, call.string("text").encode() + b"\0", space)
    masks = [call.word(name) for name in ("clear", "set", "xor") if name in call]
    bits = max(((x & MASK).bit_length() if isinstance(x, int) else 64 for x in masks), default=64)
    width = call.constant("width", max(1, (bits + 7) // 8), low=1, high=8)
    return [_change(call, Memory(at, width, space))]


@EXTENSION.tamper(f"memory({_MEMORY})")
def _virtual(call: Call) -> list[Change]:
    """Changes bits of virtual memory, or writes `value` (8 bytes unless `width` says) or `text`."""
    return _memory(call, "memory")


@EXTENSION.tamper(f"physical({_MEMORY})")
def _physical(call: Call) -> list[Change]:
    """The same for physical memory."""
    return _memory(call, "physical")


@EXTENSION.tamper("pointer(at: place, to: place, cpu?: integer)")
def _pointer(call: Call) -> list[Change]:
    """Makes the pointer at an address point elsewhere."""
    return [overwrite(Memory(call.word("at"), 8), call.word("to"))]


@EXTENSION.tamper(f"register(name: {_REGISTER_NAMES}, {_EDITS}, cpu?: integer)")
def _register(call: Call) -> list[Change]:
    """Changes a register of one CPU. `idtr` and `gdtr` are the tables' bases."""
    return [_change(call, Register(call.string("name")))]


@EXTENSION.tamper(f"msr(index: integer, {_EDITS}, cpu?: integer)")
def _msr(call: Call) -> list[Change]:
    """Changes an MSR of one CPU."""
    index = call.word("index")
    if isinstance(index, int):
        index = call.constant("index", high=0xFFFF_FFFF)
    return [_change(call, Msr(index))]


@EXTENSION.tamper(
    "page(at: place, writable?: boolean, executable?: boolean, user?: boolean, "
    "clear?: number, set?: number, xor?: number, cpu?: integer)"
)
def _page(call: Call) -> list[Change]:
    """Changes the page-table entry that maps an address."""
    edits = {name: call.word(name) for name in ("clear", "set", "xor")}
    for name, (bit, grants) in _PAGE_BITS.items():
        if name in call:
            edits["set" if call.flag(name) == grants else "clear"] |= bit
    edits = {name: word for name, word in edits.items() if word != 0}
    if not edits:
        raise call.error("", "this tamper changes nothing", "add `writable: true`, for example")
    return [Change(Page(call.word("at")), **edits)]
