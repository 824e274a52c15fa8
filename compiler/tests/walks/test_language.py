"""Walks in the check language, against snapshots of real kernels."""

import pytest

from harness import rimm
from rimm_compiler import api

PRELUDE = """
let text = @_stext .. @_etext
let listed = list(@modules, of: module, link: module.list)
let tasks = list(@init_task + offsetof(task_struct.tasks), link: task_struct.tasks)
"""

# `seen` has a finding for each element, which is how a test reads what a walk visited.
CHECKS = """
let first_task = filter(tasks, task_struct.pid == 1)
let areas = maple(task_struct.mm.mm_mt, each: first_task, of: vm_area_struct)
let pids = xarray(@init_pid_ns + offsetof(pid_namespace.idr.idr_rt), of: pid)
let module_code = if has(module.mem) then field(module.mem[0]) else field(module.core_layout)
let known = [text, ranges(listed, module_code)]
let dummy_operations = @dummy::dummy_netdev_ops

for name, over, label in [
  ["modules", listed, module.name],
  ["areas", areas, [task_struct.mm.map_count, position(vm_area_struct), vm_area_struct.vm_start]],
  ["named", filter(tasks, task_struct.comm in ["kthreadd", "absent"]), task_struct.pid],
  ["low", filter(pids, position(pid) in 1 .. 4 and not position(pid) == 2), pid.numbers[0].nr],
  ["sums", first_task, [10 - task_struct.pid, (task_struct.pid + 6) % 4, -task_struct.pid & 0xF]],
  ["signed", filter(first_task, task_struct.pid - 2 == -1), peek(place(task_struct.pid), width: 4)],
  ["either", filter(tasks, task_struct.pid >= 1 << 30 or task_struct.pid <= 1), task_struct.pid],
  ["parent", objects(task_struct.real_parent, each: first_task), task_struct.comm],
] {
  check "seen_${name}" { measure allowed(over, label: label, names: []) }
}

check listed_is_allowed { measure allowed(listed, label: module.name, names: ["dummy"]) }
check module_handlers {
  measure pointers(dummy_operations, field: net_device_ops, within: known)
}
check module_handlers_in_kernel {
  measure pointers(dummy_operations, field: net_device_ops.ndo_start_xmit, within: text)
}
check module_function {
  measure value(dummy_operations + offsetof(net_device_ops.ndo_start_xmit))
  expect @dummy::dummy_xmit
}
check not_loaded { measure memory(@veth::veth_netdev_ops, length: 8) }
check built_in {
  measure pointers(@ext4::ext4_file_operations, field: file_operations, within: text)
}
check nothing_found { measure value(find(listed, module.state, where: module.name == "absent")) }
check empty { measure pointers(filter(listed, false), field: module.exit, within: text) }
check wild { measure walk(list(@linux_banner, link: module.list), require: true) }
"""

DRILLS = """
let formats = list(@formats, link: linux_binfmt.lh)
let types = chain(@file_systems, link: file_system_type.next)
let protocols = array(@inet_protos, of: net_protocol, count: 256, indirect: true)
let mounts = hlist(file_system_type.fs_supers, each: types, link: super_block.s_instances)

check table { measure pointers(@sys_call_table, count: 300, null: false, within: text) }
check gates { measure pointers(@idt_table + 16 * 32, count: 200, gates: true, within: text) }
check strided {
  measure pointers(@inetsw_array, count: 4, field: inet_protosw.prot, within: @_sdata .. @_edata)
}
check required { measure walk(formats, require: linux_binfmt.min_coredump <= 4KiB) }
check chained { measure walk(types, label: file_system_type.name) }
check indirect { measure walk(protocols, key: position(net_protocol), field: net_protocol.handler) }
check hashed { measure walk(mounts, label: super_block.s_id) }

test "table" {
  tamper pointer(@sys_call_table + 8 * 153, to: 0)
  expect table changed
}
test "gate" {
  tamper memory(@idt_table + 16 * 200 + 8, xor: 1)
  expect gates changed
}
test "stride" {
  tamper pointer(@inetsw_array + 3 * sizeof(inet_protosw) + offsetof(inet_protosw.prot), to: 8)
  expect strided changed
}
test "requirement" {
  tamper memory(find(formats, linux_binfmt.min_coredump), set: 1 << 20)
  expect required changed
}
test "chain" {
  tamper unlink(types, where: file_system_type.name == "ramfs")
  expect chained changed
}
test "array" {
  tamper unlink(protocols, where: position(net_protocol) == 2)
  expect indirect changed
}
test "hlist" {
  tamper unlink(mounts, where: super_block.s_id == "sysfs")
  expect hashed changed
}
"""


@pytest.fixture(params=["", pytest.param("_612", marks=pytest.mark.full)], ids=["6.1", "6.12"])
def place(request):
    kernel, snapshot = (request.getfixturevalue(x + request.param) for x in ("kernel", "snapshot"))
    return "--kernel", kernel, "--snapshot", snapshot, "--json"


@pytest.mark.lab
def test_walks_visit_what_the_kernel_holds(tmp_path, place):
    (tmp_path / "pack.rimm").write_text(PRELUDE + CHECKS)
    checks = rimm("scan", tmp_path / "pack.rimm", *place, status=1).checks
    seen = {
        name.removeprefix("seen_"): [finding["label"] for finding in checks.pop(name)["findings"]]
        for name in list(checks)
        if name.startswith("seen_")
    }
    areas = [tuple(map(int, label.split())) for label in seen.pop("areas")]
    assert len(areas) == areas[0][0] > 3
    assert all(index == start for _, index, start in areas)
    assert seen == {
        "modules": ["dummy"],
        "named": ["2"],
        "low": ["1", "3"],
        "sums": ["9 3 15"],
        "signed": ["1"],
        "either": ["1"],
        "parent": ["swapper/0"],
    }
    assert {name: check["status"] for name, check in checks.items()} == {
        "listed_is_allowed": "unchanged",
        "module_handlers": "unchanged",
        "module_handlers_in_kernel": "changed",
        "module_function": "unchanged",
        "not_loaded": "skipped",
        "built_in": "unchanged",
        "nothing_found": "error",
        "empty": "unchanged",
        "wild": "error",
    }
    assert checks["not_loaded"]["reason"] == "the module veth is not loaded"
    assert checks["module_handlers_in_kernel"]["findings"][0]["label"] == "ndo_start_xmit"


def assert_drills_pass(folder, *place):
    (folder / "pack.rimm").write_text(PRELUDE + DRILLS)
    tests = rimm("test", folder / "pack.rimm", *place).json["tests"]
    assert [test["status"] for test in tests] == ["passed"] * 7


@pytest.mark.lab
def test_each_form_detects_its_drill_hosted(tmp_path, place):
    assert_drills_pass(tmp_path, *place)


@pytest.mark.lab
def test_each_form_detects_its_drill_from_smm(tmp_path, node):
    assert_drills_pass(tmp_path, "--kernel", node.kernel, "--node", node.folder, "--json")


@pytest.fixture(scope="module")
def diagnostics(kernel):
    target = api.load_target(kernel)
    return lambda text: api.check(api.Pack.from_text(PRELUDE + text), target).diagnostics


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("walk(listed, label: task_struct.comm)", "this walk visits no `task_struct`"),
        (
            "walk(list(task_struct.children, link: task_struct.sibling))",
            "there is no `task_struct`",
        ),
        ("walk(list(@modules, of: pid, link: module.list))", "is not a field of `pid`"),
        ("walk(list(@modules, link: module.name))", "needs a link with `next` and `prev`"),
        ("walk(hlist(@modules, link: module.list))", "needs a link with `next` and `pprev`"),
        ("walk(list(@modules, link: module.holders_dir.entry))", "leads through a pointer"),
        ("walk(array(@modules, of: module))", "this array has no end"),
        ("walk(array(@modules, count: 2))", "the size of an element is not known"),
        ('walk(listed, require: module.state == "live")', "compared with a string"),
        ("walk(listed, field: [module.state for i in 0 .. 33])", "takes at most 32"),
        ("walk(listed, field: [text])", "cannot be worked out for each element"),
        ("walk([])", "nothing to measure"),
        ("pointers(0, within: text)", "null address"),
        ("pointers(listed, field: module.state, within: text)", "it is no pointer"),
        ("pointers(listed, field: [], within: text)", "nothing to measure"),
        ("pointers(@modules, field: list_head, within: text)", "holds no function pointer"),
        ("pointers(listed, count: 2, within: text)", "are for a table"),
        ("pointers(listed, within: ranges(listed, module.name))", "these ranges have no end"),
        ("same(listed, listed)", "can never differ"),
        ("same(listed, tasks)", "one walk ends at `struct module`"),
        ("same(listed, filter(listed, module.state), key: [module.state])", "must be a field"),
        ("value(@dummy::dummy_xmitt)", "the module `dummy` has no symbol"),
        ("value(@dumy::dummy_xmit)", "this kernel has no module `dumy`"),
    ],
)
def test_mistakes_are_named(diagnostics, call, message):
    found = [x for x in diagnostics(f"check c {{ measure {call} }}") if x.code.number[0] == "E"]
    assert len(found) == 1
    assert message in found[0].message


def test_a_tree_cannot_be_unlinked_from(diagnostics):
    text = """
    let root = @proc_root + offsetof(proc_dir_entry.subdir)
    let entries = rbtree(root, link: proc_dir_entry.subdir_node)
    check c { measure walk(entries) }
    test "t" { tamper unlink(entries) expect c changed }
    """
    assert any("only a list" in x.message for x in diagnostics(text))


@pytest.mark.parametrize(
    ("first", "next_one", "call"),
    [
        ("field(module.state)", "v{0} + v{0}", "walk(listed, field: v40)"),
        ("field(module.state)", "module.state + v{0}", "walk(listed, field: v40)"),
        ("listed", "objects(module.mkobj.mod, each: v{0})", "walk(v40)"),
    ],
)
def test_what_is_too_large_meets_a_limit(diagnostics, first, next_one, call):
    lets = "".join(f"let v{n + 1} = {next_one.format(n)}\n" for n in range(40))
    found = diagnostics(f"let v0 = {first}\n{lets}check c {{ measure {call} }}")
    assert any("limit" in x.message or "more than" in x.message for x in found)
