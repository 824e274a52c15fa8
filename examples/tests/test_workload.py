"""No alarm on a healthy kernel: every shipped Linux pack, from real SMM, under ordinary work."""

from contextlib import contextmanager

import pytest

from appraisal import START_IMA, allow_busybox
from harness import booted, rimm
from rimm_compiler.pack import shipped_pack_names

pytestmark = [pytest.mark.lab, pytest.mark.full]

# Each scan by `linux-core` reads all the code afresh. The other packs are quick, and race the most.
QUICK_SCANS = 4
REPORTS_TRACING = {"tracing"}
TRACING = "/sys/kernel/tracing"
MODULES = "dummy veth tun loop binfmt_misc overlay ipip bridge nf_conntrack iptable_filter sctp"

FORKS = "for i in 1 2 3 4 5 6; do (/bin/true | /bin/cat) & done; wait"
NETWORK = """
    wget -qO /dev/null http://127.0.0.1:8080/busybox && ping -qc 1 127.0.0.1 && ping -qc 1 ::1 &&
    netstat -tan && unshare -n sh -c 'ip link set lo up && ping -qc 1 127.0.0.1'
"""
LOADS = f"modprobe -a {MODULES} && rmmod {MODULES.removesuffix(' sctp')}"
# The instruction after the call to the tracer, which an `endbr64` may precede.
PROBE_INSIDE = (
    "{ echo p:mid vfs_write+9 >>kprobe_events || echo p:mid vfs_write+5 >>kprobe_events; }"
)
TRACE_ON = f"""
    cd {TRACING} && echo 1 >/proc/sys/kernel/sched_schedstats && echo 1 >events/sched/enable &&
    echo 1 >events/raw_syscalls/enable && echo 'do_sys_openat2 tcp_sendmsg' >set_ftrace_filter &&
    echo function >current_tracer && echo 'p:entry vfs_read' >>kprobe_events &&
    echo 'r:leave vfs_read' >>kprobe_events && {PROBE_INSIDE} && echo 1 >events/kprobes/enable
"""
TRACE_OFF = f"""
    cd {TRACING} && echo 0 >events/enable && echo >kprobe_events && echo nop >current_tracer &&
    echo >set_ftrace_filter && echo 0 >/proc/sys/kernel/sched_schedstats
"""


@contextmanager
def repeating(node, **jobs):
    """Runs each job again and again. Each must finish a round, and none may fail."""
    node.exec("rm -rf /tmp/work; mkdir /tmp/work; touch /tmp/work/go")
    for name, job in jobs.items():
        node.exec(
            f"(n=0; while [ -e /tmp/work/go ] && [ $n -lt 100000 ]; do ({job.strip()}) >/dev/null "
            f"|| {{ n=0; break; }}; n=$((n + 1)); done; echo $n >/tmp/work/{name}) "
            f">/dev/null 2>/tmp/work/{name}.errors &"
        )
    try:
        yield
    finally:
        node.exec("rm /tmp/work/go")
    for name in jobs:
        rounds = node.exec(
            f"until [ -s /tmp/work/{name} ]; do sleep 0.2; done; cat /tmp/work/{name}"
        )
        assert int(rounds) > 0, node.exec(f"cat /tmp/work/{name}.errors")


class Watch:
    """Scans a node, and keeps every result that a healthy kernel must not give."""

    def __init__(self, node, folder):
        self.node, self.folder, self.alarms = node, folder, []
        packs = [name for name in shipped_pack_names() if name.startswith("linux-")]
        options = (*allow_busybox(folder), "--kernel", node.kernel, "-o")
        rimm("compile", *packs, *options, folder / "all")
        rimm("compile", *(x for x in packs if x != "linux-core"), *options, folder / "quick")
        self.scan("idle")

    def scan(self, phase, may_change=frozenset(), bundle="all"):
        done = rimm("scan", self.folder / bundle, "--node", self.node.folder, "--json", status=None)
        for name, check in done.checks.items():
            status = check["status"]
            quiet = status == "unchanged" or (status == "baselined" and phase == "idle")
            if not quiet and not (status == "changed" and name in may_change):
                self.alarms.append((phase, name, status, check["reason"], check["findings"][:2]))
        self.alarms += [(phase, alert) for alert in done.json.get("alerts", [])]
        return done.statuses

    def during(self, phase, may_change=frozenset(), **jobs):
        with repeating(self.node, **jobs):
            for bundle in ("all", *["quick"] * QUICK_SCANS):
                self.scan(phase, may_change, bundle)


def work_through(node, folder):
    # With a module loaded and IMA on, no Check has a reason to be skipped.
    node.exec(f"modprobe vsock && {START_IMA}")
    watch = Watch(node, folder)
    node.exec("httpd -p 127.0.0.1:8080 -h /bin >/dev/null 2>&1")
    watch.during("forks and traffic", forks=FORKS, network=NETWORK)
    watch.during("module loads", loads=LOADS, forks=FORKS)

    node.exec("echo 0 >/sys/devices/system/cpu/cpu1/online")
    watch.scan("a CPU offline")
    node.exec("echo 1 >/sys/devices/system/cpu/cpu1/online")
    watch.scan("the CPU back")

    node.exec(TRACE_ON.strip())
    assert watch.scan("tracing", REPORTS_TRACING)["tracing"] == "changed"
    node.exec(TRACE_OFF.strip())
    toggle = f"{TRACE_ON.strip()} && sleep 0.2 && {TRACE_OFF.strip()}"
    watch.during("tracing on and off", REPORTS_TRACING, tracing=toggle, network=NETWORK)

    watch.scan("afterwards")
    node.assert_alive()
    return watch.alarms


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("which", "flags"),
    [("kernel", ["--cpu", "max,la57=off"]), ("kernel_612", ["--cpu", "max", "--append", "pti=on"])],
)
def test_ordinary_work_raises_no_alarm(request, tmp_path, which, flags):
    with booted(request.getfixturevalue(which), *flags) as node:
        assert work_through(node, tmp_path) == []
