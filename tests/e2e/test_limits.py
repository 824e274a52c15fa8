"""Each limit on input, met by the real command under a cap on memory and CPU time.

The caps are generous: they catch a command that reads or expands all of an input before it refuses.
"""

import bz2
import gzip
import lzma
import os
import struct
import tarfile
import zlib

import lz4.block
import lz4.frame
import pytest
import zstandard

from harness import rimm
from rimm_compiler import api
from rimm_compiler.lowering import limits
from rimm_compiler.os.linux.image.bzimage import payload_of
from rimm_compiler.target.compression import decompress
from rimm_registry import archive

MIB, GIB = 1 << 20, 1 << 30
CHECK = "check idtr { measure register(idtr) }\n"
MANIFEST = '[pack]\nname = "large"\nversion = "1.0.0"\n'


@pytest.fixture
def capped(tmp_path):
    def run(*arguments, status=0, memory=512 * MIB, seconds=60, env=None):
        caps = ["prlimit", f"--data={memory}", f"--cpu={seconds}", "--core=0"]
        return rimm(*arguments, status=status, cwd=tmp_path, env=env, under=caps)

    return run


def sparse(path, size, start=b""):
    path.write_bytes(start)
    os.truncate(path, size)
    return path


def padded(size):
    return CHECK + "#" * (size - len(CHECK))


def nested(depth, around="({})"):
    """The Check's braces and the call's brackets are two of the levels."""
    text = "1"
    for _ in range(depth - 2):
        text = around.format(text)
    return f"check c {{ measure msr({text}) }}"


def loop(count):
    return f'for n in 0 .. {count} {{ check "c${{n}}" {{ measure register(idtr) }} }}'


SOURCES_PAST = {
    "one byte too many": (lambda: padded(4 * MIB + 1), "4 MiB"),
    "one level too many": (lambda: nested(65), "limit of 64"),
    "a file full of brackets": (lambda: "let a = " + "(" * (4 * MIB - 8), "limit of 64"),
    "a file full of minus signs": (lambda: "let a = " + "-" * (4 * MIB - 9) + "1", "limit of 64"),
    "a file full of members": (lambda: "let a = x" + ".a" * (2 * MIB - 5), "limit of 64"),
    "a file full of blocks": (lambda: "for n in [1] {" * (4 * MIB // 14), "limit of 64"),
    "a file full of numbers": (lambda: "let a = [" + "1,\n" * MIB + "]", "1,200,000 tokens"),
    "one Check too many": (lambda: loop(100_001), "100,000 Checks"),
    "loops in loops": (
        lambda: 'for a in 0 .. 99999 { for b in 0 .. 99999 { check "c${a}_${b}" {} } }',
        "100,000 Checks",
    ),
}


@pytest.mark.parametrize("case", SOURCES_PAST)
def test_a_source_past_a_limit(capped, tmp_path, case):
    make, limit = SOURCES_PAST[case]
    (tmp_path / "a.rimm").write_text(make())
    assert limit in capped("check", "a.rimm", status=1).output


@pytest.mark.parametrize("verb", ["check", "fmt"])
def test_a_huge_source_is_not_read(capped, tmp_path, verb):
    assert "4 MiB" in capped(verb, sparse(tmp_path / "a.rimm", 8 * GIB), status=1).output


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: padded(4 * MIB), id="4 MiB"),
        pytest.param(lambda: nested(64), id="64 levels"),
        pytest.param(lambda: loop(100_000), id="100,000 Checks", marks=pytest.mark.full),
    ],
)
def test_a_source_at_a_limit_compiles(capped, tmp_path, kernel, make):
    (tmp_path / "a.rimm").write_text(make())
    capped("compile", "a.rimm", "--kernel", kernel, "-o", "out", memory=2 * GIB, seconds=300)
    assert (tmp_path / "out").read_bytes().startswith(b"RIMMBNDL")


def repeated(head, piece, count):
    """A gzip stream of `head` and then `count` times `piece`, which compresses `piece` once."""
    packer = zlib.compressobj(wbits=zlib.MAX_WBITS | 16)
    start, more = (packer.compress(x) + packer.flush(zlib.Z_FULL_FLUSH) for x in (head, piece))
    return start + more * count


def header(name, size=0, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def pack_of(files, size):
    """A pack of so many files and bytes in all."""
    content = {"pack.toml": MANIFEST.encode(), "checks.rimm": CHECK.encode()}
    content |= {f"{n}.txt": b"" for n in range(files - 3)}
    return content | {"zeros": bytes(size - len(MANIFEST + CHECK))}


ARCHIVES_PAST = {
    "one byte too many": (lambda: archive.build(pack_of(3, 64 * MIB + 1)), "64 MiB"),
    "one file too many": (lambda: archive.build(pack_of(2001, MIB)), "2,000 files"),
    "8 GiB of zeros": (lambda: repeated(header("a", 8 * GIB), bytes(MIB), 8192), "64 MiB"),
    "a name of 8 GiB": (
        lambda: repeated(header("a", 8 * GIB, tarfile.GNUTYPE_LONGNAME), b"a" * MIB, 8192),
        "64 MiB",
    ),
    "a parent folder": (lambda: gzip.compress(header("../a.rimm")), "leaves its folder"),
    "a link": (lambda: gzip.compress(header("a.rimm", 0, tarfile.SYMTYPE)), "holds a link"),
    "a device": (lambda: gzip.compress(header("a.rimm", 0, tarfile.CHRTYPE)), "not a plain file"),
}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """Its folder, and the environment of its operator."""
    folder = tmp_path_factory.mktemp("registry")
    env = {"RIMM_KEYS": folder / "keys", "RIMM_CACHE": folder / "cache"}
    rimm("registry", "init", folder / "community", env=env)
    return folder / "community", env


@pytest.mark.parametrize("case", ARCHIVES_PAST)
def test_an_archive_past_a_limit(capped, tmp_path, registry, case):
    (make, limit), (folder, env) = ARCHIVES_PAST[case], registry
    (tmp_path / "a.rimmpack").write_bytes(make())
    assert limit in capped("publish", "a.rimmpack", "--registry", folder, status=2, env=env).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.rimmpack"]


def test_a_huge_archive_or_folder_is_not_read(capped, tmp_path, registry):
    folder, env = registry
    huge = sparse(tmp_path / "a.rimmpack", 8 * GIB, gzip.compress(b""))
    assert "64 MiB" in capped("publish", huge, "--registry", folder, status=2, env=env).stderr
    archive.write_folder(tmp_path / "large", pack_of(3, MIB))
    sparse(tmp_path / "large/zeros", 8 * GIB)
    assert "64 MiB" in capped("pack", "large", status=2).stderr


def test_a_pack_at_both_limits_is_published_and_installed(capped, tmp_path, registry):
    (folder, env), content = registry, pack_of(2000, 64 * MIB)
    archive.write_folder(tmp_path / "source", content)
    capped("publish", "source", "--registry", folder, env=env, memory=GIB)
    capped(
        "add", "large", "--registry", folder, "--root", folder / "root.json", env=env, memory=GIB
    )
    assert archive.read_folder(tmp_path / "rimm_packs/large@1.0.0") == content


def streamed(packer, size):
    pieces = [packer.compress(bytes(min(MIB, size - at))) for at in range(0, size, MIB)]
    return b"".join([*pieces, packer.flush()])


def lz4_frame(size):
    packer = lz4.frame.LZ4FrameCompressor()
    return packer.begin() + streamed(packer, size)


def lz4_legacy(size):
    block = lz4.block.compress(bytes(8 * MIB), store_size=False)
    return b"\x02\x21\x4c\x18" + (struct.pack("<I", len(block)) + block) * -(-size // (8 * MIB))


PACKERS = {
    "gzip": lambda size: repeated(b"", bytes(MIB), -(-size // MIB)),
    "zstd": lambda size: streamed(zstandard.ZstdCompressor(1).compressobj(), size),
    "lz4": lz4_legacy,
    "lz4 frame": lz4_frame,
    "bzip2": lambda size: streamed(bz2.BZ2Compressor(1), size),
    "xz": lambda size: streamed(lzma.LZMACompressor(preset=0), size),
    "lzma": lambda size: streamed(lzma.LZMACompressor(lzma.FORMAT_ALONE, preset=0), size),
}


def bzimage(payload):
    setup = bytearray(1024)
    setup[0x1F1], setup[0x236], setup[0x202:0x208] = 1, 1, b"HdrS\x0d\x02"
    struct.pack_into("<II", setup, 0x248, 0, len(payload) + 4)
    return bytes(setup) + payload + bytes(4)


@pytest.fixture
def target(capped, tmp_path):
    def run(image, *flags, status=2, memory=1536 * MIB):
        if isinstance(image, bytes):
            (tmp_path / "image").write_bytes(image)
            image = "image"
        env = {"RIMM_CACHE": tmp_path / "cache"}
        return capped("target", "--kernel", image, *flags, status=status, memory=memory, env=env)

    return run


@pytest.mark.parametrize(
    ("packer", "size"),
    [
        *((name, 2 * GIB) for name in ("gzip", "zstd", "lz4", "lz4 frame")),
        *((name, 512 * MIB + 1) for name in ("zstd", "xz")),
        *(pytest.param(name, 2 * GIB, marks=pytest.mark.full) for name in ("bzip2", "xz", "lzma")),
    ],
)
def test_a_kernel_that_decompresses_past_the_limit(target, packer, size):
    assert "limit of 512 MiB" in target(bzimage(PACKERS[packer](size))).stderr


def test_a_stream_that_asks_for_a_huge_dictionary(target):
    stream = lzma.compress(b"", lzma.FORMAT_ALONE)
    assert "limit" in target(bzimage(stream[:1] + struct.pack("<I", 3 * GIB) + stream[5:])).stderr


def test_a_kernel_past_the_limit_on_disk(target, tmp_path):
    image = sparse(tmp_path / "image", 2 * GIB + 1)
    assert "limit of 2 GiB" in target(image, memory=256 * MIB).stderr


def test_a_file_within_the_limit_that_is_no_kernel_is_not_copied(target, tmp_path):
    assert "not a kernel" in target(sparse(tmp_path / "image", 2 * GIB), memory=256 * MIB).stderr


def test_a_kernel_at_the_limit_on_disk_loads(target, tmp_path, kernel):
    image = sparse(tmp_path / "image", 2 * GIB, kernel.read_bytes())
    assert "Linux 6.1" in target(image, status=0).stdout


def test_a_kernel_at_the_limit_when_decompressed_loads(target, kernel):
    vmlinux = decompress(payload_of(kernel.read_bytes(), ""), "")
    image = zstandard.compress(vmlinux.ljust(512 * MIB, b"\0"), 1)
    assert "Linux 6.1" in target(image, status=0).stdout


def deb(name, body):
    return b"!<arch>\n" + f"{name:48}{len(body):<10}`\n".encode() + body


PACKAGES_PAST = {
    "a huge image": (
        lambda: deb("data.tar.gz", repeated(header("boot/vmlinuz-1", 3 * GIB), bytes(MIB), 3072)),
        "limit of 2 GiB",
    ),
    "a huge name": (
        lambda: deb(
            "data.tar.gz",
            repeated(header("a", 3 * GIB, tarfile.GNUTYPE_LONGNAME), b"a" * MIB, 3072),
        ),
        "header too large",
    ),
    "endless files": (
        lambda: deb("data.tar.gz", repeated(b"", header("a") * 2048, 8192)),
        "limit of 100,000 files",
    ),
}


@pytest.mark.parametrize("case", PACKAGES_PAST)
def test_a_package_past_a_limit(target, case):
    make, limit = PACKAGES_PAST[case]
    assert limit in target(make(), memory=512 * MIB).stderr


def test_running_out_of_memory_is_an_error_like_any_other(target):
    image = bzimage(PACKERS["zstd"](500 * MIB))
    assert "not enough memory" in target(image, memory=256 * MIB).stderr


def test_a_huge_module_or_symbol_file_is_not_read(target, tmp_path, kernel):
    huge = sparse(tmp_path / "huge.ko", 8 * GIB)
    assert "limit of 512 MiB" in target(kernel, "--symbols", huge).stderr
    assert "limit of 512 MiB" in target(kernel, "--modules", tmp_path, "huge::*", status=1).output


@pytest.mark.lab
def test_a_bin_and_a_result_of_64_kib(capped, tmp_path, kernel, snapshot, monkeypatch):
    def ranges(count):
        return f"[0x1000 * n .. 0x1000 * n + 1 for n in 1 .. {count}]"

    within = f"[@_stext .. @_etext] + {ranges(4000)}"

    (tmp_path / "a.rimm").write_text(
        f"check fits {{ measure pointers(@sys_call_table, count: 8, within: {within}) }}\n"
        # Unlike those of `pointers`, these ranges must all go into one Task.
        f"check too_large {{ measure table(idtr, ignore: {ranges(4097)}) }}\n"
        # Its digests fill a Result several times over.
        "check many_results { measure memory(@_stext, length: 12MiB) }\n"
    )
    refusal = capped("check", "a.rimm", "--kernel", kernel, status=1, memory=2 * GIB)
    assert (refusal.stdout + refusal.stderr).count(f"the limit is {limits.MAX_TASK_BYTES:,}") == 1

    # The runtime holds the limit too, for a Bundle whose compiler did not.
    monkeypatch.setattr(limits, "MAX_TASK_BYTES", MIB)
    api.compile(tmp_path / "a.rimm", api.load_target(kernel)).write(tmp_path / "a.bundle")
    place = ["--snapshot", snapshot, "--oracle", "oracle", "--json"]
    checks = capped("scan", "a.bundle", *place, status=2, memory=2 * GIB, seconds=300).checks
    assert (checks["fits"]["status"], checks["many_results"]["status"]) == (
        "unchanged",
        "baselined",
    )
    assert checks["too_large"]["status"] == "error"
    assert "does not fit in a Bin of 64 KiB" in checks["too_large"]["reason"]
