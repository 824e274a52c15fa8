"""Every form of input, and the message for each that cannot be used."""

import bz2
import gzip
import io
import lzma
import os
import struct
import tarfile

import pytest
import zstandard

from rimm_compiler.loading import kernel_files, load_target
from rimm_compiler.target import Types, compression
from rimm_dsl.errors import RimmError
from tiny_kernels import BASE, PACKERS, SOURCE, bzimage, link


def package(files, ending=".zst", packer=zstandard.compress):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    body = packer(data.getvalue())
    header = f"!<arch>\n{'data.tar' + ending:48}{len(body):<10}`\n"
    return header.encode() + body + b"\n" * (len(body) % 2)  # `ar` pads a member of odd size


@pytest.mark.parametrize("packer", PACKERS)
def test_each_compression(tiny, write, packer, refusal):
    whole = bzimage((tiny / "vmlinux").read_bytes(), PACKERS[packer])
    target = load_target(write(whole))
    assert (target.name, target.link_base) == ("Linux 5.4.0-tiny", BASE)
    assert target.read(target.symbols.address("counter"), 4) == b"\7\0\0\0"
    assert "truncated" in refusal(write(whole[:-30]))
    cut = bzimage((tiny / "vmlinux").read_bytes(), lambda data: PACKERS[packer](data)[:-40])
    assert "truncated" in refusal(write(cut))


def test_vmlinux_gives_sizes_and_relocations(tiny, write):
    target = load_target(tiny / "vmlinux")
    counter, pointer = target.symbols.get("counter"), target.symbols.get("pointer")
    assert (counter.size, counter.section) == (4, ".data")
    assert target.relocated(pointer.address + 7, pointer.address + 8)
    assert not target.relocated(counter.address, counter.address + 4)
    assert target.is_writable(counter.address, counter.address + 1)
    assert not target.is_writable(BASE, BASE + 1)
    with pytest.raises(RimmError, match=r"no BTF(.|\n)*CONFIG_DEBUG_INFO_BTF"):
        target.types.sizeof("module")


@pytest.mark.parametrize(
    ("ending", "packer"),
    [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)],
)
def test_each_compression_of_a_package(tiny, write, ending, packer, refusal):
    files = {"./boot/vmlinuz-5.4.0-tiny": bzimage((tiny / "vmlinux").read_bytes())}
    whole = package(files, ending, packer)
    # A signed package has one more member after its data.
    assert load_target(write(whole + b"_gpgbuilder")).name == "Linux 5.4.0-tiny"
    assert "truncated or damaged" in refusal(write(whole[:600]))


def test_a_package_brings_its_modules_and_nothing_else(tiny, kernel, write, tmp_path, refusal):
    module = kernel_files(kernel).module_files["dummy"].read_bytes()
    release = b"vermagic=" + kernel_files(kernel).release.encode()
    files = {
        "./boot/vmlinuz-5.4.0-tiny": bzimage((tiny / "vmlinux").read_bytes()),
        "./lib/modules/x/net/dummy.ko": module.replace(
            release, b"vermagic=5.4.0-tiny".ljust(len(release))
        ),
        "./lib/modules/x/../../../../escaped.ko": b"",
    }
    assert load_target(write(package(files))).module_names() == ["dummy"]
    assert not list(tmp_path.rglob("escaped.ko"))
    assert "holds no kernel image" in refusal(write(package({"./usr/share/doc/x": b""})))
    assert "truncated or damaged" in refusal(write(package(files)[:-200]))


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.replace("ffffffff81", "0xFFFFFFFF81").encode("utf-16"),
        lambda text: (text.replace("ff81", "ff9a") + "ffffffffc0001000 t x\t[dummy]\n").encode(),
    ],
    ids=["System.map", "BOM and CRLF", "UTF-16 and capitals", "slid kallsyms"],
)
def test_symbol_files_as_people_save_them(tiny, write, save):
    target = load_target(tiny / "stripped", write(save((tiny / "map").read_text())))
    expected = {(s.name, s.address) for s in load_target(tiny / "vmlinux").symbols}
    assert {(s.name, s.address) for s in target.symbols} == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ffffffffffffffff B The real System.map is in the linux-image-dbg\n", "placeholder"),
        (b"0000000000000000 T _text\n0000000000000000 T work\n", "kptr_restrict"),
        (b"ffffffff81000000 T _text\n<html>\n", "file:2: expected `address type name`"),
        (b"ffffffff81000000 T work\n", "not a whole map"),
        (b"", "holds no symbols"),
    ],
)
def test_unusable_symbol_files(tiny, write, content, message, refusal):
    assert message in refusal(tiny / "stripped", write(content))


@pytest.mark.parametrize("image", ["vmlinux", "stripped"])
def test_symbols_from_another_build(tiny, write, tmp_path, image, refusal):
    other = link(tmp_path, "const char a[40] = {1}; void first(void) {}" + SOURCE)
    assert "from another build" in refusal(tiny / image, write(other.encode()))


def test_a_kernel_without_data_symbols_says_so(tiny, write):
    lines = [line for line in (tiny / "map").read_text().splitlines(True) if " T " in line]
    target = load_target(tiny / "stripped", write("".join(lines).encode()))
    assert "CONFIG_KALLSYMS_ALL" in target.missing_symbol_hint()


def test_unusable_images(tiny, write, tmp_path, monkeypatch, refusal):
    elf = (tiny / "vmlinux").read_bytes()
    assert "arm64" in refusal(write(elf[:18] + b"\xb7\0" + elf[20:]))
    assert "arm64" in refusal(write(gzip.compress(bytes(0x38) + b"ARMd" + bytes(99))))
    assert "32-bit x86" in refusal(write(bzimage(elf, is_64_bit=False)))
    assert "truncated" in refusal(write(elf[:5000]))
    assert "--symbols" in refusal(tiny / "stripped")
    assert "is a symbol file" in refusal(tiny / "map")
    assert "not a kernel" in refusal("/bin/true")
    assert "is empty" in refusal(write(b""))
    assert "not a file" in refusal("/dev/null")
    assert "folder with no kernel" in refusal(write(b"text", "folder/notes").parent)
    assert "No such file" in refusal(tmp_path / "absent")
    with write(b"").open("wb") as sparse:
        sparse.truncate((2 << 30) + 1)
    assert "2 GiB" in refusal(tmp_path / "file")
    monkeypatch.setattr(compression, "MAX_DECOMPRESSED", 1 << 20)
    for packer in PACKERS.values():
        assert "limit of 1 MiB" in refusal(write(bzimage(bytes(2 << 20), packer)))


def test_modules_of_another_kernel_are_refused(tiny, kernel, write, refusal):
    folder = kernel.parent / "modules"
    assert "are built for 6.1" in refusal(tiny / "vmlinux", None, folder)


def test_a_xen_map_is_a_target_by_itself(write):
    lines = b"0xffff82d040200000 T _stext\n0xffff82d040200040 t setup.c#__start_xen\n"
    target = load_target(write(lines + b"0xffff82d040400000 B _end\n"))
    assert (target.os, target.size, target.has_image) == ("xen", 2 << 20, False)
    assert target.symbols.address("__start_xen") == 0xFFFF82D040200040


def test_a_damaged_cache_entry_is_rebuilt(tiny, write, tmp_path):
    expected = load_target(tiny / "vmlinux").read(BASE, 8)
    (entry,) = (tmp_path / "cache/targets").glob("*.target")
    entry.write_bytes(entry.read_bytes().replace(expected, bytes(8)))
    assert load_target(tiny / "vmlinux").read(BASE, 8) == expected


def test_a_new_cache_entry_drops_those_that_are_no_longer_used(tiny, write, tmp_path):
    load_target(tiny / "vmlinux")
    (used,) = (tmp_path / "cache/targets").glob("*.target")
    (unused := used.with_stem("unused")).write_bytes(used.read_bytes())
    for entry in (used, unused):
        os.utime(entry, (0, 0))
    load_target(tiny / "vmlinux")
    load_target(write((tiny / "vmlinux").read_bytes() + b"another build"))
    assert (used.exists(), unused.exists()) == (True, False)


def test_a_section_past_the_last_address_is_refused(tiny, write, refusal):
    elf = bytearray((tiny / "vmlinux").read_bytes())
    (headers,) = struct.unpack_from("<Q", elf, 40)
    struct.pack_into("<Q", elf, headers + 64 + 16, 2**64 - 1)
    assert "do not fit the address space" in refusal(write(elf))


@pytest.mark.parametrize(
    "inner",
    [(0, 3 << 24, 0, 2, 2, 4), (0, 2 << 24, 2), (0, 8 << 24, 2), (0, 4 << 24 | 1, 8, 0, 2, 0)],
    ids=["array", "pointer", "typedef", "anonymous struct"],
)
def test_a_type_that_is_made_of_itself_is_refused(inner):
    name = 0 if inner[1] >> 24 == 4 else 1
    with pytest.raises(RimmError, match="damaged"):
        str(types_of(1, 4 << 24 | 1, 8, name, 2, 0, *inner).field("a.a").type)


def test_a_bitfield_of_no_size_is_an_empty_field():
    assert types_of(1, 0x84 << 24 | 1, 8, 1, 0, 3 << 24).sizeof("a.a") == 0


def test_a_type_may_have_more_members_than_16_bits_count():
    values = [word for number in range(70_000) for word in (1, number)]
    types = types_of(0, 6 << 24 | 70_000, 4, *values, 1, 4 << 24, 24)
    assert (types.enum_value("a"), types.sizeof("a")) == (69_999, 24)


def test_the_kinds_that_place_inlined_functions_are_passed_over():
    places = (0, 20 << 24 | 2, 8, 9, 9, 9, 0, 21 << 24 | 1, 0, 1, 0, 22 << 24 | 1, 0, 9, 9, 9)
    assert types_of(*places, 1, 4 << 24, 24).sizeof("a") == 24


def test_an_unknown_kind_is_passed_over_only_if_its_size_is_stated():
    words = (0, 36 << 24 | 2, 0, *[9] * 5, 1, 4 << 24, 24)
    assert types_of(*words, sizes=bytes(4 * 36) + bytes([4, 8, 0, 0])).sizeof("a") == 24
    with pytest.raises(RimmError, match="unknown kind 36"):
        types_of(*words)


def types_of(*words, sizes=b""):
    end = 4 * len(words)
    places = [0, end, end + len(sizes), 3, *([end, len(sizes)] if sizes else [])]
    header = struct.pack(f"<HBBI{len(places)}I", 0xEB9F, 1, 0, 8 + 4 * len(places), *places)
    return Types(header + struct.pack(f"<{len(words)}I", *words) + sizes + b"\0a\0")
