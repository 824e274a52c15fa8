"""Clean means measured: every range is, and no word of the kernel's talks a Check out of it."""

import json
import subprocess

import pytest

import changing_snapshot
from harness import RIMM, rimm
from rimm_compiler.bundle import Bundle
from rimm_firmware import build_hosted
from snapshot_edit import EditedSnapshot

pytestmark = pytest.mark.lab

MODULES = "let listed = list(@modules, link: module.list)\n"


@pytest.fixture(scope="module")
def three_modules(_node, tmp_path_factory):
    path = tmp_path_factory.mktemp("three") / "node.snapshot"
    _node.exec("modprobe -a dummy loop veth")
    rimm("lab", "snapshot", _node.folder, "-o", path)
    _node.exec("rmmod veth loop dummy")
    yield path
    path.unlink()


@pytest.fixture
def tested(kernel, three_modules, tmp_path):
    """Each test of a pack shows clean, tampered and clean again. Gives the tampered Checks."""

    def run(text, *flags):
        (tmp_path / "mine.rimm").write_text(text)
        place = ("--kernel", kernel, "--snapshot", three_modules, "--json")
        report = rimm("test", tmp_path / "mine.rimm", *place, *flags).json
        assert {test["status"] for test in report["tests"]} == {"passed"}, report["tests"]
        return [{check["name"]: check for check in test["checks"]} for test in report["tests"]]

    return run


def messages(check):
    return " ".join(finding["message"] for finding in check["findings"])


def test_every_one_of_many_ranges_is_measured(tested):
    pack = f"""{MODULES}
        let names = ranges(listed, field(module.name), length: 56)
        check digests {{ measure memory(names) }}
        check pages {{ measure mapping(names, executable: false) }}
        for name in ["dummy", "loop", "veth"] {{
          let it = find(listed, module.name, where: module.name == name)
          test "${{name}}" {{
            tamper page(it, executable: true)
            tamper memory(it + 55, xor: 1)
            expect digests changed
            expect pages changed
          }}
        }}"""
    for checks in tested(pack):
        counts = {name: [x[n] for n in ("elements", "bytes", "cpus")] for name, x in checks.items()}
        # `mapping` reads none of the ranges. It looks in the kernel's tables, and in each CPU's.
        assert counts == {"digests": [3, 168, 0], "pages": [9, 0, 2]}


def test_a_released_bundle_of_many_ranges_measures_them_all(kernel, three_modules, tmp_path):
    source, path = tmp_path / "mine.rimm", tmp_path / "mine.bundle"
    source.write_text(
        MODULES + "check names { measure memory(ranges(listed, field(module.name), length: 56)) }"
    )
    rimm("compile", source, "--kernel", kernel, "-o", path)
    bundle = Bundle.read(path)
    (check,) = bundle.plan["checks"]
    del check["bounds"], check["steps"][-1]["each"], bundle.plan["drills"]
    path.write_bytes(bundle.to_bytes())
    scan = rimm("scan", path, "--snapshot", three_modules, "--json", status=2)
    assert (scan.checks["names"]["elements"], scan.checks["names"]["bytes"]) == (3, 168)


def test_a_protection_is_measured_whatever_the_kernel_says_that_it_pinned(tested):
    blocks = [
        f"""test "{name}" {{
              tamper memory(@cr4_pinned_bits, value: 0)
              tamper register(cr4, clear: bit({bit}), cpu: 1)
              expect core.{name} changed
            }}"""
        for name, bit in (("smep", 20), ("smap", 21), ("umip", 11))
    ]
    pack = "import linux-core as core\n" + "\n".join(blocks)
    for (check,) in (checks.values() for checks in tested(pack)):
        assert [(x["cpu"], x["found"]) for x in check["findings"]] == [(1, "0x0")]


GUARDED = """
    let on = read(@panic_print) == 0
    let gates = read(@pid_max_min, width: 4)
    check guarded { when on  measure register(cr0, mask: bit(16))  expect bit(16) }
    check traced { when on  measure tracing() }
    check long { measure mapping(@_stext, length: gates * 4KiB, writable: false) }
    check counted {
      measure pointers(array(@sys_call_table, count: gates, stride: 8), within: @_stext .. @_etext)
    }
    check placed { measure mapping(@_stext + gates * 4KiB, length: 4KiB, writable: false) }
    check loose {
      when read(@panic_print, varies: true) == 0
      measure mapping(@_stext, length: read(@pid_max_min, width: 4, varies: true), writable: false)
    }
"""


def test_any_packs_guard_or_bound_that_gives_way_is_a_finding(tested):
    off, less = tested(f"""{GUARDED}
        test "off" {{
          tamper memory(@panic_print, xor: 1)
          expect guarded changed  expect traced changed  expect loose skipped
        }}
        test "less" {{
          tamper memory(@pid_max_min, value: 1, width: 4)
          expect long changed  expect counted changed  expect placed changed  expect loose unchanged
        }}""")
    assert "ran before, and `when on` would now skip it" in messages(off["guarded"])
    assert "`read(@pid_max_min, width: 4)` has shrunk" in messages(less["counted"])
    assert [(x["expected"], x["found"]) for x in less["counted"]["findings"]] == [("0x12d", "0x1")]
    assert "has changed" in messages(less["placed"])


def test_a_check_that_is_switched_off_waits_for_an_operator(node, tmp_path):
    (pack := tmp_path / "switched.rimm").write_text(
        "check wp { when read(@panic_print) == 0  measure register(cr0, mask: bit(16)) "
        "expect bit(16) }"
    )
    assert node.scan(pack).statuses == {"wp": "unchanged"}
    node.exec("sysctl -w kernel.panic_print=1")
    try:
        assert node.scan(pack, status=1).statuses == {"wp": "changed"}
        rimm("baseline", "accept", "switched.wp", "--node", node.folder)
        assert node.scan(pack, status=2).statuses == {"wp": "skipped"}
    finally:
        node.exec("sysctl -w kernel.panic_print=0")
    assert node.scan(pack).statuses == {"wp": "unchanged"}


def test_a_module_that_only_leaves_the_list_does_not_skip_its_checks(tested):
    (checks,) = tested(f"""{MODULES}
        check ops {{ measure memory(@dummy::dummy_netdev_ops, length: 8) }}
        test "unnamed" {{
          tamper memory(find(listed, module.name, where: module.name == "dummy"), value: 0)
          expect ops changed
        }}""")
    assert "the module dummy has left the kernel's list" in messages(checks["ops"])


def test_a_module_that_is_unloaded_does(node, tmp_path):
    (pack := tmp_path / "unloaded.rimm").write_text(
        "check ops { measure mapping(@dummy::dummy_netdev_ops, length: 8, writable: false) }"
    )
    for successor in ("true", "modprobe loop"):
        node.exec("modprobe dummy")
        assert node.scan(pack).statuses == {"ops": "unchanged"}
        node.exec(f"rmmod dummy; {successor}")
        assert node.scan(pack, status=2).statuses == {"ops": "skipped"}
    node.exec("rmmod loop")


def test_no_variable_hides_executable_memory(tested):
    heap = "find(hidden.listed_processes, where: task_struct.pid == 2)"
    stack = "deref(find(hidden.listed_processes, task_struct.stack, where: task_struct.pid == 2))"
    dummy = 'listed, where: module.name == "dummy"'
    init_code = f"""
        tamper pointer(find(listed, module.init_layout.base, where: module.name == "dummy"), to: find({dummy}))
        tamper memory(find(listed, module.init_layout.text_size, where: module.name == "dummy"), value: 4096, width: 4)"""  # noqa: E501
    loading = 'tamper memory(find(listed, module.kallsyms, where: module.name == "dummy"), xor: 8)'
    cases = [
        (heap, "tamper memory(@max_pfn, value: 257)", "executable_heap changed"),
        (heap, "tamper memory(@page_offset_base, xor: 1 << 36)", "executable_heap changed"),
        (stack, "tamper memory(@vmalloc_base, xor: 1 << 39)", "executable_vmalloc changed"),
        (stack, "tamper memory(@pgdir_shift, value: 48, width: 4)", "executable_vmalloc changed"),
        (f"find({dummy})", "tamper memory(@nr_node_ids, set: 64)", "unowned_module_code changed"),
        (f"find({dummy})", init_code, "unowned_module_code changed"),
        (f"find({dummy})", f"{init_code}\n{loading}", "unowned_module_code error"),
    ]
    blocks = [
        f'test "{n}" {{ tamper page({page}, executable: true)\n{hiding}\nexpect hidden.{outcome} }}'
        for n, (page, hiding, outcome) in enumerate(cases)
    ]
    seen = tested("\n".join(["import linux-hidden as hidden", MODULES, *blocks]))
    assert "a module is loading" in seen[-1]["unowned_module_code"]["reason"]


def scan_while(edited, turns, folder):
    """One scan of the snapshot, which takes the next turn of writes before each SMI."""
    hosted = changing_snapshot.program(folder, build_hosted(), turns)
    place = ("--snapshot", edited.path, "--hosted", hosted, "--oracle", folder / "oracle")
    command = [RIMM.with_name("rimmd"), "scan", edited.bundle, *place]
    (check,) = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)[
        "checks"
    ]
    return check


def test_a_hook_that_is_in_another_slot_at_every_smi_is_a_change(kernel, snapshot, tmp_path):
    pack = "check slots { measure pointers(@sys_call_table, count: 2, within: @_stext .. @_etext) }"
    edited = EditedSnapshot(snapshot, kernel, pack, tmp_path)
    table = edited.address("sys_call_table")
    both, hook, at = edited.read(table, 16), (1).to_bytes(8, "little"), edited.physical(table)
    moving = scan_while(edited, [[(at, hook + both[8:])], [(at, both[:8] + hook)]], tmp_path)
    assert (moving["status"], "it moves" in moving["reason"]) == ("changed", True)
    assert scan_while(edited, [[(at, both)]], tmp_path)["status"] == "unchanged"
    edited.path.unlink()


def test_a_module_whose_addresses_keep_changing_is_not_clean(kernel, three_modules, tmp_path):
    edited = EditedSnapshot(three_modules, kernel, "check c { measure module_code() }", tmp_path)
    (where := tmp_path / "where.rimm").write_text(f"""{MODULES}
        let percpu_of = find(listed, module.percpu, where: module.name == "dummy")
        for name, at in [["code", @dummy::dummy_change_carrier + 12], ["percpu", percpu_of]] {{
          check "${{name}}" {{ measure translate(at)  expect 1 }}
        }}""")
    found = rimm("scan", where, "--kernel", kernel, "--snapshot", edited.path, "--json", status=1)
    code, percpu = (int(x["findings"][0]["found"], 16) for x in found.checks.values())
    patch = (code, b"\x0f\x0b")
    assert scan_while(edited, [[patch]], tmp_path)["status"] == "changed"
    turns = [[patch, (percpu, n.to_bytes(8, "little"))] for n in range(1009)]
    moving = scan_while(edited, turns, tmp_path)
    assert (moving["status"], "dummy keeps moving" in moving["reason"]) == ("error", True)
    assert scan_while(edited, [[]], tmp_path)["status"] == "unchanged"
    edited.path.unlink()
