"""Linux itself, as a bzImage or an ELF file, and what its bytes say of its build."""

import re
from collections.abc import Mapping

from rimm_compiler.os.linux.image import bzimage
from rimm_compiler.target import SymbolTable, elf
from rimm_compiler.target.compression import decompress
from rimm_compiler.target.elf import Bytes, Elf
from rimm_compiler.target.image import FORMS, Image, image_of_elf
from rimm_compiler.target.symbol_file import init_text_contradiction
from rimm_dsl.errors import RimmError

_BANNER = re.compile(rb"Linux version (\d+\.\d+[!-~]*) [ -~]*\n")


def expanded(data: Bytes, what: str) -> Bytes:
    """The file itself, if it was compressed as a whole."""
    return data if bzimage.is_bzimage(data) else decompress(data, what)


def read_image(data: Bytes, what: str) -> Image:
    """`data` is what `expanded` gives."""
    if bzimage.is_bzimage(data):
        return bzimage.read_bzimage(data, what)
    if data[:4] == elf.MAGIC:
        return image_of_elf(Elf(data, what), what)
    bzimage.refuse_other_architectures(data, what)
    raise RimmError(f"{what} is not a kernel image", FORMS)


def release_of(data: Bytes, what: str) -> str:
    """Found without reading any symbols."""
    if bzimage.is_bzimage(data := expanded(data, what)):
        return bzimage.release_of(data)
    banners = list(_BANNER.finditer(read_image(data, what).memory))
    return banners[-1][1].decode() if banners else ""


def banner_and_release(image: Image, symbols: SymbolTable) -> tuple[str, str] | None:
    if not (banners := list(_BANNER.finditer(image.memory))):
        return None
    # The image also holds a weak, earlier banner that the build has overridden.
    named = {symbol.address - image.link_base for symbol in symbols.lookup("linux_banner")}
    match = next((match for match in banners if match.start() in named), banners[-1])
    return match[0].decode(), match[1].decode()


def contradiction(given: Mapping[str, int], image: Image) -> str:
    """Why symbols at these addresses cannot be those of the image, if they cannot."""
    banners = [image.link_base + match.start() for match in _BANNER.finditer(image.memory)]
    if banners and given.get("linux_banner", banners[0]) not in banners:
        return "its linux_banner is not where the image has the version string"
    exports = image.section("__ksymtab")
    if exports and given.get("__start___ksymtab", exports.address) != exports.address:
        return "its __start___ksymtab is not the start of the image's __ksymtab section"
    return init_text_contradiction(given, image, padding=4096)
