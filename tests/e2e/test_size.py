"""A large machine meets no cap: all of it is measured, and a change at its far end is found."""

from contextlib import closing, contextmanager

import pytest

from guest_programs import allow_busybox
from harness import rimm
from lab_nodes import booted
from large_machine import GIB, MIB, NO_EXECUTE, PAGE, PRESENT, TIB, LargeMachine
from rimm_compiler.loading import kernel_files

pytestmark = pytest.mark.lab

PACKS = ("linux-core", "linux-hidden", "linux-hooks", "linux-settings")
OF_PROGRAMS = """
let symbols = list(@bpf_kallsyms, link: bpf_ksym.lnode)
let programs = ranges(symbols, bpf_ksym.start, end: bpf_ksym.end)
let loaded = xarray(@prog_idr + offsetof(idr.idr_rt), of: bpf_prog)
let area = 0xFFFF_FFFF_E000_0000 .. 0xFFFF_FFFF_F000_0000

check owned { measure mapping(area, holes: true, executable: false, ignore: programs) }
check entries { measure pointers(loaded, field: bpf_prog.bpf_func, within: programs) }
"""
# The modules in these folders need no device.
MODULES = ("/fs/nls/", "/kernel/crypto/", "/net/netfilter/", "/net/sched/", "/ipv4/netfilter/")


def compiled(kernel, folder, *packs_and_flags):
    rimm("compile", *packs_and_flags, "--kernel", kernel, "-o", folder / "size.bundle")
    return folder / "size.bundle"


def scan(bundle, machine, *flags):
    oracle = bundle.with_name("oracle.sqlite")
    place = "--snapshot", machine.path, "--oracle", oracle
    # Long Bins spare round trips. `benchmarks/size.py` has the usual ones.
    return rimm("scan", bundle, *place, *flags, "--budget-us", 5000, "--json", status=None)


def noise(done):
    """The places of each changed Check's findings, and the reason of each failed one."""
    return {
        name: {(x.get("cpu"), int(x.get("address") or "0", 16)) for x in check["findings"]}
        or check["reason"]
        for name, check in done.checks.items()
        if check["status"] in ("changed", "error")
    }


@contextmanager
def flipped(machine, *edits):
    """Each edit is a physical address, and the bits to flip in the word there."""

    def flip():
        for physical, bits in edits:
            machine.set_word(physical, machine.word(physical) ^ bits)

    flip()
    yield
    flip()


def test_more_ranges_than_a_bin_holds_are_all_applied_on_every_cpu(kernel, snapshot, tmp_path):
    (tmp_path / "programs.rimm").write_text(OF_PROGRAMS)
    bundle = compiled(kernel, tmp_path, tmp_path / "programs.rimm")
    with closing(LargeMachine(snapshot, tmp_path / "large", kernel, cpus=40)) as machine:
        programs, pages = machine.add_programs(5000)
        entry = machine.offset("bpf_prog.bpf_func")
        for program, page in zip(programs, pages, strict=True):
            machine.write(program + entry, page)
        machine.finish()
        clean = scan(bundle, machine)
        assert (noise(clean), clean.checks["owned"]["cpus"]) == ({}, 40)
        assert clean.checks["owned"]["bytes"] == 0 and clean.json["bins"]["bytes"] < MIB

        gap, own_gap = pages[-2] + PAGE, pages[-600] + PAGE
        with flipped(
            machine,
            (machine.entry(gap), machine.top - PAGE | PRESENT),
            (
                machine.own_entry(machine.cpus[39].registers["cr3"], own_gap),
                machine.top - PAGE | PRESENT,
            ),
            (machine.physical(programs[-1] + entry), 128),
        ):
            assert noise(scan(bundle, machine)) == {
                "owned": {(None, gap), (39, own_gap)},
                "entries": {(None, programs[-1] + entry)},
            }
        # With its own copy of the tables, the last CPU needs the ranges too.
        assert noise(scan(bundle, machine)) == {}

        # Without this bit of EFER, tables that a CPU shares make every page executable.
        machine.set_word(machine.entry(gap), machine.top - PAGE | PRESENT | NO_EXECUTE)
        machine.cpus[38].registers["efer"] ^= 1 << 11
        machine.save()
        assert noise(scan(bundle, machine)) == {"owned": {(38, gap)}}


@pytest.fixture(scope="module")
def with_modules(kernel, tmp_path_factory):
    path = tmp_path_factory.mktemp("modules") / "node.snapshot"
    with booted(kernel, "--cpu", "max,la57=off") as node:
        files = kernel_files(kernel).module_files.items()
        names = sorted(name for name, file in files if any(x in str(file) for x in MODULES))
        names = [name for name in names if name != "tcrypt"]  # It only runs tests.
        while int(node.exec("wc -l </proc/modules")) < 300:
            batch, names = names[-15:], names[:-15]
            assert batch
            node.exec(f"for name in {' '.join(batch)}; do modprobe $name; done; true")
        rimm("lab", "snapshot", node.folder, "-o", path)
    yield path
    path.unlink()


@pytest.mark.full
def test_the_shipped_packs_measure_all_of_a_large_server(kernel, with_modules, tmp_path):
    # All the programs have one content, which is approved where there is one of them.
    site = "--site", tmp_path / "site.toml"
    with closing(LargeMachine(with_modules, tmp_path / "trusted", kernel)) as trusted:
        trusted.add_programs(1)
        place = "--kernel", kernel, "--snapshot", trusted.finish().path
        rimm("approve", "linux-hooks", *place, *site, "--reason", "the server's own")
    bundle = compiled(kernel, tmp_path, *PACKS, *site)
    grown = LargeMachine(with_modules, tmp_path / "large", kernel, cpus=256, ram=TIB)
    with closing(grown) as machine:
        tasks, (programs, pages) = machine.add_processes(50_000), machine.add_programs(10_000)
        machine.finish()
        first = scan(bundle, machine, *site)
        assert noise(first) == {}
        assert first.checks["write_protect"]["cpus"] == 256
        assert first.checks["hidden_process"]["elements"] > 2 * 50_000
        assert first.checks["bpf_programs"]["elements"] >= 10_000
        assert int(first.checks["module_code"]["reason"].split()[0]) >= 300

        last_ram, past_code = machine.direct + machine.top - 2 * MIB, pages[-1] + PAGE
        stack = machine.read(tasks[-1] + machine.offset("task_struct.stack"))
        link = tasks[-2] + machine.offset("task_struct.tasks")
        before, after = machine.read(link + 8), machine.read(link)
        module = machine.read(machine.at("modules") + 8) - machine.offset("module.list")
        code = machine.read(module + machine.offset("module.core_layout.base"))
        machine.cpus[255].registers["cr0"] ^= 1 << 16
        machine.save()
        with flipped(
            machine,
            (machine.entry(last_ram, shift=21), NO_EXECUTE),
            (machine.entry(stack), NO_EXECUTE),
            (machine.entry(past_code), machine.top - PAGE | PRESENT),
            (machine.physical(before), link ^ after),
            (machine.physical(after + 8), link ^ before),
            (machine.physical(programs[-1] + machine.offset("bpf_prog.type")), 1),
            (machine.physical(code + PAGE - 8), 1),
        ):
            assert noise(scan(bundle, machine, *site)) == {
                "write_protect": {(255, 0)},
                "executable_heap": {(None, last_ram)},
                "executable_vmalloc": {(None, stack)},
                "unowned_module_code": {(None, past_code)},
                "hidden_process": {(None, tasks[-2])},
                "bpf_programs": {(None, programs[-1])},
                "module_code": {(None, code)},
            }
        machine.cpus[255].registers["cr0"] ^= 1 << 16
        machine.save()
        assert set(scan(bundle, machine, *site).statuses.values()) <= {"unchanged", "skipped"}


@pytest.mark.full
def test_over_a_million_pages_of_running_code_are_all_judged(kernel, snapshot, tmp_path):
    bundle = compiled(kernel, tmp_path, "linux-files", *allow_busybox(tmp_path))
    with closing(LargeMachine(snapshot, tmp_path / "large", kernel, ram=GIB)) as machine:
        tasks = machine.add_processes(5000, running=5000)
        clean = scan(bundle, machine.finish())
        assert (noise(clean), clean.checks["running_code"]["records"] > 1 << 20) == ({}, True)

        # The last process gets page tables of its own, in which one page of code is another.
        memory = tasks[-1] + machine.offset("task_struct.mm")
        shared, tables = machine.read(memory), machine.offset("mm_struct.pgd")
        own = machine.clone(shared, machine.size("mm_struct"))
        root = machine.clone(machine.read(shared + tables), PAGE, align=PAGE)
        machine.write(own + tables, root)
        code = machine.read(shared + machine.offset("mm_struct.start_code"))
        machine.set_word(
            machine.own_entry(machine.physical(root), code), machine.top - PAGE | PRESENT
        )
        machine.write(memory, own)
        (finding,) = scan(bundle, machine).checks["running_code"]["findings"]
        assert " 5999 " in finding["label"]
        machine.write(memory, shared)
        assert noise(scan(bundle, machine)) == {}
