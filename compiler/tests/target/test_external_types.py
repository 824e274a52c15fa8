"""`--types`: types for a kernel that was built with none, and types of another build."""

import gzip
import subprocess

import pytest

from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.loading import load_target
from rimm_compiler.os.linux.image.bzimage import payload_of
from rimm_compiler.target.compression import decompress
from rimm_dsl.errors import ErrorKind
from tiny_kernels import SOURCE, bzimage, link, module

TYPES = """
struct task_struct { long before[BEFORE]; struct task_struct *real_parent; char comm[16]; }
    init_task = { .real_parent = &init_task, .comm = "swapper" };
struct module { char name[56]; } one_module = { "a" };
"""


def build(folder, before=3):
    folder.mkdir(exist_ok=True)
    link(folder, SOURCE + TYPES, f"-DBEFORE={before} -g")
    subprocess.run(["strip", "-g", "vmlinux", "-o", "plain"], cwd=folder, check=True)
    subprocess.run(["pahole", "--btf_encode_detached=btf", "vmlinux"], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("built"))


def test_each_form_of_types(built, write, tmp_path):
    image = write(bzimage((built / "plain").read_bytes()), "vmlinuz")
    subprocess.run(["bsdtar", "-cJf", tmp_path / "archive", "btf"], cwd=built, check=True)
    with_btf = write((built / "vmlinux").read_bytes(), "with_btf")
    subprocess.run(["objcopy", "-g", f"--add-section=.BTF={built}/btf", with_btf], check=True)
    packed = write(gzip.compress((built / "vmlinux").read_bytes()))
    bare = load_target(image)
    for types in (built / "btf", built / "vmlinux", with_btf, packed, tmp_path / "archive"):
        target = load_target(image, types=types)
        assert target.types.offsetof("task_struct.comm") == 32
        assert (target.id, target.key != bare.key) == (bare.id, True)
    assert not load_target(image).has_types


@pytest.mark.parametrize("form", ["btf", "vmlinux"])
def test_types_that_the_image_contradicts(built, write, tmp_path, refusal, form):
    other = build(tmp_path / "other", before=4)
    message = refusal(built / "plain", types=other / form)
    assert "from another build: its task_struct.comm is not where" in message


def test_a_vmlinux_with_another_build_id(write, tmp_path, refusal):
    def with_id(letter):
        note = f'.long 4, 20, 3; .asciz \\"GNU\\"; .fill 20, 1, {ord(letter)}'
        source = f'asm(".pushsection .id, \\"a\\", @note; {note}; .popsection");'
        (folder := tmp_path / letter).mkdir()
        link(folder, SOURCE + TYPES + source, "-DBEFORE=1 -g")
        return folder / "vmlinux"

    one, two = with_id("a"), with_id("b")
    assert load_target(one, types=one).has_types
    assert "does not have its build id" in refusal(one, types=two)


def test_types_that_the_modules_contradict(built, write, tmp_path, refusal):
    def modules(size):
        source = f'char this[{size}] __attribute__((section(".gnu.linkonce.this_module")));'
        return write(module(tmp_path, source=source), f"{size}/a.ko").parent

    assert load_target(built / "plain", modules=modules(56), types=built / "btf").has_types
    message = refusal(built / "plain", modules=modules(64), types=built / "btf")
    assert "its struct module has 56 bytes" in message


def test_files_that_hold_no_types(built, write, tmp_path, monkeypatch, refusal):
    image, whole = built / "plain", (built / "btf").read_bytes()
    assert "neither BTF nor DWARF" in refusal(image, types=image)
    assert "neither BTF nor a vmlinux" in refusal(image, types=write(b"struct a { int b; };"))
    assert "ends early" in refusal(image, types=write(whole[:-9]), kind=ErrorKind.DAMAGED)
    assert "--types" in refusal(image, types=tmp_path / "absent", kind=ErrorKind.NOT_FOUND)
    monkeypatch.setenv("PATH", "")
    assert "pahole" in refusal(image, types=built / "vmlinux", kind=ErrorKind.TOOL)


def btf_of(image):
    target = load_target(image)
    section = target.section(".BTF")
    return target.read(section.address, section.size)


def test_a_real_kernel_takes_its_own_types_and_no_others(kernel, kernel_612, tmp_path, refusal):
    vmlinux = decompress(payload_of(kernel.read_bytes(), ""), "")
    before, _, after = vmlinux.rpartition(b"\0.BTF\0")
    (image := tmp_path / "vmlinux").write_bytes(before + b"\0.OFF\0" + after)
    (own := tmp_path / "own").write_bytes(btf_of(kernel))
    (other := tmp_path / "other").write_bytes(btf_of(kernel_612))
    loop = load_target(kernel).module("loop").elf
    (of_module := tmp_path / "loop").write_bytes(loop.content(loop.section(".BTF")))
    assert not load_target(image).has_types
    target = load_target(image, modules=kernel.parent / "modules", types=own)
    assert target.types.sizeof("module") == load_target(kernel).types.sizeof("module")
    assert "from another build" in refusal(image, types=other)
    assert "from another build" in refusal(kernel, types=other)
    assert "types of a module" in refusal(image, types=of_module)


@pytest.mark.full
@pytest.mark.parametrize("series", ["5.10", "6.12", "6.16", "6.18", "newest"])
def test_no_kernel_contradicts_its_own_types(series, tmp_path):
    image = fetch_kernel(f"{series}-cloud")
    (tmp_path / "btf").write_bytes(btf_of(image))
    assert load_target(image, types=tmp_path / "btf").types.has("task_struct.comm")
