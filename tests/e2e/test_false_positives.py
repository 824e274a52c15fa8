"""A harmless cause sets off the Checks that name it among their false positives, and no others."""

import subprocess

import pytest

from guest_programs import allow_busybox
from harness import SUPPORT
from lab_nodes import booted
from rimm_compiler.fetch.sources import fetch_kernel
from soak import PACKS

pytestmark = [pytest.mark.lab, pytest.mark.full]

TRACING = "cd /sys/kernel/tracing"
# In the page of BusyBox that holds its entry point, which every process of it has run.
UPROBE = "p:start /bin/busybox:$(($(od -An -tu4 -j24 -N4 /bin/busybox) - 0x400000))"


def starting(what):
    ready = "until grep -qs ready /tmp/said; do usleep 50000; done"
    return f"/harmless {what} >/tmp/said & echo $! >/tmp/pid; {ready}", "kill $(cat /tmp/pid)"


# The words by which Checks name a cause, the line that brings it about, and the one that ends it.
CAUSES = {
    "breakpoint events of perf": starting("watch"),
    "memfd": starting("compile"),
    "uprobe": (
        f'{TRACING}; echo "{UPROBE}" >uprobe_events && echo 1 >events/uprobes/enable',
        f"{TRACING}; echo 0 >events/uprobes/enable && echo >uprobe_events",
    ),
    "setenforce": ("echo 1 >/sys/fs/selinux/enforce", "echo 0 >/sys/fs/selinux/enforce"),
}


def assert_sets_off_those_that_name(cause, scan):
    ran = {name: check for name, check in scan.checks.items() if check["status"] != "skipped"}
    named = [name for name in ran if cause in " ".join(ran[name].get("false_positives", ()))]
    noisy = {name: x["status"] for name, x in ran.items() if x["status"] in ("changed", "error")}
    assert named
    assert noisy == dict.fromkeys(named, "changed"), {name: ran[name]["reason"] for name in noisy}


@pytest.mark.parametrize(
    ("cause", "name", "flags"),
    [
        ("rodata=off", "6.12-cloud", ("--append", "rodata=off")),
        ("apparmor.mode=complain", "6.12-cloud", ("--append", "apparmor.mode=complain")),
        ("noexec=off", "5.10-cloud", ("--append", "noexec=off")),
        ("hide the no-execute feature", "6.1-cloud", ("--cpu", "max,nx=off")),
    ],
)
def test_a_way_of_booting(cause, name, flags):
    with booted(fetch_kernel(name), *flags) as node:
        node.exec("modprobe dummy")
        assert_sets_off_those_that_name(cause, node.scan(*PACKS, status=1))


@pytest.mark.timeout(3600)
def test_what_an_operator_does(kernel, tmp_path):
    program = tmp_path / "harmless"
    subprocess.run(["gcc", "-static", "-o", program, SUPPORT / "harmless.c"], check=True)
    packs = *PACKS, *allow_busybox(tmp_path, program)
    options = "security=selinux mitigations=off"
    with booted(kernel, "--copy", f"{program}:/harmless", "--append", options) as node:
        node.exec("mount -t selinuxfs selinuxfs /sys/fs/selinux")
        node.scan(*packs)
        for cause, (begin, end) in CAUSES.items():
            node.exec(begin)
            assert_sets_off_those_that_name(cause, node.scan(*packs, status=1))
            node.exec(f"{end} && rm -f /tmp/said")
        node.scan(*packs)
