"""A folder with many kernels, each in another form."""

import pytest

from kernel_packages import deb, root_of, rpm, uki
from rimm_compiler.loading import kernel_files
from rimm_dsl.errors import RimmError
from rimmkit import list_kernels
from tiny_kernels import SOURCE, bzimage, link, module


@pytest.fixture
def build(tmp_path, write):
    """Makes a kernel of a release, and gives its image and a module."""

    def build(release):
        (work := tmp_path / f"build-{release}").mkdir()
        link(work, SOURCE.replace("5.4.0-tiny", release))
        return bzimage((work / "vmlinux").read_bytes(), release=release), module(work, release)

    return build


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "kernels").mkdir()
    return tmp_path / "kernels"


def modules_by_release(listing):
    """As the compiler finds them, from the path that the listing gives it."""
    found = [kernel_files(kernel.kernel) for kernel in listing.kernels]
    assert [len(x.module_files) for x in found] == [kernel.modules for kernel in listing.kernels]
    return {files.release: sorted(files.module_files) for files in found}


def test_each_form_is_found_once_with_its_modules(folder, build):
    (a, a_ko), (b, b_ko), (c, _), (d, d_ko), (e, e_ko), (f, _) = (
        build(f"5.4.{n}-x") for n in range(1, 7)
    )
    deb(folder / "one", {"boot/vmlinuz-5.4.1-x": a, "lib/modules/5.4.1-x/a.ko": a_ko})
    rpm(folder / "core.rpm", {"usr/lib/modules/5.4.2-x/vmlinuz": b})
    rpm(folder / "extra.rpm", {"usr/lib/modules/5.4.2-x/b.ko": b_ko})
    uki(folder / "unified", c)
    root = {"boot/vmlinuz-4": d, "lib/modules/5.4.4-x/d.ko": d_ko}
    root_of(folder / "root", root | {"boot/vmlinuz-5": e, "lib/modules/5.4.5-x/e.ko": e_ko})
    root_of(folder, {"x/y/renamed": f, "a-copy": a, "README": b"Ours.", ".vmlinuz.part": a[:99]})
    listing = list_kernels(folder)
    assert (listing.problems, len(listing.kernels)) == ([], 6)
    assert modules_by_release(listing) == {
        "5.4.1-x": ["a"],
        "5.4.2-x": ["b"],
        "5.4.3-x": [],
        "5.4.4-x": ["d"],
        "5.4.5-x": ["e"],
        "5.4.6-x": [],
    }


def test_a_bad_file_is_named_and_spoils_no_other(folder, build):
    image, _ = build("5.4.1-x")
    whole = deb(folder / "good.deb", {"boot/vmlinuz-5.4.1-x": image}).read_bytes()
    root_of(folder, {"cut.deb": whole[:-200], "vmlinuz-empty": b"", "vmlinux": b"<html>"})
    listing = list_kernels(folder)
    assert [kernel.file.name for kernel in listing.kernels] == ["good.deb"]
    for name, problem in zip(
        ["cut.deb", "vmlinux", "vmlinuz-empty"], listing.problems, strict=True
    ):
        assert name in problem.cause
        assert problem.cure


def test_modules_are_not_guessed_between_two_builds_of_one_release(folder, build):
    image, ko = build("5.4.1-x")
    root_of(folder, {"vmlinuz-a": image, "vmlinuz-b": image + b"\1"})
    deb(folder / "modules.deb", {"lib/modules/5.4.1-x/a.ko": ko})
    listing = list_kernels(folder)
    assert listing.kernels == []
    assert ["a folder of its own" in problem.cure for problem in listing.problems] == [True, True]


def test_the_fingerprint_follows_the_modules(folder, build):
    image, ko = build("5.4.1-x")
    root_of(folder, {"k/vmlinuz": image, "k/modules/a.ko": ko})
    before = list_kernels(folder).kernels
    assert list_kernels(folder).kernels == before
    root_of(folder, {"k/modules/b.ko": ko})
    assert list_kernels(folder).kernels[0].fingerprint != before[0].fingerprint


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(RimmError, match="nowhere"):
        list_kernels(tmp_path / "nowhere")
