"""The `xen` pack, on a lab node that boots Xen with a dom0."""

import subprocess

import pytest

from harness import SUPPORT, rimm
from lab_nodes import booted
from rimm_compiler.bundle import Bundle
from rimm_lab.xen import fetch_xen


@pytest.fixture(scope="module")
def xen():
    return fetch_xen()


def test_the_pack_compiles_with_no_check_skipped(xen, tmp_path):
    bundle = tmp_path / "xen.bundle"
    rimm("compile", "xen", "--kernel", xen, "--symbols", f"{xen}.map", "-o", bundle)
    plan = Bundle.read(bundle).plan
    assert [check["name"] for check in plan["checks"] if check.get("skipped")] == []
    assert len(plan["locate"]["anchors"]) == 4
    assert len(plan["locate"]["identity"]) == 2


def test_a_kernel_that_cannot_be_dom0_is_refused(xen, kernel, tmp_path):
    refused = rimm("lab", "up", tmp_path, "--kernel", xen, "--dom0", kernel, status=2)
    assert "not built to be Xen's dom0" in refused.stderr


@pytest.mark.lab
@pytest.mark.full
def test_every_drill_is_detected_and_a_busy_xen_is_clean(xen, tmp_path):
    image = ("--kernel", xen, "--symbols", f"{xen}.map")
    lender = tmp_path / "idle_grant"
    subprocess.run(["gcc", "-static", "-o", lender, SUPPORT / "idle_grant.c"], check=True)
    with booted(xen, "--copy", f"{lender}:/idle_grant") as node:
        assert node.exec("cat /sys/hypervisor/type") == "xen\n"
        node.scan("xen", "--symbols", f"{xen}.map")
        node.exec("modprobe -a xen-gntalloc xen-gntdev; /idle_grant >/tmp/grant 2>&1 &")
        assert node.until("grep -s . /tmp/grant") == "mapped\n"
        node.exec("modprobe dummy; for n in 1 2; do yes >/dev/null & done")
        assert set(node.scan("xen", "--symbols", f"{xen}.map").statuses.values()) == {"unchanged"}
        node.exec("killall yes")

        live = rimm("test", "xen", *image, "--node", node.folder, "--json").json
        assert live["summary"] == {"passed": 16, "failed": 0, "skipped": 5, "error": 0}
        rimm("lab", "snapshot", node.folder, "-o", tmp_path / "xen.snapshot")
        node.assert_alive()
    place = ("--snapshot", tmp_path / "xen.snapshot")
    drills = rimm("test", "xen", *image, *place, "--strict", "--json").json["drills"]
    missed = {(x["name"], y["what"]) for x in drills for y in x["attempts"] if not y["passed"]}
    # The one exception: Xen's code lies in one large page, which is in one piece wherever it is.
    assert missed == {("code_mapping", "a moved page")}
    assert [check["name"] for check in drills if check["status"] != "passed"] == ["code_mapping"]
    assert len(drills) == 20
    in_use = rimm("eval", "count(grants, where: grants.pin != 0)", "--import=xen", *image, *place)
    assert in_use.stdout.split()[0] in ("1", "0x1")

    (tmp_path / "blind.rimm").write_text("""
        import xen as xen
        test "Xen's own record is no excuse" {
          tamper memory(@mmu_cr4_features, value: 0)
          tamper register(cr4, clear: bit(20), cpu: 1)
          expect xen.smep changed
        }""")
    (test,) = rimm("test", tmp_path / "blind.rimm", *image, *place, "--json").json["tests"]
    assert [(x["cpu"], x["found"]) for x in test["checks"][0]["findings"]] == [(1, "0x0")]
