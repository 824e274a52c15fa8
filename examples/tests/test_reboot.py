"""A reboot gives a new identity and a new base, and no alarm."""

import time

import pytest

from harness import booted, rimm

pytestmark = pytest.mark.lab

PACK = """
check entry { measure msr(0xC0000082) }
check gates { measure memory(@idt_table, length: 4KiB) }
check smep { measure register(cr4, mask: bit(20))
             expect bit(20) }
check number { measure value(@dmesg_restrict, width: 4) }
check text { measure value(@core_pattern, text: 128) }
check number_on_the_heap { measure value(read(@kthreadd_task) + offset(task_struct.pid), width: 4) }
check heap_address { measure value(@kthreadd_task, width: 8) }
check physical_address { measure value(@phys_base, width: 8) }
"""
LASTING = ["entry", "smep", "number", "text", "number_on_the_heap"]
SHIPPED = ["linux-core", "linux-settings", "linux-hooks", "linux-hidden"]


def test_scans_follow_the_node_through_resets_and_its_own_reboots(kernel, tmp_path):
    pack = tmp_path / "reboot.rimm"
    pack.write_text(PACK)

    def own_reboot():
        before = rimm("lab", "status", node.folder, "--json").json["boot_id"]
        node.exec("(sleep 1; reboot -f) >/dev/null 2>&1 &")
        for _ in range(120):
            if rimm("lab", "status", node.folder, "--json", status=None).json["boot_id"] != before:
                return
            time.sleep(0.5)
        pytest.fail("the guest did not reboot")

    with booted(kernel) as node:
        boots = [node.scan(pack).json["node"]]
        assert not boots[0]["rebooted"]
        for reboot in (lambda: rimm("lab", "reset", node.folder), own_reboot):
            reboot()
            scan = node.scan(pack)
            boots.append(scan.json["node"])
            assert "rebooted" in scan.json["notices"][0]["message"]
            assert boots[-1]["rebooted"]
            # An address outlives the reboot; a digest over addresses cannot.
            assert scan.statuses == {
                "entry": "unchanged",
                "gates": "baselined",
                "smep": "unchanged",
            }
            base = node.exec("grep -m1 ' _text$' /proc/kallsyms").split()[0]
            assert boots[-1]["kernel_base"] == f"0x{base}"
            again = node.scan(pack, "--strict")
            assert not again.json["node"]["rebooted"]
        node.assert_alive()
    assert len({boot["identity"] for boot in boots}) == 3
    assert len({boot["kernel_base"] for boot in boots}) > 1
