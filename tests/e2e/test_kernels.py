"""Every supported kernel is clean and its drills are found. The newest has forms of its own."""

import numpy as np
import pytest

from cet_snapshot import SHADOW_STACK, use_cet
from fred_snapshot import use_fred
from furnished_guest import ALSO_TRACED
from guest_hooks import TRACED
from harness import rimm
from kernel_trial import MATRIX, NEWEST, try_kernel
from other_machine import OtherMachine
from rimm_compiler import api
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.os.linux.code import build, shapes, x86
from rimm_compiler.pack import Pack
from snapshot_edit import EditedSnapshot

pytestmark = pytest.mark.lab

TEXT = "check text { measure code(@_stext .. @_etext) }"
SMALL = "check small { measure code(extent(@__x64_sys_vhangup)) }"
MODULES = 'check modules { measure module_code(allow: "*") }'
FORGOTTEN_KEXEC = """
import linux-hidden as hidden

test "the page of a forgotten image is seen" {
  tamper memory(@kexec_image, value: 0)
  expect hidden.executable_heap changed
}
"""
UNUSED_WITH_FRED = {"idt", "idt_placement", "idt_targets"}
UNUSED_WITH_FRED |= {"syscall_entry_32", "sysenter_entry", "syscall_flags"}
UNUSED_WITH_FRED |= {"idt_mapping", "interrupt_stacks", "sysenter_stack"}
# The emulator has neither feature.
OF_CET = {"cet", "branch_tracking"}
OF_FRED = {"fred_stack_levels", "fred_stack_1", "fred_stack_2", "fred_stack_3"}


@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("setting", [x for x in MATRIX if x != NEWEST], ids=str)
def test_a_supported_kernel_is_clean_and_its_drills_are_found(setting, tmp_path):
    trial = try_kernel(setting, tmp_path)
    (tmp_path / "snapshot").unlink()
    assert trial.faults() == []


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("newest")
    yield try_kernel(NEWEST, folder), folder / "snapshot"
    (folder / "snapshot").unlink()


@pytest.fixture(scope="module")
def _edited(newest, tmp_path_factory):
    kernel, folder = fetch_kernel(NEWEST.kernel), tmp_path_factory.mktemp("edited")
    with EditedSnapshot(newest[1], kernel, f"{TEXT}\n{SMALL}", folder) as edited:
        yield edited


@pytest.fixture
def edited(_edited):
    yield _edited
    _edited.undo()


@pytest.fixture(scope="module")
def sites(_edited):
    """The link addresses of the sites of a kind, or of those of them that have an operand."""
    reference, base = build.Builder(_edited.target).kernel()[0], _edited.target.link_base

    def of(kind, operand=None):
        numbers = [n for n, shape in enumerate(reference.shapes) if shape.kind == kind]
        rows = reference.sites[np.isin(reference.sites["shape"], numbers)]
        if operand:
            rows = rows[rows["operand"] == _edited.address(operand) - base]
        return [base + at for at in rows["at"].tolist()]

    return of


def places(edited, check):
    return {int(finding["address"], 16) - edited.slide for finding in check["findings"]}


def test_the_newest_kernel_is_clean_and_its_drills_are_found(newest):
    trial, _ = newest
    assert trial.faults() == []
    assert set(trial.named("skipped")) == OF_CET | OF_FRED and len(trial.drills) > 400


@pytest.mark.full
def test_a_form_of_one_static_call_is_not_legal_for_another(edited, sites):
    warning = edited.read(sites("static call", "__SCT__WARN_trap")[0], 5)
    other = sites("static call", "__SCT__cond_resched") or sites("static call", "__SCT__x86_idle")
    assert warning[0] not in x86.CALL
    edited.write(other[0], warning)
    assert places(edited, edited.scan(status=1).checks["text"]) == {other[0]}


@pytest.mark.full
def test_a_constant_that_has_no_variable_is_held_to_its_other_sites(edited, sites):
    unit, base = build.KernelUnit(edited.target), edited.target.link_base
    listed = {base + at for at in unit.places("runtime_ptr___dentry_cache", 4)[0].tolist()}
    site = min(listed & set(sites("runtime constant")))
    edited.write(site + 1, bytes([edited.read(site + 1, 1)[0] ^ 1]))
    assert places(edited, edited.scan(status=1).checks["text"]) == {site}


@pytest.mark.full
def test_a_jump_to_a_bpf_trampoline_is_legal_only_as_it_is_registered(edited, sites):
    site = min(at for at in sites("ftrace site") if at >= edited.address("vfs_write"))
    jump = edited.read(site, 5)
    assert jump.startswith(x86.JUMP)
    for other in (x86.CALL + jump[1:], jump[:1] + bytes([jump[1] ^ 0x10]) + jump[2:]):
        edited.write(site, other)
        assert places(edited, edited.scan(status=1).checks["text"]) == {site}


@pytest.mark.full
def test_the_page_of_a_kexec_image_is_excused_only_while_it_is_loaded(newest, tmp_path):
    (tmp_path / "kexec.rimm").write_text(FORGOTTEN_KEXEC)
    place = ["--kernel", fetch_kernel(NEWEST.kernel), "--snapshot", newest[1]]
    report = rimm("test", tmp_path / "kexec.rimm", *place, "-k", "forgotten", "--json").json
    assert [test["status"] for test in report["tests"]] == ["passed"]


@pytest.mark.full
def test_an_unknown_form_is_one_error_and_hides_no_change(edited, sites):
    returns = sites("return site")
    for site in returns:
        edited.write(site, b"\xf3\xc3\xcc\xcc\xcc")
    for check in edited.scan(status=2).checks.values():
        assert (check["status"], check["findings"]) == ("error", [])
        assert check["reason"].startswith("the site table .return_sites has a form")

    # Among them: another form, a run of hooks, and a byte outside any site.
    odd, hooked, plain = returns[1000], returns[5000:5020], edited.address("__x64_sys_reboot") - 1
    edited.write(odd, b"\x0f\x0b")
    for site in hooked:
        edited.branch(site, x86.JUMP, edited.address("empty_zero_page"))
    edited.write(plain - 14, b"\xc3")
    text = edited.scan(status=1).checks["text"]
    assert text["status"] == "changed"
    assert {odd, hooked[0], plain & -4096} <= places(edited, text) <= {odd, *hooked, plain & -4096}


@pytest.mark.full
def test_hooks_are_a_change_however_many_there_are(edited, sites):
    start = edited.address("__x64_sys_vhangup")
    for site in sites("ftrace site"):
        edited.branch(site, x86.JUMP, edited.address("empty_zero_page"))
    checks = edited.scan(status=1).checks
    assert {check["status"] for check in checks.values()} == {"changed"}
    assert 0 <= min(places(edited, checks["small"])) - start <= len(x86.ENDBR)


@pytest.mark.full
def test_a_compiler_that_lacks_one_of_this_kernels_forms_names_the_table(
    edited, monkeypatch, tmp_path
):
    monkeypatch.setattr(shapes, "_INLINED", {})
    monkeypatch.setattr(build, "cache_file", lambda _, what: tmp_path / what)
    kernel, files = fetch_kernel(NEWEST.kernel), tmp_path / "modules"
    files.mkdir()
    for file in (x for name in ("xfs", "loop") for x in kernel.parent.rglob(f"{name}.ko*")):
        (files / file.name).symlink_to(file)
    pack = Pack.from_text(f"{TEXT}\n{MODULES}", "checks.rimm")
    api.compile(pack, api.load_target(kernel, modules=files)).write(tmp_path / "bundle")
    done = rimm("scan", tmp_path / "bundle", "--snapshot", edited.path, "--json", status=2)
    for check in done.checks.values():
        assert (check["status"], check["findings"]) == ("error", [])
        assert check["reason"].startswith("the site table .static_call_sites has a form")


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    bundle, kernel = tmp_path_factory.mktemp("core") / "bundle", fetch_kernel(NEWEST.kernel)
    allowed = f"allowed_tracing={TRACED},{ALSO_TRACED}"
    rimm("compile", "linux-core", "--kernel", kernel, "--set", allowed, "-o", bundle)
    return bundle


@pytest.mark.full
@pytest.mark.parametrize("whole_cr4", [True, False], ids=["by CR4", "by CPUID"])
def test_with_fred_the_kernel_is_found_and_its_entry_is_checked(edited, core, whole_cr4, tmp_path):
    def scan(status):
        state = {"XDG_STATE_HOME": tmp_path}
        return rimm("scan", core, "--snapshot", edited.path, "--json", status=status, env=state)

    use_fred(edited, whole_cr4=whole_cr4)
    done = scan(0)
    assert {
        name for name, x in done.statuses.items() if x == "skipped"
    } == UNUSED_WITH_FRED | OF_CET
    assert done.statuses["syscall_entry"] == "unchanged"
    assert "FRED_CONFIG" in done.json["node"]["anchors"]
    assert "LSTAR" not in done.json["node"]["anchors"]

    edited.undo()
    use_fred(edited, "empty_zero_page", whole_cr4)
    done = scan(1)
    assert [name for name, x in done.statuses.items() if x == "changed"] == ["syscall_entry"]
    assert {x["name"]: x["status"] for x in done.json["triggers"]}["idt_hooked"] == "clear"


@pytest.mark.full
def test_with_fred_every_drill_is_found(edited, core):
    use_fred(edited)
    report = rimm("test", core, "--snapshot", edited.path, "--json").json
    left = {x["name"] for x in report["drills"] if x["status"] != "passed"}
    assert left == UNUSED_WITH_FRED | OF_CET
    passed = {x["name"] for x in report["tests"] if x["status"] == "passed"}
    assert {
        "a redirected system call entry is seen",
        "a changed table of handlers is seen",
        "a changed stack level is seen",
        *(f"another stack for level {level} is seen" for level in (1, 2, 3)),
    } <= passed


@pytest.mark.full
def test_with_cet_every_drill_is_found_unless_the_firmware_has_the_msr(newest, core, tmp_path):
    machine = OtherMachine(newest[1], tmp_path / "snapshot")
    report = rimm("test", core, "--snapshot", use_cet(machine), "--json").json
    assert {x["name"] for x in report["drills"] if x["status"] != "passed"} == OF_FRED
    passed = {x["name"] for x in report["tests"] if x["status"] == "passed"}
    assert {
        "CET cleared on the second CPU is seen",
        "branch tracking that is turned off is seen",
    } <= passed

    place = "--snapshot", use_cet(machine, SHADOW_STACK), "--oracle", tmp_path / "oracle"
    statuses = rimm("scan", core, *place, "--json").statuses
    assert (statuses["cet"], statuses["branch_tracking"]) == ("unchanged", "skipped")
    machine.path.unlink()
