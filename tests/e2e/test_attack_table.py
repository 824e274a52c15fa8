"""The Linux rows of the EPA-RIMM dissertation's Table 1.1, each as a drill seen from real SMM.

A row names an attack and the resources that it changes. Each drill makes an inert change to one of
those resources, and `rimm test` passes it only if the Check is clean, then changed, then clean.
"""

import pytest

from harness import rimm

pytestmark = pytest.mark.lab

ROWS = {
    # The table's other address holds the same gates, so interrupts go on as before.
    "IDT hooking: IDTR": ("register(idtr, value: @idt_table, cpu: 1)", "idtr"),
    "IDT hooking: IDT": ("memory(@idt_table + 16 * 255, xor: 0x10)", "idt"),
    "CR4.SMEP disable: CR4": ("register(cr4, clear: bit(20), cpu: 1)", "smep"),
    "Kernel code injection: kernel code": (
        "memory(@__x64_sys_vhangup + 12, xor: 1)",
        "kernel_code",
    ),
    "System call hooking: read-only data": (
        "pointer(@sys_call_table + 8 * 153, to: @__x64_sys_getpid)",
        "system_call_table",
    ),
    "System call hooking: CR0": ("register(cr0, clear: bit(16), cpu: 1)", "write_protect"),
}
# With page-table isolation, user mode cannot reach that other address.
WITH_ISOLATION = {"IDT hooking: IDTR": ("register(idtr_limit, xor: 0x1000, cpu: 1)", "idtr")}


@pytest.mark.parametrize(
    ("which", "rows"),
    [("node", ROWS), pytest.param("node_612", ROWS | WITH_ISOLATION, marks=pytest.mark.full)],
    ids=["6.1", "6.12"],
)
def test_every_row_is_detected(request, tmp_path, which, rows):
    node, pack = request.getfixturevalue(which), tmp_path / "table.rimm"
    tests = (
        f'test "{row}" {{ tamper {tamper} expect core.{check} changed }}\n'
        for row, (tamper, check) in rows.items()
    )
    pack.write_text("import linux-core as core\n" + "".join(tests))
    report = rimm("test", pack, "--kernel", node.kernel, "--node", node.folder, "--json").json
    assert {test["name"]: test["status"] for test in report["tests"]} == dict.fromkeys(
        rows, "passed"
    )
