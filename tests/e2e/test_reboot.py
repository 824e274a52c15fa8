"""A reboot gives a new identity and a new base. It raises no alarm, and blesses no change."""

import pytest

from harness import rimm
from lab_nodes import booted

pytestmark = pytest.mark.lab

PACK = """
check entry { measure msr(0xC0000082) }
check gates { measure memory(@idt_table, length: 4KiB) }
check smep { measure register(cr4, mask: bit(20))
             expect bit(20) }
check number { measure value(@dmesg_restrict, width: 4) }
check text { measure value(@core_pattern, text: 128) }
check on_the_heap { measure value(deref(@kthreadd_task) + offsetof(task_struct.pid), width: 4) }
check heap_address { measure value(@kthreadd_task, width: 8) }
check physical_address { measure value(@phys_base, width: 8) }
"""
LASTING = ["entry", "smep", "number", "text", "on_the_heap"]
SHIPPED = ["linux-core", "linux-settings", "linux-hooks", "linux-hidden"]


def test_scans_follow_the_node_through_resets_and_its_own_reboots(kernel, tmp_path):
    pack = tmp_path / "reboot.rimm"
    pack.write_text(PACK)

    def own_reboot():
        node.begin_reboot()

    with booted(kernel) as node:
        boots = [node.scan(pack).json["node"]]
        assert not boots[0]["rebooted"]
        for reboot in (lambda: rimm("lab", "reset", node.folder), own_reboot):
            reboot()
            if reboot is own_reboot:
                setting = "/proc/sys/kernel/dmesg_restrict"
                flip = f"echo $((1 - $(cat {setting}))) > {setting}"
                node.exec(flip)
            scan = node.scan(pack, status=int(reboot is own_reboot))
            boots.append(scan.json["node"])
            assert "rebooted" in scan.json["notices"][0]["message"]
            assert boots[-1]["rebooted"]
            # An address outlives the reboot; a digest over addresses cannot.
            statuses = scan.statuses
            # These are renewed, unless they come out the same by chance.
            for name in ("heap_address", "physical_address"):
                assert statuses.pop(name) in ("baselined", "unchanged")
            if reboot is own_reboot:
                assert (
                    node.scan(pack, status=1).statuses["number"] == statuses["number"] == "changed"
                )
                node.exec(flip)
                statuses["number"] = node.scan(pack).statuses["number"]
            assert statuses == dict.fromkeys(LASTING, "unchanged") | {"gates": "baselined"}
            base = node.exec("grep -m1 ' _text$' /proc/kallsyms").split()[0]
            assert boots[-1]["kernel_base"] == f"0x{base}"
            again = node.scan(pack, "--strict")
            assert not again.json["node"]["rebooted"]
        node.assert_alive()
    assert len({boot["identity"] for boot in boots}) == 3
    assert len({boot["kernel_base"] for boot in boots}) > 1


@pytest.mark.full
def test_the_shipped_packs_are_quiet_over_a_reboot(kernel):
    with booted(kernel) as node:
        node.scan(*SHIPPED)
        rimm("lab", "reset", node.folder)
        node.scan(*SHIPPED)
        assert set(node.scan(*SHIPPED).statuses.values()) <= {"unchanged", "skipped"}
