"""`rimm doctor` names each thing that is wrong, and its cure."""

import pytest

from harness import rimm
from inspector_socket import live_inspector
from rimm_compiler.loading import load_target
from rimm_compiler.os.linux.image.bzimage import payload_of
from rimm_compiler.target.compression import decompress


def troubles(*arguments, status, env=None):
    notes = rimm("doctor", *arguments, "--json", status=status, env=env).json["notes"]
    return {note["subject"]: note for note in notes if note["status"] != "ok"}


def test_a_machine_that_is_set_up_has_no_problem():
    assert troubles(status=0) == {}


def test_each_missing_tool_is_named_with_its_package(tmp_path):
    found = troubles(status=1, env={"PATH": tmp_path})
    assert "qemu-system-x86" in found["lab: emulator"]["cure"]
    assert "acpica-tools" in found["firmware: iasl"]["cure"]
    assert found["fetching"]["status"] == "warning"


def test_a_folder_with_no_node_is_a_problem(tmp_path):
    assert "no node is running" in troubles("--node", tmp_path, status=1)["HCM"]["detail"]


@pytest.mark.lab
def test_a_node_is_healthy_even_while_it_has_an_owner(node):
    assert "rimm/memory" in rimm("doctor", "--node", node.folder).stdout
    with live_inspector(node.folder):
        assert troubles("--node", node.folder, status=0)["Inspector"]["status"] == "warning"


def about_kernel(*arguments, status=0):
    notes = rimm("doctor", "--kernel", *arguments, "--json", status=status).json["notes"]
    verified = {name for note in notes if note["status"] == "ok" for name in note["checks"]}
    return verified, [note for note in notes if note["status"] != "ok"]


def changed_image(kernel, path, old, new):
    """The kernel's vmlinux, in which one section has another name."""
    elf = bytes(decompress(payload_of(kernel.read_bytes(), "kernel"), "kernel"))
    before, found, after = elf.rpartition(b"\0" + old + b"\0")
    assert found and len(old) == len(new)
    path.write_bytes(before + b"\0" + new + b"\0" + after)
    return path


def test_a_stock_kernel_can_be_verified_and_each_skip_has_its_reason():
    verified, others = about_kernel("6.1-cloud")
    assert {"kernel_code", "module_code", "write_protect"} <= verified
    assert others and all(note["status"] == "warning" for note in others)
    assert not verified & {name for note in others for name in note["checks"]}


@pytest.mark.full
def test_a_kernel_without_types_or_modules_says_what_to_give(kernel, tmp_path):
    image = changed_image(kernel, tmp_path / "vmlinux", b".BTF", b".off")
    verified, others = about_kernel(image, status=None)
    cures = {note["subject"]: note["cure"] for note in others}
    assert "--types" in cures["types"] and "--modules" in cures["modules"]
    assert "kernel_code" in verified and "module_code" not in verified
    assert any("module_code" in note["checks"] and "BTF" in note["detail"] for note in others)

    target = load_target(kernel)
    section = target.section(".BTF")
    (types := tmp_path / "btf").write_bytes(target.read(section.address, section.size))
    whole = about_kernel(image, "--types", types, "--modules", kernel.with_name("modules"))
    assert whole[0] == about_kernel(kernel)[0]


@pytest.mark.full
def test_an_unknown_patch_table_is_a_problem_that_names_it(kernel, tmp_path):
    image = changed_image(kernel, tmp_path / "vmlinux", b".return_sites", b".future_sites")
    verified, others = about_kernel(image, "--modules", kernel.with_name("modules"), status=1)
    (problem,) = [note for note in others if note["status"] == "problem"]
    assert ".future_sites" in problem["detail"] and "kernel_code" in problem["checks"]
    assert "write_protect" in verified
