"""No alarm on a healthy kernel: every shipped Linux pack, from real SMM, under ordinary work."""

import pytest

from guest_programs import allow_busybox
from harness import rimm
from ima_story import START_IMA
from lab_nodes import booted
from rimm_compiler.pack import linux_pack_names
from workload import FORKS, LOADS, NETWORK, TRACE_OFF, TRACE_ON, repeating

pytestmark = [pytest.mark.lab, pytest.mark.full]

# Each scan by `linux-core` reads all the code afresh. The other packs are quick, and race the most.
QUICK_SCANS = 4
REPORTS_TRACING = {"tracing"}
# One needs an exported policy, and the other a kernel of 6.6 or later.
MAY_BE_SKIPPED = {"ima_signatures_required", "hidden_bpf_tcx"}


class Watch:
    """Scans a node, and keeps every result that a healthy kernel must not give."""

    def __init__(self, node, folder):
        self.node, self.folder, self.alarms = node, folder, []
        packs = linux_pack_names()
        options = (*allow_busybox(folder), "--kernel", node.kernel, "-o")
        rimm("compile", *packs, *options, folder / "all")
        rimm("compile", *(x for x in packs if x != "linux-core"), *options, folder / "quick")
        self.scan("idle")

    def scan(self, phase, may_change=frozenset(), bundle="all"):
        done = rimm("scan", self.folder / bundle, "--node", self.node.folder, "--json", status=None)
        for name, check in done.checks.items():
            status = check["status"]
            quiet = status == "unchanged" or (status == "baselined" and phase == "idle")
            quiet |= status == "skipped" and name in MAY_BE_SKIPPED
            if not quiet and not (status == "changed" and name in may_change):
                self.alarms.append((phase, name, status, check["reason"], check["findings"][:2]))
        self.alarms += [(phase, alert) for alert in done.json.get("alerts", [])]
        return done.statuses

    def during(self, phase, may_change=frozenset(), **jobs):
        with repeating(self.node, **jobs):
            for bundle in ("all", *["quick"] * QUICK_SCANS):
                self.scan(phase, may_change, bundle)


def work_through(node, folder):
    # With a module loaded and IMA on, no other Check has a reason to be skipped.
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
