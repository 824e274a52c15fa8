"""Modules' data: every part that a file vouches for is held to it, and loading raises no alarm."""

import pytest

from harness import ROOT, rimm
from lab_nodes import booted
from rimm_compiler.fetch.sources import fetch_kernel
from workload import LOADS, repeating

pytestmark = pytest.mark.lab

CHECKS = ROOT / "examples/packs/linux-core/modules.rimm"
DUMMY = """
let dummy = find(list(@modules, link: module.list), where: module.name == "dummy")
check data { measure module_data() }
"""
# Each place that is changed, and what the finding calls it.
PLACES = {
    "@dummy::dummy_netdev_ops + 33": "dummy::dummy_netdev_ops+0x20 differs",
    "@dummy::__param_numdummies + 32": "dummy::__param_numdummies+0x20 differs",
    "dummy + offsetof(module.exit)": "dummy::__this_module.exit differs",
    "dummy + offsetof(module.num_syms)": "dummy::__this_module.num_syms differs",
}


def drilled(folder, text, places, *where):
    """The tampered Check `data` of each place. It is also clean before and after."""
    tests = (f'test "{x}" {{ tamper memory({x}, xor: 0x10)  expect data changed }}' for x in places)
    (folder / "drills.rimm").write_text(text + "\n".join(tests))
    report = rimm("test", folder / "drills.rimm", *where, "--json").json
    assert {test["status"] for test in report["tests"]} == {"passed"}, report["tests"]
    return [test["checks"][0] for test in report["tests"]]


def test_a_finding_names_the_variable_and_where_its_pointer_leads(kernel, snapshot, tmp_path):
    checks = drilled(tmp_path, DUMMY, PLACES, "--kernel", kernel, "--snapshot", snapshot)
    for check, words in zip(checks, PLACES.values(), strict=True):
        (finding,) = check["findings"]
        assert words in finding["message"]
        assert finding["label"] == "dummy"
    (redirected,) = checks[0]["findings"]
    assert redirected["expected"] == "dummy::dummy_xmit" != redirected["found"]


@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("name", ["5.10-cloud", "6.1-cloud", "6.12-cloud", "newest-cloud"])
def test_many_modules_are_clean_while_others_come_and_go(name, tmp_path):
    bundle, kernel = tmp_path / "bundle", fetch_kernel(name)
    rimm("compile", CHECKS, "--kernel", kernel, "-o", bundle)
    with booted(kernel) as node:
        node.exec("modprobe -a xfs kvm nf_tables vxlan wireguard vsock fou", status=None)
        assert node.scan(bundle).statuses["module_data"] == "unchanged"
        # The second has data that differs from one load to the next.
        with repeating(node, loads=LOADS, protected="modprobe macsec && rmmod macsec"):
            for _ in range(6):
                assert set(node.scan(bundle).statuses.values()) == {"unchanged"}
        export = "@udp_tunnel::__ksymtab_setup_udp_tunnel_sock"
        where = ("--kernel", kernel, "--node", node.folder)
        (check,) = drilled(tmp_path, "check data { measure module_data() }", [export], *where)
        assert check["findings"][0]["symbols"] == [export[1:]]
        tests = rimm("test", CHECKS, *where, "--json").json["tests"]
        assert {test["status"] for test in tests} == {"passed"}
        node.assert_alive()
