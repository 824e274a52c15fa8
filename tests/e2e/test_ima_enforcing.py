"""Under an exported allow-list the kernel refuses other programs, and SMM verifies that."""

import pytest

from guest_programs import install_idler
from harness import rimm
from ima_enforcing import ENFORCE, exported
from lab_nodes import booted
from rimm_compiler.fetch.sources import fetch_kernel

pytestmark = [pytest.mark.lab, pytest.mark.full]

REQUIRED = 0x0100_0000
WATCHERS = ("ima_policy", "ima_switches", "ima_signatures_required", "ima_keyring")
SIGNATURE_OF = "getfattr -e hex -n security.ima {} | sed -n 's/^security.ima=//p'"
FLAGS = """
    find(
      list(@ima_policy_rules, link: ima_rule_entry.list),
      ima_rule_entry.flags,
      where: ima_rule_entry.flags & 0x0100_0000 != 0,
    )
"""


@pytest.mark.parametrize("version", ["6.1-cloud", "newest-cloud"])
def test_an_unsigned_program_is_refused_and_a_changed_policy_is_found(version, tmp_path):
    copies, settings = exported(tmp_path)
    with booted(fetch_kernel(version), *copies) as node:

        def changed():
            statuses = node.scan("linux-files", *settings, status=None).statuses
            assert {statuses[name] for name in WATCHERS} <= {"changed", "unchanged", "baselined"}
            return [name for name in WATCHERS if statuses[name] == "changed"]

        def is_refused(command):
            return "Permission denied" in node.exec(f"timeout 60 {command} 2>&1; true")

        assert changed() == ["ima_signatures_required"]
        assert "run sign.sh first" in node.exec("sh /ima/enforce.sh 2>&1", status=2)
        install_idler(node)
        node.exec("mkdir '/tmp/a b'; cp /bin/busybox '/tmp/a b/echo'")
        assert "IMA now refuses" in node.exec(ENFORCE)
        assert changed() == []

        assert node.exec("'/tmp/a b/echo' signed") == "signed\n"
        assert is_refused("/tmp/idler")
        signature = f"$({SIGNATURE_OF.format('/bin/busybox')})"
        node.exec(f"cp /tmp/idler /tmp/forged; setfattr -n security.ima -v {signature} /tmp/forged")
        assert is_refused("/tmp/forged")
        node.exec("cp $(find /lib -name 'libkeyutils*') /tmp/libkeyutils.so.1")
        assert "failed to map" in node.exec("LD_LIBRARY_PATH=/tmp keyctl show 2>&1", status=127)
        adding = "keyctl padd asymmetric other %keyring:_ima </ima/certificate.der 2>&1"
        assert "Permission denied" in node.exec(adding, status=1)
        assert "has had its policy" in node.exec("sh /ima/enforce.sh 2>&1", status=2)

        place = ("--kernel", node.kernel, "--node", node.folder, "--json")
        flags = rimm("eval", FLAGS, *place).json["value"]
        rimm("drill", "memory", node.folder, flags, "--clear", REQUIRED, "--width", 4)
        assert changed() == ["ima_policy", "ima_signatures_required"]
        rimm("drill", "undo", node.folder)
        assert changed() == []

        tests = rimm("test", "linux-files", *settings, *place, "--allow-run", status=None).json
        passed = {test["name"] for test in tests["tests"] if test["status"] == "passed"}
        assert passed >= {
            "a changed rule is seen",
            "a removed rule is seen",
            "appraisal that only logs is seen",
            "a return to the default rules is seen",
            "a rule that no longer demands a signature is seen",
            "another keyring in the place of IMA's is seen",
            "a changed trusted key is seen",
        }, tests["tests"]
        assert is_refused("/tmp/idler")

        stranger = node.scan("linux-files", "--set", f"ima_keys={'ab' * 32}", status=1)
        (finding,) = stranger.checks["ima_keyring"]["findings"]
        assert f"ima_keys={finding['found']}" in settings
