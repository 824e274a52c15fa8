"""Builds a Target from a kernel's files, once, and keeps it in the cache."""

import hashlib
from dataclasses import astuple
from functools import cache
from pathlib import Path

from rimm_compiler.os.linux import kallsyms
from rimm_compiler.paths import cache_dir
from rimm_compiler.target import btf, symbol_file
from rimm_compiler.target.compression import MAX_DECOMPRESSED
from rimm_compiler.target.elf import Bytes
from rimm_compiler.target.files import image_file, map_file, modules_folder
from rimm_compiler.target.image import FORMS, Image, read_image
from rimm_compiler.target.model import Target
from rimm_compiler.target.store import Stored, cached, sources_digest
from rimm_compiler.target.symbols import Entry, SymbolTable, elf_entries
from rimm_dsl.errors import RimmError

_XEN_SYMBOLS = {"__start_xen", "do_domctl", "xen_major_version"}


def load_target(
    kernel: Path | str, symbols: Path | str | None = None, modules: Path | str | None = None
) -> Target:
    """The Target of a bzImage, a vmlinux, a kernel package, or Xen's ELF, EFI or map file.

    `symbols` is a System.map or a saved /proc/kallsyms. `modules` is a folder of `.ko` files,
    by default those that came with the image.
    """
    image = image_file(Path(kernel))
    data = map_file(image)
    listing = None if symbols is None else _read_listing(Path(symbols))
    digest = hashlib.sha256(data).hexdigest()
    extra = "" if listing is None else hashlib.sha256(listing).hexdigest()[:16]
    key = "-".join(filter(None, (digest[:32], extra, _code_digest())))
    stored = cached(
        cache_dir("targets") / f"{key}.target",
        lambda: _build(data, str(kernel), digest, listing, str(symbols)),
    )
    return Target(key, stored, image, modules_folder(image, stored.facts["release"], modules))


@cache
def _code_digest() -> str:
    return sources_digest(Path(__file__).parent, Path(kallsyms.__file__).parent)


def _read_listing(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            listing = file.read(MAX_DECOMPRESSED + 1)
    except OSError as error:
        raise RimmError(f"cannot read {path}: {error.strerror}", "Check --symbols.") from error
    if len(listing) > MAX_DECOMPRESSED:
        raise RimmError(f"{path} is over the limit of 512 MiB", "Give a System.map.")
    return listing


def _read(data: Bytes, what: str, listing: bytes | None, source: str) -> tuple[Image, list[Entry]]:
    if symbol_file.is_symbol_file(data[:256]):
        entries = symbol_file.parse(data[:], what)
        if not _is_xen(entries):
            raise RimmError(
                f"{what} is a symbol file, not a kernel image",
                "Give it with --symbols, and the kernel's vmlinuz with --kernel.",
            )
        return Image(symbol_file.text_start(entries, what).address, bytearray(), []), entries
    image = read_image(data, what)
    entries = elf_entries(image.elf) if image.elf else []
    image.elf = None
    entries = entries or kallsyms.recover(image.memory, image.link_base)
    if listing is not None:
        entries = symbol_file.fit(symbol_file.parse(listing, source), source, image, entries)
    if not entries:
        raise RimmError(
            f"{what} has no symbols: it is stripped, and holds no kallsyms table of a known layout",
            "Give its System.map (for Xen, its map file) with --symbols.",
        )
    return image, entries


def _is_xen(entries: list[Entry]) -> bool:
    return any(entry.name in _XEN_SYMBOLS for entry in entries)


def _xen_release(image: Image, symbols: SymbolTable) -> str:
    """Xen has no version string, only functions that return each number."""
    numbers = []
    for symbol in (*symbols.lookup("xen_major_version"), *symbols.lookup("xen_minor_version")):
        start = symbol.address - image.link_base
        _, move_to_eax, operand = image.memory[start : start + 12].partition(b"\xb8")
        numbers += [str(operand[0])] if move_to_eax and operand else []
    return ".".join(numbers)


def _build(data: Bytes, what: str, digest: str, listing: bytes | None, source: str) -> Stored:
    image, entries = _read(data, what, listing, source)
    symbols = SymbolTable.of_image(entries, image.sections)
    banners = image.banners()
    if _is_xen(entries):
        os, banner, release = "xen", "", _xen_release(image, symbols)
    elif banners:
        # The image also holds a weak, earlier banner that the build has overridden.
        named = {symbol.address - image.link_base for symbol in symbols.lookup("linux_banner")}
        match = next((match for match in banners if match.start() in named), banners[-1])
        os, banner, release = "linux", match[0].decode(), match[1].decode()
    else:
        raise RimmError(f"{what} is neither Linux nor Xen", FORMS)
    ends = [s.address for s in symbols.lookup("_end")] or [s.end for s in image.sections]
    size = max(ends or [int(symbols.addresses[-1])]) - image.link_base
    types = b""
    for section in image.sections:
        if section.name == ".BTF":
            start = section.address - image.link_base
            types = btf.index_types(bytes(image.memory[start : start + section.size])).tobytes()
    facts = {
        "id": digest,
        "os": os,
        "release": release,
        "banner": banner,
        "link_base": image.link_base,
        "size": size,
        "align": image.align,
        "sections": [astuple(section) for section in image.sections],
    }
    tables: dict[str, bytes | bytearray] = {
        "memory": image.memory.rstrip(b"\0"),
        "symbols": symbols.rows.tobytes(),
        "names": "\n".join(symbols.row_names).encode(),
        "btf_index": types,
        **{name: offsets.tobytes() for name, offsets in vars(image.relocations).items()},
    }
    return Stored(facts, {name: memoryview(table) for name, table in tables.items()})
