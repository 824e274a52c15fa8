"""`rimm test`: a test passes only if its Checks are clean, then as expected, then clean again."""

import subprocess
from xml.etree import ElementTree

import pytest

from harness import RIMM, rimm
from waiting import until

pytestmark = pytest.mark.lab

CHECKS = """
check idt { measure memory(@idt_table, length: 4KiB) }
check quick { measure memory(@__start_rodata, length: 400KiB) sample 1% }
check wp { measure register(cr0, mask: bit(16)) expect bit(16) }
check dr7 { measure register(dr7) }
check idtr { measure register(idtr) }
check cstar { measure msr(0xC0000083) }
check text { measure mapping(@_stext, length: 4KiB, writable: false) }
check ops { measure memory(@dummy::dummy_netdev_ops, length: 8) }
check lonely { measure register(gdtr) }
trigger both { detect wp and idt }
"""
GOOD = """
test "memory" { tamper memory(@idt_table + 16 * 255, xor: 0x10)
                expect idt changed expect both clear }
test "sampled" { tamper memory(@sys_call_table, xor: 1) expect quick changed }
test "two tampers" {
  tamper register(cr0, clear: bit(16), cpu: 1)
  tamper memory(@idt_table + 16 * 255, xor: 0x10)
  expect both detected
}
test "debug" { tamper register(dr7, set: bit(8), cpu: 1) expect dr7 changed }
test "table" { tamper register(idtr_limit, xor: 0x1000) expect idtr changed }
test "msr" { tamper msr(0xC0000083, xor: 4, cpu: 1) expect cstar changed }
test "page" { tamper page(@_stext, writable: true) expect text changed }
test "module" { given module "dummy"
                tamper memory(@dummy::dummy_netdev_ops, xor: 1) expect ops changed }
test "fatal" { on snapshot tamper msr(0xC0000083, value: 0) expect cstar changed }
test "absent" { given module "no_such" tamper memory(@idt_table, xor: 1) expect idt changed }
"""
BAD = """
check never { measure register(cr0, mask: bit(16)) expect 0 }
test "blind <&>" { tamper memory(@sys_call_table, xor: 1) expect idt changed }
test "dirty" { tamper memory(@idt_table, xor: 1) expect never changed }
test "idle" { tamper register(cr0, set: bit(16)) expect wp unchanged }
test "nowhere" { tamper memory(address(0x1000), xor: 1) expect idt changed }
test "sound" { tamper memory(@idt_table, xor: 1) expect idt changed }
"""


def write(folder, tests):
    (folder / "mine.rimm").write_text(CHECKS + tests)
    return folder / "mine.rimm"


def not_passed(done):
    return {
        test["name"]: test["status"] for test in done.json["tests"] if test["status"] != "passed"
    }


def test_every_kind_of_tamper_works_on_a_snapshot(kernel, snapshot, tmp_path):
    command = ("test", write(tmp_path, GOOD), "--kernel", kernel, "--snapshot", snapshot)
    done = rimm(*command, "--json")
    assert not_passed(done) == {"absent": "skipped"}
    assert done.json["summary"]["passed"] == 9
    assert [check["name"] for check in done.json["uncovered"]] == ["lonely"]
    assert done.json["kernels"][0]["node"]["platform"] == "hosted"
    assert "Not covered by any test: " in rimm(*command, "-k", "msr", "--strict", status=1).stdout
    assert "no test to run" in rimm(*command, "-k", "no such test", status=2).stdout


def test_every_kind_of_tamper_works_live_and_leaves_no_trace(node, tmp_path):
    done = rimm(
        "test", write(tmp_path, GOOD), "--kernel", node.kernel, "--node", node.folder, "--json"
    )
    assert not_passed(done) == {"absent": "skipped", "fatal": "skipped"}
    assert done.json["kernels"][0]["node"]["platform"] == "smm"
    assert "dummy" not in node.exec("cat /proc/modules")
    assert rimm("drill", "list", node.folder, "--json").json == {"drills": []}


def test_each_way_of_failing_is_told_apart(kernel, snapshot, tmp_path):
    report = tmp_path / "junit.xml"
    place = ("--kernel", kernel, "--snapshot", snapshot)
    done = rimm("test", write(tmp_path, BAD), *place, "--junit", report, "--json", status=1)
    outcomes = {test["name"]: (test["status"], test["reason"]) for test in done.json["tests"]}
    assert outcomes["blind <&>"] == ("failed", "idt is unchanged, not changed")
    assert outcomes["dirty"][1].startswith("before the tamper, never is changed")
    assert outcomes["idle"] == ("failed", "the tamper changed nothing")
    assert outcomes["nowhere"] == ("error", "0x1000 is not mapped")
    assert outcomes["sound"] == ("passed", "")
    (suite,) = ElementTree.parse(report).getroot()
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["5", "3", "1"]
    assert suite.find("testcase[@name='blind <&>']/failure") is not None


def test_a_damaged_snapshot_is_refused(kernel, snapshot, tmp_path):
    with snapshot.open("rb") as whole:
        (cut := tmp_path / "cut.snapshot").write_bytes(whole.read(1 << 16))
    done = rimm("test", write(tmp_path, GOOD), "--kernel", kernel, "--snapshot", cut, status=2)
    assert "truncated" in done.stderr


@pytest.mark.full
def test_a_drill_does_not_outlive_a_killed_test(node, tmp_path):
    slow = """check big { measure memory(@_stext .. @_etext) }
              test "slow" { tamper memory(@idt_table + 16 * 255, xor: 0x10)
                            expect idt changed expect big unchanged }"""
    rimm("compile", write(tmp_path, slow), "--kernel", node.kernel, "-o", tmp_path / "slow.bundle")
    rimmd = RIMM.with_name("rimmd")

    def standing():
        return subprocess.check_output([rimmd, "drill", "list", node.folder]).startswith(b"drill")

    with subprocess.Popen([rimmd, "test", tmp_path / "slow.bundle", "--node", node.folder]) as test:
        until(standing)
        test.kill()
    until(lambda: not standing())


@pytest.mark.full
def test_several_kernels_on_cached_snapshots(kernel, kernel_612, tmp_path):
    command = ("test", write(tmp_path, GOOD), "--kernel", kernel, "--kernel", kernel_612, "--json")
    assert rimm(*command).json["summary"] == {"passed": 18, "failed": 0, "skipped": 2, "error": 0}
    assert "Booting" not in rimm(*command).stderr


@pytest.mark.full
def test_a_live_run_goes_on_after_a_test_kills_its_guest(kernel, tmp_path):
    # With no interrupt table, the first interrupt resets the machine. An idle guest can go for
    # seconds without one, so a mismatch that has to settle keeps the tampers in place until then.
    tests = """
    check long { settle 60s measure value(@panic_timeout, width: 4) expect 0 .. 256 }
    test "deadly" {
      given module "dummy"
      tamper memory(@panic_timeout, xor: 0x100, width: 4)
      tamper register(idtr_limit, value: 0)
      tamper register(idtr_limit, value: 0, cpu: 1)
      expect idtr changed
      expect long changed
    }
    test "next" {
      given module "dummy"
      tamper memory(@dummy::dummy_netdev_ops, xor: 1)
      expect ops changed
    }"""
    done = rimm("test", write(tmp_path, tests), "--kernel", kernel, "--live", "--json", status=2)
    assert not_passed(done) == {"deadly": "error"}


GUARDED = """check NAME {
  when GUARD has(module.mem)
  measure register(cr0, mask: bit(16))
  expect bit(16)
}
test "NAME is seen" {
  when GUARD has(module.mem)
  tamper register(cr0, clear: bit(16))
  expect NAME changed
}
"""


@pytest.mark.full
def test_a_folder_of_packs_runs_on_its_listed_kernels_which_together_cover_it(tmp_path):
    manifest = '[pack]\nname = "{}"\nversion = "1.0.0"\nkernels = {}\n'
    old, new = (
        GUARDED.replace("NAME", x).replace("GUARD", y) for x, y in (("old", "not"), ("new", ""))
    )
    for name, kernels, text in (
        ("both", '["6.1-cloud", "6.12-cloud"]', old + new),
        ("one", '["6.1-cloud"]', old),
    ):
        (tmp_path / name).mkdir()
        (tmp_path / name / "pack.toml").write_text(manifest.format(name, kernels))
        (tmp_path / name / "checks.rimm").write_text(text)
    tests = rimm("test", tmp_path, "--strict", "--json").json["tests"]
    passed = [(x["pack"], x["name"]) for x in tests if x["status"] == "passed"]
    assert passed == [("both", "old is seen"), ("one", "old is seen"), ("both", "new is seen")]
    rimm("test", tmp_path, "--kernel", "6.1-cloud", "--strict", status=1)
