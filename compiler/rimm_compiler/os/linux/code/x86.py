"""The little that the compiler needs to know of instructions."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import NamedTuple

from iced_x86 import Decoder, Mnemonic, OpKind

CALL, JUMP, SHORT_JUMP, RETURN, INT3 = b"\xe8", b"\xe9", b"\xeb", b"\xc3", b"\xcc"
CS, LFENCE, ENDBR = b"\x2e", b"\x0f\xae\xe8", b"\xf3\x0f\x1e\xfa"
REGISTERS = (
    "rax",
    "rcx",
    "rdx",
    "rbx",
    "rsp",
    "rbp",
    "rsi",
    "rdi",
    *(f"r{n}" for n in range(8, 16)),
)
_NOP8 = "0f1f840000000000"
NOPS = [
    bytes.fromhex(nop)
    for nop in (
        *("", "90", "6690", "0f1f00", "0f1f4000", "0f1f440000", "660f1f440000", "0f1f8000000000"),
        *(_NOP8, f"2e{_NOP8}", f"662e{_NOP8}", f"66662e{_NOP8}"),
    )
]
# Older kernels choose these at boot on some processors. The last is five bytes in one instruction.
*K8_NOPS, K8_ATOMIC_NOP = (
    b"".join(b"\x66" * (length - 1) + NOPS[1] for length in lengths)
    for lengths in ((), (1,), (2,), (3,), (4,), (3, 2), (3, 3), (4, 3), (4, 4), (5,))
)


class Instruction(NamedTuple):
    """`relative` is where a 32-bit displacement from the next instruction lies, or 0."""

    start: int
    end: int
    is_nop: bool
    relative: int


def decode(code: bytes) -> Iterator[Instruction]:
    decoder = Decoder(64, code)
    for found in decoder:
        if found.is_invalid:
            return
        relative = 0
        if found.is_ip_rel_memory_operand:
            relative = found.ip + decoder.get_constant_offsets(found).displacement_offset
        elif found.op0_kind == OpKind.NEAR_BRANCH64 and found.len >= 5:
            relative = found.next_ip - 4
        yield Instruction(found.ip, found.next_ip, found.mnemonic == Mnemonic.NOP, relative)


def indirect(register: int, is_call: bool) -> bytes:
    prefix = b"\x41" if register >= 8 else b""
    return prefix + bytes([0xFF, (0xD0 if is_call else 0xE0) + register % 8])


def long_nops(length: int, nops: list[bytes] = NOPS) -> bytes:
    return nops[8] * (length // 8) + nops[length % 8]


def _one_instruction(length: int, longest: int) -> bytes:
    if length <= longest:
        return NOPS[length]
    if length < 128:
        return (SHORT_JUMP + bytes([length - 2])).ljust(length, INT3)
    return (JUMP + (length - 5).to_bytes(4, "little")).ljust(length, INT3)


def _leaps_to(code: bytes, jump: Instruction, end: int) -> bool:
    opcode, distance = code[jump.start : jump.start + 1], code[jump.start + 1 : jump.end]
    return opcode in (JUMP, SHORT_JUMP) and jump.end + int.from_bytes(distance, "little") == end


@cache
def nop_styles(code: bytes, k8: bool = False) -> tuple[bytes, ...]:
    """`code` as it is, and with its runs of NOPs merged in each way that kernels have had."""
    instructions = list(decode(code))
    eights, short, long, with_jumps, k8_eights = (bytearray(code) for _ in range(5))
    for is_single, group in groupby(instructions, lambda i: code[i.start : i.end] == NOPS[1]):
        if is_single and (run := list(group)):
            eights[run[0].start : run[-1].end] = long_nops(len(run))
            k8_eights[run[0].start : run[-1].end] = long_nops(len(run), K8_NOPS)
    before = None
    for is_nop, group in groupby(instructions, lambda i: i.is_nop):
        run = list(group)
        if is_nop:
            start, end = run[0].start, run[-1].end
            short[start:end] = _one_instruction(end - start, 8)
            long[start:end] = _one_instruction(end - start, 11)
            # Linux 6.5 to 6.9 merge a run with a jump that only passes over it.
            first = before.start if before and _leaps_to(code, before, end) else start
            with_jumps[first:end] = _one_instruction(end - first, 11)
        before = run[-1]
    styles = [eights, short, long, with_jumps, *[k8_eights] * k8]
    return tuple(dict.fromkeys([code, *map(bytes, styles)]))
