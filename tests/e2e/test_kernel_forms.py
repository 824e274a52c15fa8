"""The lab and the verbs, given a real kernel in other forms than its image."""

import pytest

from kernel_packages import rpm, uki
from lab_nodes import booted
from rimm_compiler.loading import kernel_files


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
