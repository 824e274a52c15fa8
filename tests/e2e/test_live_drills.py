"""Every shipped Linux Check finds a drill from SMM, unless no running kernel would survive one."""

import pytest

from furnished_guest import furnishings
from guest_hooks import WITH_IOMMU
from harness import rimm
from ima_enforcing import ENFORCE
from lab_nodes import booted
from rimm_compiler import api
from rimm_compiler.fetch.sources import fetch_kernel
from soak import PACKS

pytestmark = [pytest.mark.lab, pytest.mark.full]

# A CPU needs these for its next interrupt, system call or instruction. Snapshots have their drills.
FATAL = {"apic_base", "idt_placement", "kernel_placement", "no_execute", "syscall_entry"}
FATAL |= {"offline_cpus"}
# The emulator has neither CET nor FRED.
NOT_EMULATED = {"cet", "branch_tracking", "interrupt_handlers", "fred_stack_levels"}
NOT_EMULATED |= {f"fred_stack_{level}" for level in (1, 2, 3)}
WHEN_ENFORCED = ("no longer demands a signature", "another digest", "of a sleeping process")


def found_by(kernel, *flags):
    """The Checks that went from clean to changed, and back."""
    tests = rimm("test", *flags, "--kernel", kernel, "--json", status=None).json["tests"]
    assert {x["name"]: x["reason"] for x in tests if x["status"] in ("failed", "error")} == {}
    checks = (check for test in tests if test["status"] == "passed" for check in test["checks"])
    return {check["name"] for check in checks if check["status"] == "changed"}


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("version", ["6.1-cloud", "newest-cloud"])
def test_each_check_has_a_live_drill(version, tmp_path):
    kernel = fetch_kernel(version)
    found = found_by(kernel, *PACKS, "--live", "--allow-run")
    copies, settings = furnishings(tmp_path)
    with booted(kernel, *copies) as node:
        node.exec(ENFORCE)
        only = [word for name in WHEN_ENFORCED for word in ("-k", name)]
        place = "--node", node.folder, "--allow-run"
        found |= found_by(kernel, "linux-files", *settings, *only, *place)
    with booted(kernel, *WITH_IOMMU) as node:
        found |= found_by(kernel, "linux-settings", "--node", node.folder)
    checks = api.compile(PACKS, api.load_target(kernel)).plan["checks"]
    lacking = {"hidden_bpf_tcx"} if version == "6.1-cloud" else set()
    assert {check["name"] for check in checks} - found - NOT_EMULATED == FATAL | lacking
