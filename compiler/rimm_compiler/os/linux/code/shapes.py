"""The forms that one kernel build gives to each kind of site, from the thunks that it has."""

from functools import cached_property

import numpy as np

from rimm_compiler.os.linux.code import x86
from rimm_compiler.os.linux.code.forms import (
    Form,
    Hole,
    NotUnderstood,
    Registry,
    Rule,
    Shape,
    Space,
    branch,
    shape,
)
from rimm_compiler.os.linux.code.unit import KernelUnit, Unit
from rimm_compiler.os.linux.code.x86 import CALL, CS, INT3, JUMP, NOPS
from rimm_compiler.target import Target
from rimm_compiler.target.elf import Array

LOCK = shape("lock prefix", [Form(b"\xf0"), Form(b"\x3e")])
SEALED = shape(
    "ENDBR seal", [Form(x86.ENDBR), Form(b"\x66\x0f\x1f\x00"), Form(b"\x0f\x1f\x40\xd6")]
)
JUMP_LABELS = {
    2: shape("jump label", [Form(NOPS[2]), branch(x86.SHORT_JUMP, Rule.OWN, width=1)]),
    5: shape("jump label", [Form(NOPS[5]), branch(JUMP, Rule.OWN)]),
}
_RETURN = Form(x86.RETURN.ljust(5, INT3))
_RETURN_ZERO = Form(CS * 3 + b"\x31\xc0")


class Shapes:
    """Offsets are from the kernel base. The kernel's modules take the same forms."""

    def __init__(self, target: Target, kernel: KernelUnit) -> None:
        self._target = target
        self._kernel = kernel
        self.retpolines = {
            offset: number
            for number, register in enumerate(x86.REGISTERS)
            for offset in self.find(f"__x86_indirect_thunk_{register}")
        }
        self._return_thunks = [
            symbol.address - target.link_base
            for name in target.symbols.names()
            if name.endswith("_return_thunk") and not name.startswith(("__pfx_", "__cfi_"))
            for symbol in target.symbols.lookup(name)
            if symbol.is_function and symbol.address - target.link_base < kernel.text_end
        ]
        template = self.find("skl_call_thunk_template", "skl_call_thunk_tail")
        self.pad = template[1] - template[0] if len(template) == 2 else 0
        self._template = kernel.form(template[0], self.pad) if self.pad else None
        self.kernel_pads = self.pads(kernel)

    def find(self, *names: str) -> list[int]:
        """The offsets of those of `names` that the kernel has."""
        symbols, base = self._target.symbols, self._target.link_base
        return [symbol.address - base for name in names for symbol in symbols.lookup(name)]

    def pads(self, unit: Unit) -> Array:
        """The functions that have room in front of them for a call-depth thunk."""
        entries = np.array(sorted(at for at in unit.functions if at >= self.pad > 0), np.int64)
        before = unit.content[entries[:, None] - 1 - np.arange(self.pad)]
        padded: Array = entries[np.all(before == NOPS[1][0], axis=1)]
        return padded

    def thunk_in_padding(self) -> Shape:
        return shape(
            "call-depth thunk", [Form(NOPS[1] * self.pad), *filter(None, [self._template])]
        )

    @cached_property
    def call(self) -> Shape:
        return shape("call", self._calls(Rule.OWN))

    def _calls(self, rule: Rule, offset: int = 0) -> list[Form]:
        return [branch(CALL, rule, offset, -delta) for delta in (0, self.pad)]

    @cached_property
    def ftrace(self) -> Shape:
        callers = self.find("ftrace_caller", "ftrace_regs_caller")
        traced = [branch(CALL, Rule.AT, caller) for caller in callers]
        traced.append(branch(CALL, Rule.REGISTERED, Registry.TRAMPOLINES))
        unpatched = [branch(CALL, Rule.AT, at) for at in self.find("__fentry__")]
        listed = [form.given(Rule.LISTED, Registry.TRACED) for form in traced]
        return shape("ftrace site", [Form(NOPS[5]), *unpatched, *listed])

    @cached_property
    def tracer_call(self) -> Shape:
        return shape("tracer call", self._calls(Rule.FUNCTION))

    @cached_property
    def returning(self) -> Shape:
        return shape(
            "return site", [_RETURN, *(branch(JUMP, Rule.AT, t) for t in self._return_thunks)]
        )

    def static_call(self, opcode: bytes) -> Shape:
        forms = [branch(opcode, Rule.FUNCTION)]
        if opcode == CALL:
            forms += [*self._calls(Rule.FUNCTION), Form(NOPS[5]), _RETURN_ZERO]
        elif opcode == JUMP:
            forms.append(_RETURN)
        return shape("static call", [*forms, branch(opcode, Rule.REGISTERED, Registry.DISPATCHERS)])

    def retpoline(self, opcode: bytes, register: int) -> Shape:
        """`opcode` is that of a call, a jump or a conditional jump, perhaps after a CS prefix."""
        is_call, length = opcode.endswith(CALL), len(opcode) + 4
        families = ("", "call_" if is_call else "jump_", "its_")
        names = [f"__x86_indirect_{family}thunk_{x86.REGISTERS[register]}" for family in families]
        thunks = self.find(*names)
        forms = [branch(opcode, Rule.AT, thunk) for thunk in thunks]
        if self.find(names[-1]):
            thunk = x86.indirect(register, is_call=False) + INT3
            forms.append(branch(opcode, Rule.THUNK, int.from_bytes(thunk, "little"), len(thunk)))
        skip = bytes([0x70 | (opcode[1] & 0xF) ^ 1, length - 2]) if opcode[0] == 0x0F else b""
        for fence in (b"", x86.LFENCE):
            code = skip + fence + x86.indirect(register, is_call)
            if len(code) <= length:
                code = (code + (b"" if is_call else INT3))[:length].ljust(length, NOPS[1])
                forms += map(Form, x86.nop_styles(code))
        return shape("retpoline site", forms)

    def paravirt(self, slot: int, length: int) -> list[Form]:
        """What an indirect call through the `pv_ops` entry at `slot` becomes.

        The entry's value in the image is always legal, so that a change to the entry alone is
        not also reported at each of its thousands of sites.
        """
        nothing = self.find("nop_func", "_paravirt_nop")
        stored = int.from_bytes(self._kernel.content[slot : slot + 8].tobytes(), "little")
        first = (
            [stored - self._target.link_base] if stored else self.find("BUG_func", "paravirt_BUG")
        )
        calls = [branch(CALL, Rule.AT, at) for at in first] + [branch(CALL, Rule.STORED, slot)]
        forms = [call.then(NOPS[1] * (length - 5)) for call in calls]
        for nops in (Form(NOPS[1] * length), Form(x86.long_nops(length))):
            forms += [nops if at in first else nops.given(Rule.POINTS, slot, at) for at in nothing]
        return forms

    def runtime_constant(self, variable: str, width: int) -> Shape:
        forms = [
            Form(bytes(width), (Hole(0, width, False, Rule.STORED, Space.KERNEL, at),))
            for at in self.find(variable)
        ]
        if variable == "USER_PTR_MAX":
            forms += [Form(((1 << bits) - 4096).to_bytes(8, "little")) for bits in (47, 56)]
        if not forms:
            raise NotUnderstood(f"the runtime constant {variable} has no variable of that name")
        return shape("runtime constant", forms)
