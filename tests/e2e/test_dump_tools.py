"""One guest, dumped by each of the real tools, is judged as it is from SMM."""

import subprocess

import pytest

from dump_tools import lime_module
from dumped_guest import dumped_guest
from harness import rimm
from qemu_monitor import dump_guest

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.timeout(7200)]

PACKS = ("linux-core", "linux-hidden", "linux-hooks", "linux-settings")
DRILLS = (
    ("memory", "@__x64_sys_vhangup + 12", "--xor", 1),
    ("memory", "@sys_call_table + 8 * 153", "--xor", 0x10),
    ("memory", "@idt_table + 16 * 200", "--xor", 8),
    ("memory", "@boot_cpu_physical_apicid + 3", "--xor", 1),
    ("page", "@sys_call_table", "--set", 2),
    ("register", "idtr_limit", "--xor", 0x1000, "--cpu", 1),
)
IN_MEMORY = {
    "kernel_code",
    "system_call_table",
    "read_only_data",
    "idt_targets",
    "boot_written_data",
    "read_only_mapping",
}


def live_dumps(guest, file):
    """Writes each to `file` in turn, and gives its name and its options."""
    monitor = guest.node.folder / "qmp.sock"
    for format in ("elf", "kdump-zlib"):
        file.unlink(missing_ok=True)
        dump_guest(monitor, file, format)
        yield f"QEMU's {format}", ()
    file.unlink()
    guest.lime(file)
    yield "LiME", ()
    guest.avml(file, "--compress")
    yield "AVML with Snappy", ()


def rarer_dumps(guest, file):
    guest.avml(file)
    yield "AVML", ()
    (iomem := file.with_name("iomem")).write_text(guest.node.exec("cat /proc/iomem"))
    guest.lime(file, "raw")
    yield "LiME's raw", ("--layout", iomem)
    guest.lime(file, "padded")
    yield "LiME's padded", ("--layout", "flat")
    file.unlink()


def crash_dumps(guest, file):
    vmcore = guest.crash(file).rename(file.with_name("vmcore"))
    for options in ("-c -d 31", "-l -d 1", "-E -d 31", "-F -c -d 31"):
        command = ["makedumpfile", *options.split(), vmcore]
        file.unlink(missing_ok=True)
        if "-F" in options:
            with file.open("wb") as output:
                subprocess.run(command, stdout=output, stderr=subprocess.DEVNULL, check=True)
        else:
            subprocess.run([*command, file], capture_output=True, check=True)
        yield f"makedumpfile {options}", ()
    vmcore.replace(file)
    yield "/proc/vmcore", ()


def findings(report, names):
    return {
        (name, finding["address"], finding["message"])
        for name in names
        for finding in report.checks[name]["findings"]
    }


@pytest.fixture
def file(tmp_path):
    yield tmp_path / "dump"
    for name in ("dump", "vmcore"):
        (tmp_path / name).unlink(missing_ok=True)


@pytest.fixture
def place(kernel, tmp_path):
    """The kernel's files, with LiME's module among them: it is loaded while it takes a dump."""
    subprocess.run(["cp", "-rs", kernel.with_name("modules"), tmp_path], check=True)
    (tmp_path / "modules/lime.ko").symlink_to(lime_module(kernel))
    return "--kernel", kernel, "--modules", tmp_path / "modules", "--json"


def assert_healthy(dumps, file, place, oracle):
    for name, options in dumps:
        done = rimm("scan", *PACKS, *place, "--snapshot", file, *options, "--oracle", oracle)
        passed = [x for x in done.checks.values() if x["status"] == "unchanged"]
        assert len([x for x in passed if x["elements"] and x["vouched_by"] != "baseline"]) >= 35, (
            name
        )


@pytest.mark.parametrize(
    ("cpu", "append"),
    [("max", "pti=on"), ("max,la57=off", "pti=on"), ("max,la57=off", "pti=off")],
    ids=["five levels and KPTI", "four levels and KPTI", "four levels"],
)
def test_each_dump_gives_the_findings_of_smm(kernel, tmp_path, file, place, cpu, append):
    oracle = tmp_path / "oracle"
    with dumped_guest(kernel, tmp_path, cpu, append) as guest:
        node = guest.node.folder
        assert_healthy(live_dumps(guest, file), file, place, oracle)
        rimm("scan", *PACKS, *place, "--node", node)
        for verb, *arguments in DRILLS:
            rimm("drill", verb, node, *arguments)
        from_smm = rimm("scan", *PACKS, *place, "--node", node, status=1)
        assert {name for name, *_ in findings(from_smm, from_smm.checks)} >= IN_MEMORY | {"idtr"}
        for dumps in (live_dumps, crash_dumps):
            for name, _ in dumps(guest, file):
                done = rimm(
                    "scan", *PACKS, *place, "--snapshot", file, "--oracle", oracle, status=1
                )
                measured = {x for x, status in done.statuses.items() if status != "skipped"}
                assert measured >= IN_MEMORY and ("idtr" in measured) == ("QEMU" in name), name
                assert "error" not in done.statuses.values(), name
                assert findings(done, measured) == findings(from_smm, measured), name


def test_a_healthy_guest_has_no_findings_in_any_other_dump(kernel, tmp_path, file, place):
    with dumped_guest(kernel, tmp_path, "max", "pti=on") as guest:
        # With paging, QEMU's headers describe only part of the memory. The rest is not zeros.
        dump_guest(guest.node.folder / "qmp.sock", file, paging=True)
        partial = rimm("scan", *PACKS, *place, "--snapshot", file, "--oracle", tmp_path / "other")
        assert set(partial.statuses.values()) == {"unchanged", "baselined", "skipped"}
        file.unlink()
        for dumps in (rarer_dumps, crash_dumps):
            assert_healthy(dumps(guest, file), file, place, tmp_path / "oracle")
