"""Ordinary work for a lab guest, to run while it is measured."""

from contextlib import contextmanager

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
    """Runs each job again and again, and at least twice. None may fail."""
    node.exec("rm -rf /tmp/work; mkdir /tmp/work; touch /tmp/work/go")
    for name, job in jobs.items():
        node.exec(
            f"(n=0; while [ -e /tmp/work/go ] || [ $n -lt 2 ]; do ({job.strip()}) >/dev/null "
            f"|| {{ n=0; break; }}; n=$((n + 1)); done; echo $n >/tmp/work/{name}) "
            f">/dev/null 2>/tmp/work/{name}.errors &"
        )
    try:
        yield
    finally:
        node.exec("rm /tmp/work/go")
    for name in jobs:
        rounds = node.until(f"grep -s . /tmp/work/{name}")
        assert int(rounds) > 1, node.exec(f"cat /tmp/work/{name}.errors")
