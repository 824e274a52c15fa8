"""What cannot be measured is an error with its reason: never clean, and never the guest's end."""

import pytest

from harness import rimm

pytestmark = pytest.mark.lab

# The lab's 512 MiB of RAM end in TSEG.
REFUSED = {
    "unmapped": ("memory(address(0xffffc8fffff00000), length: 8KiB)", "unmapped"),
    "non_canonical": ("memory(address(0x8000000000000000), length: 4KiB)", "unmapped"),
    "tseg": ("physical(0x1ff00000, length: 4KiB)", "SMRAM"),
    "default_smbase": ("physical(0x30000, length: 4KiB)", "SMRAM"),
    "into_smram": ("physical(0x2f000, length: 8KiB)", "SMRAM"),
    "local_apic": ("physical(0xfee00000, length: 4KiB)", "MMIO"),
    "legacy_rom": ("physical(0xf0000, length: 4KiB)", "not RAM"),
    "time_stamp_counter": ("msr(0x10)", "allow-list"),
}


def test_each_refusal_is_an_error_with_its_reason(node, tmp_path):
    pack = tmp_path / "refused.rimm"
    checks = [f"check {name} {{ measure {call} }}" for name, (call, _) in REFUSED.items()]
    checks.append("check entry { measure msr(0xC0000082)\n expect @entry_SYSCALL_64 }")
    pack.write_text("\n".join(checks))
    for _ in range(2):  # the first must leave no baseline for the second to match
        scan = node.scan(pack, status=2)
        assert scan.statuses == {**dict.fromkeys(REFUSED, "error"), "entry": "unchanged"}
        for name, (_, reason) in REFUSED.items():
            assert reason in scan.checks[name]["reason"]


@pytest.mark.parametrize("call", ["memory(@_stext .. @_stext)", "memory(@_stext, length: 0)"])
def test_an_empty_range_does_not_compile(kernel, tmp_path, call):
    pack = tmp_path / "empty.rimm"
    pack.write_text(f"check nothing {{ measure {call} }}")
    done = rimm("compile", pack, "--kernel", kernel, "-o", tmp_path / "out", status=1)
    assert "empty.rimm:1:" in done.output
    assert not (tmp_path / "out").exists()


def test_a_bundle_for_another_kernel_is_refused_by_name(node, kernel_612, tmp_path):
    pack, bundle = tmp_path / "one.rimm", tmp_path / "one.bundle"
    pack.write_text("check idtr { measure register(idtr) }")
    rimm("compile", pack, "--kernel", kernel_612, "-o", bundle)
    done = rimm("scan", bundle, "--node", node.folder, "--json", status=2)
    assert "Linux 6.12." in done.json["error"]["cause"]
    assert "another kernel" in done.stderr


def test_a_scan_that_verified_nothing_does_not_succeed(node, tmp_path):
    pack = tmp_path / "nothing.rimm"
    pack.write_text("check absent { when has(@no_such_symbol)\n measure register(idtr) }")
    assert node.scan(pack, status=2).statuses == {"absent": "skipped"}
    pack.write_text("check first_time { measure register(idtr) }")
    assert node.scan(pack, status=2).statuses == {"first_time": "baselined"}
    assert node.scan(pack, "--strict").statuses == {"first_time": "unchanged"}


def test_a_folder_with_no_node_is_an_error(kernel, tmp_path):
    pack = tmp_path / "one.rimm"
    pack.write_text("check idtr { measure register(idtr) }")
    done = rimm("scan", pack, "--kernel", kernel, "--node", tmp_path, status=2)
    assert "rimm lab up" in done.stderr
