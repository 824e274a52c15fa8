"""The lab and the verbs, given a real kernel in other forms than its image."""

import pytest

from harness import rimm
from kernel_packages import deb, rpm, uki
from lab_nodes import booted
from rimm_compiler.loading import kernel_files, load_target


@pytest.fixture(scope="module")
def packages(kernel, tmp_path_factory):
    """Split as Fedora's are, with the image in a padded UKI."""
    files, folder = kernel_files(kernel), tmp_path_factory.mktemp("packages")
    place = f"lib/modules/{files.release}"
    unified = uki(tmp_path_factory.mktemp("uki") / "a.efi", kernel.read_bytes() + bytes(9999))
    rpm(folder / "core.rpm", {f"{place}/vmlinuz-virt.efi": unified.read_bytes()})
    rpm(folder / "more.rpm", {f"{place}/dummy.ko": files.module_files["dummy"].read_bytes()})
    return folder


@pytest.mark.lab
@pytest.mark.full
def test_the_lab_boots_from_packages_and_its_code_is_verified(packages):
    with booted(packages) as node:
        node.exec("modprobe dummy")
        checks = node.scan("linux-core").checks
        assert {checks[name]["status"] for name in ("kernel_code", "module_code")} == {"unchanged"}


def test_split_packages_are_one_kernel_to_every_kind_of_verb(kernel, tmp_path):
    files = kernel_files(kernel)
    module = {f"lib/modules/{files.release}/dummy.ko": files.module_files["dummy"].read_bytes()}
    image = {f"boot/vmlinuz-{files.release}": kernel.read_bytes()}
    parts = ["--kernel", deb(tmp_path / "more.deb", module, "none")]
    parts += ["--kernel", deb(tmp_path / "core.deb", image, "none")]
    (pack := tmp_path / "own.rimm").write_text("check a { every 1s measure register(idtr) }")
    found = rimm("target", *parts, "--json").json["target"]
    assert (found["id"], found["modules"]) == (load_target(kernel).id, 1)
    checked = rimm("check", pack, *parts, "--kernel", "6.1-cloud", "--json").json
    assert checked["kernels"] == [found["name"]] * 2
    refused = rimm("check", pack, *parts, "--types", "a", "--types", "b", status=2)
    assert "one --types for each kernel" in refused.stderr
    absent = rimm("scan", pack, *parts, "--types", "absent.btf", "--node", tmp_path, status=2)
    assert "absent.btf" in absent.stderr
