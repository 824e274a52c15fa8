"""What only the real firmware can show."""

import base64
import hashlib
import lzma
import subprocess
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from harness import rimm
from inspector_socket import live_inspector
from lab_nodes import booted
from rimm_compiler.paths import locked
from rimm_firmware import build_firmware
from rimm_firmware.image import find_edk2, workspace_of
from rimm_firmware.policy import read_root_key
from rimm_firmware.wire import CONSTANTS, ENUMS
from rimm_firmware.wire.messages import Task
from rimm_lab.rimmd import root_public_key
from waiting import until
from wire_client import RefusedError

pytestmark = pytest.mark.lab

LZMA_SECTION = uuid.UUID("EE4E5898-3914-4259-9D6E-DC7BD79403CF").bytes_le


def low_memory(channel):
    """Tasks over RAM that Linux reserves and leaves alone."""
    starts = range(0x50000, 0x90000, 0x8000)
    return [Task(channel.primitives["rimm/physical"], start, 0x8000) for start in starts]


def test_both_cpus_hash_in_smm_and_agree_with_one(node):
    with live_inspector(node.folder) as inspector:
        channel = inspector.connect()
        tasks = low_memory(channel)
        alone = channel.run(tasks, options=ENUMS["option"]["one_cpu"]).entries
        shared = []

        def both_worked():
            shared.append(channel.run(tasks).entries)
            return {entry.worker for entry in shared[-1]} == {0, 1}

        # On a busy host, one CPU may have done it all before the other gets a core.
        for _ in range(3):
            until(both_worked)
    assert channel.info["platform"] == ENUMS["platform"]["smm"]
    assert len({entry.worker for entry in alone}) == 1
    assert [len(entry.digests) for entry in alone] == [8] * len(tasks)
    for entries in shared:
        assert [entry.digests for entry in entries] == [entry.digests for entry in alone]


def test_tags_in_smm_are_the_gmac_of_what_was_digested(node):
    flags, zeros = ENUMS["task_flag"], bytes(CONSTANTS["tag_run"])
    with live_inspector(node.folder) as inspector:
        channel = inspector.connect()
        tasks = low_memory(channel)
        plain, alone, both = (
            channel.run([replace(task, flags=flag) for task in tasks]).entries
            for flag in (0, flags["tags"], flags["tagged_digests"])
        )
    runs = [record for entry in both for record in entry.records]
    assert b"".join(run.value[:16] for run in runs) == b"".join(e.records[0].value for e in alone)
    assert b"".join(run.value[16:] for run in runs) == b"".join(e.records[0].value for e in plain)
    empty = [run for run in runs if run.value[16:] == 4 * hashlib.sha256(zeros[:4096]).digest()]
    assert empty and all(run.value[:16] == channel.tag(run.key, zeros) for run in empty)


def test_the_guests_vector_registers_survive_smis(node, tmp_path):
    source, program = Path(__file__).with_name("hold_vectors.S"), tmp_path / "hold"
    options = ["-nostdlib", "-static", "-s", "-Wl,-n,--build-id=none"]
    subprocess.run(["gcc", *options, source, "-o", program], check=True)
    text = base64.b64encode(program.read_bytes()).decode()
    node.exec(f"echo {text} | base64 -d > /hold_vectors; chmod +x /hold_vectors")
    line = "taskset {0} /hold_vectors >>/tmp/held{0} 2>/dev/null & echo $!"
    pids = {cpu: int(node.exec(line.format(cpu))) for cpu in (1, 2)}

    def assert_both_still_hold():
        # The second of two more marks follows comparisons that all began after this call did.
        for cpu, pid in pids.items():
            marked = f"grep -q .. /tmp/held{cpu}"
            node.exec(f": >/tmp/held{cpu}")
            node.until(f"{marked} || [ ! -e /proc/{pid} ]")
            node.exec(marked)

    try:
        assert_both_still_hold()
        with live_inspector(node.folder) as inspector:
            channel = inspector.connect()
            for signed in [False] * 8 + [True] * 2:
                assert channel.run(low_memory(channel), signed=signed).entries[0].digests
            for flag in ENUMS["task_flag"]["tags"], ENUMS["task_flag"]["tagged_digests"]:
                tasks = [replace(task, flags=flag) for task in low_memory(channel)]
                assert channel.run(tasks).entries[0].records
        assert_both_still_hold()
    finally:
        node.exec("kill $(pidof hold_vectors); rm /hold_vectors /tmp/held?", status=None)


def test_cpuid_is_recorded_at_boot_as_a_snapshot_reads_it(node, tmp_path):
    pack = tmp_path / "features.rimm"
    pack.write_text("""
        check smep { measure cpuid(7, register: ebx, mask: bit(7)) expect bit(7) }
        check long_mode { measure cpuid(0x80000001, register: edx, mask: bit(29)) expect bit(29) }
        check absent { measure cpuid(0x3F, register: eax) expect 0 }
    """)
    assert set(node.scan(pack).statuses.values()) == {"unchanged"}
    rimm("lab", "snapshot", node.folder, "-o", tmp_path / "node.snapshot")
    saved = ("--kernel", node.kernel, "--snapshot", tmp_path / "node.snapshot")
    statuses = rimm("scan", pack, *saved, "--json", status=2).statuses
    assert statuses == {"smep": "unchanged", "long_mode": "unchanged", "absent": "error"}


@pytest.mark.full
def test_a_strict_policy_holds_in_smm_and_raises_no_alarm(kernel, tmp_path):
    policy, pack = tmp_path / "policy.toml", tmp_path / "strict.rimm"
    policy.write_text('max_bins_per_minute = 300\nreveals = ["registers", "msrs", "translations"]')
    pack.write_text("""
        check page { measure memory(@idt_table, length: 4KiB) }
        check byte { measure memory(@idt_table, length: 1) }
    """)
    with booted(kernel, "--firmware", build_firmware(root_public_key(), policy=policy)) as node:
        with live_inspector(node.folder) as inspector:
            channel, started, accepted = inspector.connect(), time.monotonic(), 0
            while accepted < 40:
                with suppress(RefusedError):
                    channel.run([])
                    accepted += 1
            # 30 may come at once, and then five a second by the ACPI timer.
            assert accepted <= 31 + 5 * (time.monotonic() - started)
        scan = node.scan(pack, status=2)
    assert scan.json["alerts"] == []
    assert scan.statuses == {"page": "baselined", "byte": "error"}
    assert "whole pages" in scan.checks["byte"]["reason"]


def test_the_image_holds_the_public_root_and_no_secret():
    public = root_public_key()
    image = build_firmware(public).read_bytes()
    volumes = image[image.index(LZMA_SECTION) + len(LZMA_SECTION) + 4 :]
    content = image + lzma.LZMADecompressor(lzma.FORMAT_ALONE).decompress(volumes)
    assert content.count(read_root_key(public)) == 1
    for name in ("root.key", "bem.key"):
        pem = public.with_name(name).read_bytes()
        scalar = load_pem_private_key(pem, None).private_numbers().private_value
        for form in (scalar.to_bytes(32), scalar.to_bytes(32, "little"), pem.splitlines()[1]):
            assert form not in content


def test_the_drivers_only_randomness_is_the_cpus():
    build_firmware(root_public_key())
    workspace = workspace_of(find_edk2(None))
    with locked(workspace / "lock"):
        (listing,) = workspace.glob(
            "Build/*/*/X64/RimmPkg/Inspector/OUTPUT/static_library_files.lst"
        )
        libraries = [Path(line).stem for line in listing.read_text().split()]
        (driver,) = workspace.glob("Build/*/*/X64/RimmInspector.debug")
        code = subprocess.run(["objdump", "-d", driver], capture_output=True, text=True).stdout
    assert [name for name in libraries if "Rng" in name] == ["BaseRngLib"]
    assert "\trdrand " in code
    assert "\trdseed " in code
