"""No alarm on a busy Debian server, and no drill missed there. `benchmarks/soak.py` runs longer."""

import subprocess

import pytest

from harness import SUPPORT, rimm
from lab_nodes import booted
from rimm_compiler.fetch.sources import fetch_kernel
from soak import DRILLS, IMA_FOR_PROGRAMS, QUICK, SLOW_S, server

pytestmark = pytest.mark.lab

JOBS = ["forks", "namespaces", "nftables", "overlay", "services", "modules", "sysctls", "bpftrace"]


def soak(busy, sweeps, bin_us, drills):
    with busy.working() as rounds:
        watched = busy.watch(sweeps, bin_us=bin_us)
        tests = busy.drill(drills)
    assert watched.alarms == []
    assert watched.sweeps >= sweeps
    assert {name: test for name, test in tests.items() if test["status"] != "passed"} == {}
    assert sorted(tests) == sorted(drills)
    assert sorted(job for job, count in rounds.items() if count) == sorted(JOBS)


@pytest.mark.timeout(3 * SLOW_S)
def test_a_busy_server_is_quiet_once_approved_and_its_drills_are_found(kernel, tmp_path):
    with server(kernel, tmp_path, start_ima=IMA_FOR_PROGRAMS) as busy:
        approved = {approval["check"] for approval in busy.approve("--hold --seconds 15")}
        # The catalogue tells of these two, and says that a healthy server sets off no other.
        assert approved == {"linux-core.tracing", "linux-hooks.bpf_programs"}
        wanted = ("leaves the task list", "tcp_prot", "root folder")
        soak(busy, 3, 1500, [name for name in DRILLS if any(x in name for x in wanted)])


@pytest.mark.full
@pytest.mark.timeout(7200)
@pytest.mark.parametrize(
    ("name", "flags"),
    [("6.1-cloud", QUICK), ("6.12-cloud", ("--append", "pti=on")), ("newest-cloud", QUICK)],
)
def test_each_kernel_stays_quiet_in_short_bins(tmp_path, name, flags):
    with server(fetch_kernel(name), tmp_path, flags) as busy:
        busy.approve()
        soak(busy, 10, 150, DRILLS)


@pytest.mark.full
@pytest.mark.timeout(2 * SLOW_S)
def test_the_code_of_a_bpf_table_of_operations_has_an_owner(kernel, tmp_path):
    program = tmp_path / "idle.o"
    compiling = ["clang", "-target", "bpf", "-g", "-O2", "-c", SUPPORT / "idle_congestion.c"]
    subprocess.run([*compiling, "-o", program], check=True)
    with booted(
        kernel, "--image", "debian", "--timeout", SLOW_S, "--copy", program, *QUICK
    ) as node:
        node.exec("bpftool struct_ops register /root/idle.o")
        assert "rimm_idle" in node.exec("cat /proc/sys/net/ipv4/tcp_available_congestion_control")
        place = ("--kernel", kernel, "--node", node.folder)
        assert "1 passed" in rimm("test", "linux-hidden", *place, "-k", "a module's data").stdout
