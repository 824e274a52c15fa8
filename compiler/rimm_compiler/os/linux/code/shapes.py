"""The forms that one kernel build gives to each kind of site, from the thunks that it has."""

from functools import cached_property

import numpy as np

from rimm_compiler.os.linux.code import x86
from rimm_compiler.os.linux.code.features import dispatches_by_static_call, jumps_to_trampolines
from rimm_compiler.os.linux.code.forms import (
    Form,
    Registry,
    Rule,
    Shape,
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
_RETURN = Form(x86.RETURN.ljust(5, INT3))
_RETURN_ZERO = (CS * 3 + b"\x31\xc0", b"\x66\x66\x48\x31\xc0")
# What stands in for the call, at the sites of these static calls alone.
_INLINED = {
    "__SCT__WARN_trap": b"\x67\x48\x0f\xb9\x3a",
    "__SCT__queued_spin_unlock": b"\x3e\x3e\xc6\x07\x00",
}
_LONGEST_CS_PADDING = 3
# How the names of return thunks end. The second is that of call-depth tracking in Linux 6.2 to 6.6.
_RETURN_THUNKS = ("_return_thunk", "__x86_return_skl")


class Shapes:
    """Offsets are from the kernel base. The kernel's modules take the same forms."""

    def __init__(self, target: Target, kernel: KernelUnit) -> None:
        self._target = target
        self.kernel = kernel
        self.retpolines = {
            offset: number
            for number, register in enumerate(x86.REGISTERS)
            for offset in self.find(f"__x86_indirect_thunk_{register}")
        }
        self._return_thunks = [
            symbol.address - target.link_base
            for name in target.symbols.names()
            if name.endswith(_RETURN_THUNKS) and not name.startswith(("__pfx_", "__cfi_"))
            for symbol in target.symbols.lookup(name)
            if symbol.is_function and symbol.address - target.link_base < kernel.text_end
        ]
        template = self.find("skl_call_thunk_template", "skl_call_thunk_tail")
        self.pad = template[1] - template[0] if len(template) == 2 else 0
        self._template = self._movable(template[0], self.pad) if self.pad else None
        self.kernel_pads = self.pads(kernel)
        self.has_k8_nops = bool(self.find("k8_nops"))
        self._nop = [Form(NOPS[5]), *[Form(x86.K8_ATOMIC_NOP)] * self.has_k8_nops]
        direct = not dispatches_by_static_call(target)
        self.dispatching = self.find("bpf_dispatcher_xdp_func") if direct else []
        self.inlined = {at: code for name, code in _INLINED.items() for at in self.find(name)}

    def find(self, *names: str) -> list[int]:
        """The offsets of those of `names` that the kernel has."""
        symbols, base = self._target.symbols, self._target.link_base
        return [symbol.address - base for name in names for symbol in symbols.lookup(name)]

    def pointer(self, at: int) -> int | None:
        """Where the pointer at this offset leads in the image, unless it is null."""
        stored = int.from_bytes(self.kernel.content[at : at + 8].tobytes(), "little")
        return stored - self._target.link_base if stored else None

    def styled(self, forms: list[Form]) -> list[Form]:
        """Each form, and each way in which the kernel may merge its NOPs."""
        return [
            Form(code, form.holes)
            for form in forms
            for code in x86.nop_styles(form.code, self.has_k8_nops)
        ]

    def _movable(self, start: int, length: int) -> Form:
        """The kernel's code there, in terms that hold wherever it is copied to."""
        form = self.kernel.form(start, length)
        for at in [instruction.relative for instruction in x86.decode(form.code)]:
            if at and not any(hole.at == at for hole in form.holes):
                (to,) = self.kernel.destinations(np.array([start + at]))[1].tolist()
                form = form.splice(at, branch(b"", Rule.AT, to))
        return form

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

    def jump_label(self, length: int) -> Shape:
        if length == 2:
            return shape("jump label", [Form(NOPS[2]), branch(x86.SHORT_JUMP, Rule.OWN, width=1)])
        return shape("jump label", [*self._nop, branch(JUMP, Rule.OWN)])

    @cached_property
    def ftrace(self) -> Shape:
        callers = self.find("ftrace_caller", "ftrace_regs_caller")
        traced = [branch(CALL, Rule.AT, caller) for caller in callers]
        traced.append(branch(CALL, Rule.REGISTERED, Registry.TRAMPOLINES))
        if jumps_to_trampolines(self._target):
            traced.append(branch(JUMP, Rule.REGISTERED, Registry.JUMPS))
        unpatched = [branch(CALL, Rule.AT, at) for at in self.find("__fentry__")]
        listed = [form.given(Rule.LISTED, Registry.TRACED) for form in traced]
        return shape("ftrace site", [*self._nop, *unpatched, *listed])

    @cached_property
    def dispatcher(self) -> Shape:
        """Where no static call leads to BPF's dispatcher, a jump at a function's entry does."""
        jump = branch(JUMP, Rule.REGISTERED, Registry.DISPATCHERS)
        return shape("ftrace site", [*self.ftrace.forms, jump])

    @cached_property
    def tracer_call(self) -> Shape:
        return shape("tracer call", self._calls(Rule.FUNCTION))

    def returning(self, opcode: bytes) -> Shape:
        """A prefix in `opcode` does not outlast patching, which fills up with breakpoints."""
        jumps = [branch(JUMP, Rule.AT, thunk) for thunk in self._return_thunks]
        if not opcode.startswith(CS):
            return shape("return site", [_RETURN, *jumps])
        unpatched = [branch(opcode, Rule.AT, at) for at in self.find("__x86_return_thunk")]
        return shape("return site", [*(form.then(INT3) for form in (_RETURN, *jumps)), *unpatched])

    def static_call(self, opcode: bytes, inlined: bytes = b"") -> Shape:
        forms = [branch(opcode, Rule.FUNCTION)]
        if opcode == CALL:
            forms += [*self._calls(Rule.FUNCTION), *self._nop]
            forms += map(Form, filter(None, (*_RETURN_ZERO, inlined)))
        elif opcode == JUMP:
            forms.append(_RETURN)
            if not self._return_thunks:
                # Such a kernel writes only the return, and leaves the rest of what was there.
                forms += [branch(x86.RETURN, Rule.FUNCTION), Form(x86.RETURN + NOPS[1] * 4)]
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
        indirect = x86.indirect(register, is_call)
        for lead in (skip, skip + x86.LFENCE):
            if (spare := length - len(lead + indirect)) < 0:
                continue
            # The room that is left has been filled in each of these ways.
            filled = [indirect + NOPS[1] * spare]
            if not is_call:
                filled += [
                    (indirect + INT3 * count).ljust(len(filled[0]), NOPS[1])
                    for count in {min(spare, 1), spare}
                ]
            elif spare <= _LONGEST_CS_PADDING:
                filled.append(CS * spare + indirect)
            forms += self.styled([Form(lead + code) for code in filled])
        return shape("retpoline site", forms)
