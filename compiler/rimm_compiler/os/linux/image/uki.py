"""The unified kernel image: an EFI program with a bzImage in its `.linux` section."""

from rimm_compiler.os.linux.image import bzimage
from rimm_compiler.target import pe
from rimm_compiler.target.elf import Bytes

_SECTION = ".linux"
_HEADERS = 4096


def is_uki(data: Bytes) -> bool:
    """Its first page is enough, so that a file can be known before all of it is read."""
    named = _SECTION.encode().ljust(8, b"\0") in data[:_HEADERS]
    return data[:2] == pe.MAGIC and named and not bzimage.is_bzimage(data)


def kernel_in(data: Bytes, what: str) -> bytes:
    """The very bytes of the image that it was made from."""
    program = pe.Pe(data, what)
    program.require_whole_x86_64()
    section = program.section(_SECTION)
    content = program.content(section) if section else b""
    return bzimage.without_padding(content, what) if bzimage.is_bzimage(content) else content
