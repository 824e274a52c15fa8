"""One kernel in each form that distributions ship, made by the tools that they use."""

import gzip
import io
import lzma
import random
import shutil
import tarfile
from pathlib import Path

import pytest

from kernel_packages import STUB, arch, deb, root_of, rpm, uki
from rimm_compiler.loading import kernel_files, load_target, one_kernel, separate_kernels
from rimm_compiler.target import archives
from rimm_dsl.errors import ErrorKind, RimmError
from tiny_kernels import SOURCE, bzimage, link, module

RELEASE, OTHER = "5.4.0-tiny", "5.4.1-tiny"


@pytest.fixture(scope="module")
def parts(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    link(folder, SOURCE.replace(RELEASE, OTHER))
    return {
        "image": bzimage((tiny / "vmlinux").read_bytes()),
        "module": module(folder),
        "other image": bzimage((folder / "vmlinux").read_bytes(), release=OTHER),
        "other module": module(folder, OTHER),
    }


@pytest.fixture(scope="module")
def forms(parts, tmp_path_factory):
    """Each form, under a name that does not tell what it is."""
    image, ko = parts["image"], parts["module"]
    folder, usr = tmp_path_factory.mktemp("forms"), f"usr/lib/modules/{RELEASE}"
    debian = {f"boot/vmlinuz-{RELEASE}": image, f"lib/modules/{RELEASE}/kernel/a.ko": ko}
    modules = {f"{usr}/kernel/a.ko.xz": lzma.compress(ko)}
    fedora = modules | {f"{usr}/vmlinuz": image, f"{usr}/.vmlinuz.hmac": b"0123"}
    suse = fedora | {f"boot/vmlinux-{RELEASE}.gz": gzip.compress(b"\x7fELF")}
    unified = uki(folder / "u", image).read_bytes()
    return {
        "deb": deb(folder / "a", debian),
        "zstd deb": deb(folder / "b", debian, "zstd"),
        "rpm": rpm(folder / "c", fedora),
        "xz rpm with a vmlinux": rpm(folder / "d", suse, "w1.xzdio"),
        "gzip rpm with a UKI": rpm(
            folder / "e", modules | {f"{usr}/virt.efi": unified}, "w1.gzdio"
        ),
        "arch": arch(folder / "f", fedora),
        "root": root_of(folder / "g", debian),
        "merged root": root_of(folder / "h", fedora | {"boot/vmlinuz-linux": image}),
        "image in a root": folder / "h" / usr / "vmlinuz",
        "root with a UKI": root_of(folder / "i", modules | {"efi/EFI/Linux/a.efi": unified}),
        "UKI in a root": folder / "i/efi/EFI/Linux/a.efi",
    }


@pytest.fixture
def split(parts, write, tmp_path):
    """The packages of two kernels, the first in three parts."""
    modules = f"usr/lib/modules/{RELEASE}"
    contents = {
        "image": {f"{modules}/vmlinuz.unsigned": parts["image"]},
        "a": {f"{modules}/kernel/a.ko": parts["module"]},
        "b": {f"{modules}/kernel/b.ko": parts["module"]},
        "other": {f"boot/vmlinuz-{OTHER}": parts["other image"]},
        "c": {f"lib/modules/{OTHER}/kernel/c.ko": parts["other module"]},
    }
    return {name: deb(tmp_path / f"{name}.deb", files) for name, files in contents.items()}


def test_every_form_gives_the_same_target(forms, parts, write):
    plain = load_target(write(parts["image"]))
    for name, path in forms.items():
        target = load_target(path)
        assert (target.id, target.key, target.module_names()) == (plain.id, plain.key, ["a"]), name
        assert target.module("a").release == RELEASE
        assert kernel_files(path).image.read_bytes() == parts["image"], name


@pytest.mark.parametrize("padding", [0, 1, 70_000])
def test_a_uki_gives_the_image_that_it_was_made_from(parts, kernel, write, tmp_path, padding):
    for image in (parts["image"], kernel.read_bytes()):
        found = kernel_files(uki(tmp_path / "uki", image + bytes(padding)))
        assert found.image.read_bytes() == image


def test_a_signed_kernel_keeps_its_signature_in_a_uki(kernel, write, tmp_path):
    image = bytearray(kernel.read_bytes())
    table = int.from_bytes(image[0x3C:0x40], "little") + 24 + 112 + 4 * 8
    image[table : table + 8] = (len(image) | 64 << 32).to_bytes(8, "little")
    image += b"signature".ljust(64, b"\0")
    assert kernel_files(uki(tmp_path / "uki", image + bytes(999))).image.read_bytes() == image


def test_a_file_that_is_cut_short_anywhere_is_refused(forms, write, refusal):
    for name in ("deb", "zstd deb", "rpm", "xz rpm with a vmlinux", "gzip rpm with a UKI", "arch"):
        whole = forms[name].read_bytes()
        for length in (20, 100, len(whole) // 2, len(whole) - 200, len(whole) - 3):
            message = refusal(write(whole[:length]), kind=ErrorKind.DAMAGED)
            assert "truncated" in message, (name, length)
    whole = forms["UKI in a root"].read_bytes()
    for length in (100, 2000, whole.index(b"HdrS") + 999):
        assert "truncated" in refusal(write(whole[:length]), kind=ErrorKind.DAMAGED)


def test_a_damaged_package_never_raises_anything_else(forms, write):
    rng, refused = random.Random(1), 0
    for name in ("deb", "rpm", "arch", "UKI in a root"):
        for _ in range(15):
            damaged = bytearray(forms[name].read_bytes())
            damaged[rng.randrange(min(len(damaged), 9000))] ^= 1 << rng.randrange(8)
            try:
                assert load_target(write(damaged)).release == RELEASE
            except RimmError:
                refused += 1
    assert refused > 10


def test_the_parts_of_a_split_kernel_are_one_kernel(split):
    image, a, b = split["image"], split["a"], split["b"]
    assert load_target(image).module_names() == []
    assert load_target([a, image, b]).module_names() == ["a", "b"]
    assert load_target(one_kernel([image, b, a])).module_names() == ["a", "b"]
    assert load_target(image, modules=b).module_names() == ["b"]
    assert load_target([kernel_files(image).image, a]).module_names() == ["a"]
    assert one_kernel([image, image]) == image
    empty = deb(image.with_name(f"linux-image-{RELEASE}_1.deb"), {"usr/share/doc/a": b"a"})
    assert load_target([empty, image, a]).module_names() == ["a"]


def test_packages_of_several_kernels_sort_themselves(split):
    paths = separate_kernels([split[name] for name in ("c", "image", "other", "a")])
    found = [(target.release, target.module_names()) for target in map(load_target, paths)]
    assert found == [(RELEASE, ["a"]), (OTHER, ["c"])]


def test_packages_are_found_in_a_folder_and_beside_the_images(split, tmp_path, refusal):
    (folder := tmp_path / "downloads").mkdir()
    for name, saved in (("image", "linux-binary"), ("a", "linux-modules"), ("b", "more")):
        shutil.copy(split[name], folder / f"{saved}-{RELEASE}_1_amd64.deb")
    shutil.copy(split["c"], folder / f"linux-modules-{OTHER}_1_amd64.deb")
    assert load_target(folder).module_names() == ["a", "b"]
    assert load_target(split["image"], modules=folder).module_names() == ["a", "b"]
    assert load_target(next(folder.glob("linux-binary*"))).module_names() == ["a"]
    shutil.copy(split["other"], folder)
    assert "holds 2 kernels" in refusal(folder)


def test_a_wrong_package_is_refused(split, tmp_path, refusal):
    assert f"the modules of {RELEASE}" in refusal(split["a"], kind=ErrorKind.NOT_FOUND)
    assert f"built for {OTHER}" in refusal([split["image"], split["c"]])
    assert f"built for {OTHER}" in refusal(split["image"], modules=split["c"])
    assert "holds no modules" in refusal(split["image"], modules=split["other"])
    assert "are 2 kernels" in refusal([split["image"], split["other"]])
    headers = rpm(tmp_path / "headers", {"usr/src/vmlinux.h": b"int a;"})
    assert "holds no kernel image" in refusal([split["image"], headers], kind=ErrorKind.NOT_FOUND)
    arm = deb(tmp_path / "arm", {"boot/vmlinuz-6.1.0-1-arm64": bytes(0x38) + b"ARMd" + bytes(99)})
    assert f"{arm} is built for arm64" in refusal(arm, kind=ErrorKind.UNSUPPORTED)
    assert "EFI program, but not a kernel" in refusal(STUB)
    assert "holds no x86 kernel" in refusal(uki(tmp_path / "uki", b"nothing"))


def test_a_root_with_several_kernels_names_them(parts, write, tmp_path, refusal):
    write(parts["image"], "root/boot/vmlinuz-a")
    (tmp_path / "root/boot/vmlinuz-b").symlink_to(write(parts["other image"], "outside"))
    assert load_target(tmp_path / "root").release == RELEASE
    write(parts["other image"], "root/boot/vmlinuz-c")
    message = refusal(tmp_path / "root")
    assert f"{RELEASE}  {tmp_path}/root/boot/vmlinuz-a" in message and OTHER in message


def tar(*entries):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, kind, content in entries:
            entry = tarfile.TarInfo(name)
            entry.type, is_file = kind, kind == tarfile.REGTYPE
            entry.size, entry.linkname = (len(content), "") if is_file else (0, content)
            archive.addfile(entry, io.BytesIO(content) if is_file else None)
    return data.getvalue()


def test_nothing_in_a_package_writes_or_points_outside_its_folder(parts, write, tmp_path):
    outside, ko = write(parts["module"], "outside/kept.ko"), parts["module"]
    modules, before = f"lib/modules/{RELEASE}", outside.stat()
    package = tar(
        ("boot/vmlinuz-1", tarfile.REGTYPE, parts["image"]),
        (f"{modules}/through", tarfile.SYMTYPE, str(outside.parent)),
        (f"{modules}/through/kept.ko", tarfile.REGTYPE, ko),
        (f"{modules}/soft.ko", tarfile.SYMTYPE, str(outside)),
        (f"{modules}/hard.ko", tarfile.LNKTYPE, str(outside)),
        (f"{modules}/pipe.ko", tarfile.FIFOTYPE, ""),
        (f"{modules}/../../../../../outside/up.ko", tarfile.REGTYPE, ko),
        (f"{outside.parent}/absolute.ko", tarfile.REGTYPE, ko),
    )
    assert load_target(write(package)).module_names() == ["kept"]
    assert list(outside.parent.iterdir()) == [outside]
    assert (outside.stat().st_ctime_ns, outside.stat().st_nlink) == (before.st_ctime_ns, 1)
    assert not any(map(Path.is_symlink, (tmp_path / "cache").rglob("*")))


def test_a_package_that_expands_past_the_limit_leaves_nothing(
    parts, write, tmp_path, monkeypatch, refusal
):
    monkeypatch.setattr(archives, "MAX_UNPACKED", 1 << 20)
    image = ("boot/vmlinuz-1", tarfile.REGTYPE, parts["image"])
    declared = tar(image, ("zeros", tarfile.REGTYPE, bytes(2 << 20)))
    for package in (declared, tar(image) + gzip.compress(bytes(2 << 20))):
        assert "over the limit" in refusal(write(package), kind=ErrorKind.LIMIT)
    assert not list((tmp_path / "cache/packages").rglob("images"))
