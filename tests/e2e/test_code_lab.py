"""Kernel code judged against the image from real SMM, and symbols against the guest's own."""

from contextlib import contextmanager

import pytest

from fleet_harness import Fleet
from guest_hooks import attach_bpf, booted_with_bpf
from harness import rimm
from lab_nodes import booted
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.loading import load_target
from waiting import until
from workload import repeating

pytestmark = pytest.mark.lab

PACK = """
param allowed = []
check text { every 1s
  measure code(@_stext .. @_etext) }
check modules { every 1s
  measure module_code() }
check tracing { measure tracing(allow: allowed) }
"""
MODULES = "dummy loop tun overlay bridge nf_tables xfs kvm"
TRACE = "cd /sys/kernel/tracing"
# Probes in mid-function, of which some become jumps. One that splits an instruction is refused.
KPROBES = """for at in $(seq 5 40); do
  echo "p:k$at do_sys_openat2+$at" >>kprobe_events; echo "p:m$at dummy_setup+$at" >>kprobe_events
done 2>/dev/null; echo 1 >events/kprobes/enable"""
NO_KPROBES = "echo 0 >events/kprobes/enable && echo >kprobe_events"
FUNCTIONS = "echo 'vfs_read tcp_sendmsg' >set_ftrace_filter && echo function >current_tracer"
NO_FUNCTIONS = "echo nop >current_tracer && echo >set_ftrace_filter"
CHURN = {
    "keys": "for v in 1 0; do echo $v >/proc/sys/kernel/sched_schedstats; done",
    "tracepoints": f"{TRACE} && echo 1 >events/sched/enable && echo 0 >events/sched/enable",
    "tracer": f"{TRACE} && {FUNCTIONS} && sleep 0.3 && {NO_FUNCTIONS}",
    "kprobes": f"{TRACE}; {KPROBES} && sleep 0.3 && {NO_KPROBES}",
    "modules": "modprobe -a veth ipip sctp_diag && sleep 0.3 && rmmod veth ipip sctp_diag",
}
JUMP = 0xE9
SWEEPS = 100  # on each of two kernels


@pytest.fixture
def pack(tmp_path):
    (tmp_path / "code.rimm").write_text(PACK)
    return tmp_path / "code.rimm"


@contextmanager
def running(node, start, stop):
    try:
        node.exec(start)
        yield
    finally:
        node.exec(stop)


def assert_symbols_equal_the_guests(node):
    target = load_target(node.kernel)
    lines = [line.split() for line in node.exec("cat /proc/kallsyms").splitlines()]
    live = [(int(line[0], 16), line[1], line[2]) for line in lines if len(line) == 3]
    slide = next(at for at, _, name in live if name == "_text") - target.link_base
    moved = [(s.address + slide * (s.kind != "A"), s.kind, s.name) for s in target.symbols]
    assert len(live) > 80_000 and moved == live


def assert_all_verified(done, kernel):
    symbols, text = load_target(kernel).symbols, done.checks["kernel_code"]
    by_image = {n: c["status"] for n, c in done.checks.items() if c["vouched_by"] == "image"}
    assert len(by_image) >= 6 and set(by_image.values()) == {"unchanged"}, done.checks
    assert text["bytes"] == symbols.address("_etext") - symbols.address("_stext")


@pytest.mark.full
def test_symbols_equal_the_guests_own(node, node_612):
    assert_symbols_equal_the_guests(node)
    assert_symbols_equal_the_guests(node_612)


def wait_for_the_jumps(node):
    """The kernel lists a probe as optimised before its worker has written the jump."""

    def opcode(address):
        (read,) = rimm("drill", "memory", node.folder, f"0x{address}", "--json").json["drills"]
        return read["changes"][0]["old"] & 0xFF

    for line in node.exec("grep OPTIMIZED /sys/kernel/debug/kprobes/list").splitlines():
        until(lambda line=line: opcode(line.split()[0]) == JUMP)


def test_registered_tracing_is_reported_and_is_no_change_of_code(node, pack):
    start = f"modprobe dummy; {TRACE}; {FUNCTIONS}; {KPROBES}"
    with running(node, start, f"{TRACE}; {NO_KPROBES}; {NO_FUNCTIONS}; rmmod dummy"):
        wait_for_the_jumps(node)
        done = node.scan(pack, "--set", 'allowed=["tcp_*"]', status=1)
    assert done.statuses == {"text": "unchanged", "modules": "unchanged", "tracing": "changed"}
    assert {(f["site"], *f["symbols"], f["owner"]) for f in done.checks["tracing"]["findings"]} == {
        ("ftrace", "vfs_read", "function_trace_call"),
        ("kprobe", "do_sys_openat2", "kprobe_dispatcher"),
        ("kprobe", "dummy::dummy_setup", "kprobe_dispatcher"),
    }


@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("name", "cpu", "cpus", "arguments"),
    [
        ("6.1-generic", "EPYC", 1, ""),
        ("6.12-generic", "max", 2, "mitigations=off"),
        ("6.1-cloud", "Skylake-Client", 2, "retbleed=stuff"),
        ("6.12-cloud", "EPYC", 2, ""),
        ("6.1-cloud", "max", 1, "mitigations=off"),
        ("6.12-generic", "Skylake-Client", 1, ""),
    ],
)
def test_the_first_scan_verifies_all_of_the_text(name, cpu, cpus, arguments, tmp_path):
    with booted(fetch_kernel(name), "--cpu", cpu, "--cpus", cpus, "--append", arguments) as node:
        node.exec(f"modprobe -a {MODULES}")
        rimm("lab", "snapshot", node.folder, "-o", tmp_path / "snapshot")
        if "generic" in name:
            assert_symbols_equal_the_guests(node)
    place = ["--kernel", node.kernel, "--snapshot", tmp_path / "snapshot"]
    assert_all_verified(rimm("scan", "linux-core", *place, "--json", status=None), node.kernel)
    (tmp_path / "snapshot").unlink()


@pytest.mark.full
def test_a_byte_changed_before_the_first_scan_of_a_boot_is_found(kernel):
    changes = {
        "kernel_code": "@__x64_sys_vhangup + 12",
        "system_call_table": "@sys_call_table + 8 * 153",
        "idt_targets": "@idt_table + 16 * 200",
    }
    with booted(kernel) as node:
        node.exec("modprobe dummy")
        for place in changes.values():
            rimm("drill", "memory", node.folder, place, "--xor", 0x10)
        checks = node.scan("linux-core", status=1).checks
        for name, place in changes.items():
            (finding,) = checks[name]["findings"]
            assert place.split()[0][1:] in finding["symbols"]
        rimm("drill", "undo", node.folder)
        assert_all_verified(node.scan("linux-core", status=None), kernel)


@pytest.mark.full
def test_bpf_is_reported_and_is_no_change_of_code(kernel_612, pack, tmp_path):
    with booted_with_bpf(kernel_612, tmp_path, function="vfs_read") as node:
        node.exec("modprobe dummy")
        attach_bpf(node)
        done = node.scan(pack, status=1)
    assert done.statuses == {"text": "unchanged", "modules": "unchanged", "tracing": "changed"}
    found = {finding["site"]: finding for finding in done.checks["tracing"]["findings"]}
    assert found["BPF trampoline"]["symbols"] == ["vfs_read"]
    assert found["BPF trampoline"]["owner"].startswith("bpf_trampoline_")
    assert found["BPF dispatcher"]["owner"] == "bpf_dispatcher_xdp"


@pytest.mark.full
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("name", "cpu", "arguments"),
    [("6.1-cloud", "max", ""), ("6.12-cloud", "Skylake-Client", "retbleed=stuff")],
)
def test_no_finding_while_the_kernel_patches_itself(name, cpu, arguments, pack, tmp_path):
    kernel, bundle = fetch_kernel(name), tmp_path / "code.bundle"
    rimm("compile", pack, "--kernel", kernel, "--set", 'allowed=["*"]', "-o", bundle)
    with (
        booted(kernel, "--cpu", cpu, "--append", arguments) as node,
        Fleet(tmp_path, None) as fleet,
    ):
        node.exec("modprobe dummy")
        daemon = fleet.daemon(
            nodes={"node": {"group": "all", "lab": node.folder}},
            groups={"all": {"bundles": [bundle]}},
            budget={"bins_per_second": 200, "bin_us": 1500},
        )
        # The pauses leave each state standing for a while, and leave the scan some CPU time.
        with repeating(node, **{job: f"{line} && sleep 0.2" for job, line in CHURN.items()}):
            daemon.start().measured("node", "text", SWEEPS, within=3000)
        for online in (0, 1):
            node.exec(f"echo {online} >/sys/devices/system/cpu/cpu1/online")
            daemon.measured("node", "text", 2, within=3000)

        history = daemon.ask("/api/nodes/node/history?limit=1000")["history"]
        print({check: daemon.check("node", check)["runs"] for check in ("text", "modules")})
        assert history and [entry for entry in history if entry["status"] != "unchanged"] == []
        assert daemon.alerts(resolved=True, kind="changed") == []
        node.assert_alive()
