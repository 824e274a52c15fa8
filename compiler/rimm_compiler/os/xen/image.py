"""Xen's files: xen-syms, xen.efi and their maps."""

from collections.abc import Mapping

from rimm_compiler.target import Section, SymbolTable, Target, elf, pe
from rimm_compiler.target.elf import Bytes
from rimm_compiler.target.image import FORMS, Image, allocate
from rimm_compiler.target.symbol_file import init_text_contradiction
from rimm_compiler.target.symbols import Entry
from rimm_dsl.errors import ErrorKind, RimmError

_SYMBOLS = {"__start_xen", "do_domctl", "xen_major_version"}
_CONSOLE_PREFIX = b"(XEN) "


class XenTarget(Target):
    protected = ("_srodata", "_erodata")


def has_xen_symbols(entries: list[Entry]) -> bool:
    return any(entry.name in _SYMBOLS for entry in entries)


def is_xen_efi(data: Bytes) -> bool:
    return data[:2] == pe.MAGIC and data.find(_CONSOLE_PREFIX) >= 0


def refuse_boot_wrapper(data: Bytes, what: str) -> None:
    if data[:5] == elf.MAGIC + b"\x01" and data.find(_CONSOLE_PREFIX) >= 0:
        raise RimmError(
            f"{what} is Xen in its 32-bit boot wrapper, which has no symbols or link addresses",
            "Give the same build's xen-syms, or its xen.efi with --symbols xen.efi.map.",
            ErrorKind.UNSUPPORTED,
        )


def read_efi(data: Bytes, what: str) -> Image:
    program = pe.Pe(data, what)
    program.require_whole_x86_64()
    if program.image_base < 1 << 63:
        raise RimmError(f"{what} is an EFI program, but not a kernel", FORMS)
    loaded = [s for s in program.sections if not s.name.startswith(("/", ".debug", ".reloc"))]
    sections = [Section(s.name, s.address, s.size, s.writable, s.executable) for s in loaded]
    link_base = min((section.address for section in sections), default=0)
    memory = allocate(max((section.end for section in sections), default=0) - link_base, what)
    for section in loaded:
        start = section.address - link_base
        memory[start : start + section.stored] = program.content(section)
    return Image(link_base, memory, sections)


def release_of(image: Image, symbols: SymbolTable) -> str:
    """Xen has no version string, only functions that return each number."""
    numbers = []
    for symbol in (*symbols.lookup("xen_major_version"), *symbols.lookup("xen_minor_version")):
        start = symbol.address - image.link_base
        _, move_to_eax, operand = image.memory[start : start + 12].partition(b"\xb8")
        numbers += [str(operand[0])] if move_to_eax and operand else []
    return ".".join(numbers)


def contradiction(given: Mapping[str, int], image: Image) -> str:
    """Why symbols at these addresses cannot be those of the image, if they cannot."""
    # Xen's section goes on with replacement instructions.
    return init_text_contradiction(given, image, padding=1 << 16)
