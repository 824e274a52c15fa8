"""Scans of one dump that QEMU has made, and of what is left of it when parts are taken away."""

import os

import pytest

from dump_files import Range, as_elf, as_lime, as_raw, read_core, vmcoreinfo, without
from harness import rimm
from qemu_monitor import dump_guest
from rimm_compiler.loading import load_target

pytestmark = pytest.mark.lab

PAGE = 4096
PACK = """
check table { measure code(extent(@sys_call_table)) }
check function { measure code(extent(@__x64_sys_vhangup)) }
check mapped { measure mapping(@_stext .. @_etext, writable: false) }
check protected { measure register(cr0, mask: bit(16)) expect bit(16) }
check entry { measure msr(0xC000_0082) expect @entry_SYSCALL_64 }
check helper { measure memory(@modprobe_path, length: 16) }
"""
WITH_CPUS = {
    "table": "unchanged",
    "function": "unchanged",
    "mapped": "unchanged",
    "protected": "unchanged",
    "entry": "skipped",
    "helper": "baselined",
}
WITHOUT_CPUS = WITH_CPUS | {"protected": "skipped"}


@pytest.fixture(scope="module")
def core(_node, tmp_path_factory):
    path = dump_guest(_node.folder / "qmp.sock", tmp_path_factory.mktemp("dump") / "core")
    yield path
    path.unlink()


@pytest.fixture
def ranges(core):
    return read_core(core)[1]


@pytest.fixture
def scan(kernel, tmp_path):
    (pack := tmp_path / "own.rimm").write_text(PACK)

    def run(dump, *flags, status=0, image=kernel):
        place = ["--kernel", image, "--snapshot", dump, "--oracle", tmp_path / "oracle"]
        return rimm("scan", pack, *place, *flags, "--json", status=status)

    yield run
    (tmp_path / "dump").unlink(missing_ok=True)


@pytest.fixture
def dump(tmp_path):
    return tmp_path / "dump"


def physical(kernel, report, symbol):
    """Where a symbol of the image lies, given a scan that found the kernel."""
    address = load_target(kernel).symbols.address
    return (
        int(report.json["node"]["page_table_root"], 16) + address(symbol) - address("init_top_pgt")
    )


def flip(file, ranges, address):
    """Changes one bit of a raw image of these ranges, or changes it back."""
    offset = sum(min(max(address - one.start, 0), one.length) for one in ranges)
    with file.open("r+b") as opened:
        (byte,) = os.pread(opened.fileno(), 1, offset)
        os.pwrite(opened.fileno(), bytes([byte ^ 1]), offset)


def layout(ranges):
    return "--layout=" + ",".join(f"{x.start:#x}-{x.start + x.length - 1:#x}" for x in ranges)


def test_a_lone_core_verifies_what_it_holds_and_nothing_else(core, kernel):
    packs = ["linux-core", "linux-hidden", "linux-hooks", "linux-settings"]
    done = rimm("scan", *packs, "--kernel", kernel, "--snapshot", core, "--json")
    assert (done.json["node"]["transport"], done.json["node"]["dump_format"]) == ("dump", "elf")
    assert list(done.statuses.values()).count("unchanged") >= 35
    assert done.statuses["boot_written_data"] == "baselined"
    for name, lacking in {"syscall_entry": "MSR 0xc0000082", "debug_registers": "DR7"}.items():
        assert done.statuses[name] == "skipped" and lacking in done.checks[name]["reason"]


def test_with_no_cpu_state_a_change_is_found_and_a_dump_does_not_vouch_for_itself(
    core, ranges, kernel, scan, dump
):
    clean = scan(as_raw(core, dump, ranges), layout(ranges))
    assert clean.statuses == WITHOUT_CPUS
    assert "no CPU state" in clean.checks["mapped"]["reason"]
    assert any("torn" in caveat for caveat in clean.json["node"]["caveats"])
    flip(dump, ranges, physical(kernel, clean, "__x64_sys_vhangup") + 12)
    changed = scan(dump, layout(ranges), status=1)
    assert changed.statuses == WITHOUT_CPUS | {"function": "changed"}
    flip(dump, ranges, physical(kernel, clean, "__x64_sys_vhangup") + 12)
    assert scan(dump, layout(ranges)).statuses == WITHOUT_CPUS


@pytest.mark.full
def test_a_page_that_was_left_out_skips_its_check(core, ranges, kernel, scan, dump):
    whole = scan(core)
    assert whole.statuses == WITH_CPUS
    page = physical(kernel, whole, "__x64_sys_vhangup") // PAGE * PAGE
    done = scan(as_lime(core, dump, list(without(ranges, page, PAGE))))
    assert done.statuses == WITHOUT_CPUS | {"function": "skipped"}
    assert "does not hold the memory at" in done.checks["function"]["reason"]
    scan(dump, "--strict", status=2)


@pytest.mark.full
def test_a_vmcoreinfo_that_lies_is_not_followed(core, ranges, scan, dump):
    base = scan(core).json["node"]["kernel_base"]
    done = scan(as_elf(core, dump, ranges, vmcoreinfo(OSRELEASE="9.9.9", KERNELOFFSET="1000")))
    assert (done.json["node"]["kernel_base"], done.statuses) == (base, WITHOUT_CPUS)
    caveats = " ".join(done.json["node"]["caveats"])
    assert "VMCOREINFO" in caveats and "9.9.9" in caveats


@pytest.mark.full
def test_hooked_gates_do_not_hide_the_kernel_from_its_own_cpus(core, kernel, ranges, scan, dump):
    gates = physical(kernel, scan(core), "idt_table")
    as_elf(core, dump, ranges, read_core(core)[0])
    (held,) = (x for x in read_core(dump)[1] if x.start <= gates < x.start + x.length)
    with dump.open("r+b") as opened:
        for vector in (0, 6):
            os.pwrite(opened.fileno(), b"\1", held.offset + gates - held.start + 16 * vector)
    done = rimm("scan", "linux-core", "--kernel", kernel, "--snapshot", dump, "--json", status=1)
    assert done.statuses["idt_targets"] == "changed"


@pytest.mark.full
def test_a_dump_of_another_kernel_names_its_release(core, ranges, kernel_612, scan, dump):
    for file in (core, as_lime(core, dump, ranges)):
        error = scan(file, image=kernel_612, status=2).json["error"]
        assert error["kind"] == "other_kernel" and "release as 6.1." in error["cause"]


@pytest.mark.full
def test_a_broken_dump_is_refused_with_its_fault(core, ranges, scan, dump):
    def fault(*flags):
        error = scan(dump, *flags, status=2).json["error"]
        assert error["cure"]
        return error["cause"]

    for write in (as_elf, as_lime):
        write(core, dump, [*ranges, Range(ranges[1].start + PAGE, PAGE)])
        assert "overlap" in fault()
        os.truncate(write(core, dump, ranges), 100 << 20)
        assert "truncated" in fault()
    as_raw(core, dump, list(without(ranges, 0, PAGE)))
    assert "holes" in fault()
    assert "lost the holes" in fault("--layout", "flat")
