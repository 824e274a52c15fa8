"""Function pointers are held to the entries of known functions, in objects and in variables."""

import random

import pytest

from harness import rimm
from pointer_trial import trial_of
from rimm_compiler import api

pytestmark = pytest.mark.lab

INSIDE = "the pointer leads into the middle of a function"
OUTSIDE = "the pointer leads outside the allowed ranges"
PACK = """
let listed = list(@modules, link: module.list)
let code = ranges(listed, module.core_layout.base, length: module.core_layout.text_size)
let known = [@_stext .. @_etext, code]
let protocols = list(@proto_list, link: proto.node)
let drivers = list(@tty_drivers, link: tty_driver.tty_drivers)
let handler = @tcp_prot + offsetof(proto.diag_destroy)
let validate = @dummy::dummy_link_ops + offsetof(rtnl_link_ops.validate)
let zeros = deref(deref(@kthreadd_task), task_struct.stack) + 64
let dummy = find(listed, where: module.name == "dummy")

check all { measure callbacks(protocols, within: known, label: proto.name) }
check some { measure callbacks(protocols, without: proto.diag_destroy, within: known) }
check tables { measure callbacks(tables: objects(tty_driver.ops, each: drivers), within: known) }
check anywhere { measure callbacks(objects(tty_driver.ops, each: drivers), within: known) }
check kernel { measure kernel_callbacks(within: [known, @_sinittext .. @_einittext]) }
check modules { measure module_callbacks(within: known) }

for name, to in [["kernel", @schedule], ["module", @dummy::dummy_setup]] {
  test "an entry of the ${name}" {
    tamper pointer(handler, to: to)
    expect all unchanged  expect kernel unchanged
  }
  test "inside the ${name}" {
    tamper pointer(handler, to: to + 1)
    expect all changed  expect kernel changed  expect some unchanged  expect modules unchanged
  }
}
test "data" { tamper pointer(handler, to: @init_task)  expect all changed  expect kernel changed }
test "a module's variable" { tamper pointer(validate, to: @init_task)  expect modules changed }
test "a table in the heap" {
  tamper pointer(find(drivers, tty_driver.ops), to: zeros)
  expect tables changed  expect anywhere unchanged
}
test "another build" {
  tamper pointer(handler, to: @dummy::dummy_setup + 1)
  tamper pointer(dummy + offsetof(module.exit), to: @dummy::dummy_setup)
  expect all unchanged  expect modules skipped
}
test "an exit that is no build's" {
  tamper pointer(handler, to: @dummy::dummy_setup + 1)
  tamper pointer(dummy + offsetof(module.exit), to: @init_task)
  expect all changed  expect modules changed
}
"""


def test_only_a_functions_entry_passes_and_findings_say_why(kernel, snapshot, tmp_path):
    (pack := tmp_path / "mine.rimm").write_text(PACK)
    report = rimm("test", pack, "--kernel", kernel, "--snapshot", snapshot, "--json").json
    assert {test["status"] for test in report["tests"]} == {"passed"}, report["tests"]
    seen = {
        (test["name"], check["name"]): [(x["message"], x.get("label")) for x in check["findings"]]
        for test in report["tests"]
        for check in test["checks"]
    }
    for name, message in [
        ("inside the kernel", INSIDE),
        ("inside the module", INSIDE),
        ("data", OUTSIDE),
    ]:
        assert seen[name, "all"] == [(message, "TCP diag_destroy")]
        assert seen[name, "kernel"] == [(message, None)]
    offset = api.load_target(kernel).types.offsetof("rtnl_link_ops.validate")
    assert seen["a module's variable", "modules"] == [
        (OUTSIDE, f"dummy::dummy_link_ops+{offset:#x}")
    ]
    assert seen["a table in the heap", "tables"] == [(OUTSIDE, "tty_operations")]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("callbacks(within: code)", "there is nothing to measure"),
        ("callbacks(protocols, field: module.init, within: code)", "visits no `module`"),
        ("callbacks(protocols, label: module.name, within: code)", "visits no `module`"),
        ("callbacks(protocols, field: proto.obj_size, within: code)", "so it is no pointer"),
        ("callbacks(objects(@init_cred, of: cred), within: code)", "holds no function pointer"),
    ],
)
def test_a_call_that_would_measure_less_than_it_says_is_refused(kernel, call, message):
    text = "let code = @_stext .. @_etext  let protocols = list(@proto_list, link: proto.node)\n"
    pack = api.Pack.from_text(f"{text}check c {{ measure {call} }}")
    assert message in "".join(map(str, api.check(pack, api.load_target(kernel)).diagnostics))


def test_most_pointers_drawn_at_random_are_found(kernel, snapshot, tmp_path):
    """`benchmarks/pointers.py` gives the figure. This draw leaves out what only digests cover."""
    with trial_of(["linux-hooks"], kernel, snapshot, tmp_path) as trial:
        assert trial.noise == []
        live = [one for one in trial.pointers if not one.is_null and one.home != "read-only data"]
        assert len(live) > 12_000 and len({one.home for one in live}) == 4
        missed = trial.missed(random.Random(1).sample(live, 100))
        # A few in a hundred are missed, and the draw differs from one boot to the next.
        assert len(missed) < 20, missed
