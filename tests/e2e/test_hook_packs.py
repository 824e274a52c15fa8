"""The drills of `linux-hooks` and `linux-hidden`: hosted and from SMM, on both kernels."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from guest_hooks import booted_with_bpf, register
from harness import ROOT, rimm, rimmd
from hcm_relay import relayed
from rimm_compiler import api
from rimm_compiler.fetch.sources import fetch_kernel
from waiting import until

PACKS = ("linux-hooks", "linux-hidden")
UNSAFE_LIVE = (
    "a changed netfilter hook is seen",
    "a foreign item in a list of work is seen",
    "a foreign function of one socket is seen",
)
# `test_live_drills.py` runs these.
WITH_A_SCENE = (
    "a changed netfilter hook of another namespace is seen",
    "a foreign function of a listening socket is seen",
)


def outcomes(*place):
    report = rimm("test", *PACKS, *place, "--json").json
    assert len(report["tests"]) >= 32
    others = {
        test["name"]: test["status"] for test in report["tests"] if test["status"] != "passed"
    }
    assert [others.pop(name) for name in WITH_A_SCENE] == ["skipped"] * len(WITH_A_SCENE)
    return others, len(report["uncovered"])


@pytest.mark.lab
@pytest.mark.parametrize("version", ["", pytest.param("_612", marks=pytest.mark.full)])
def test_every_check_detects_its_drill_hosted(request, version):
    kernel, snapshot = (request.getfixturevalue(x + version) for x in ("kernel", "snapshot"))
    without_a_disk = {"a changed operation of a disk is seen": "skipped"}
    assert outcomes("--kernel", kernel, "--snapshot", snapshot) == (without_a_disk, 0)


@pytest.mark.lab
@pytest.mark.full
@pytest.mark.parametrize("which", ["node", "node_612"])
def test_they_do_so_from_smm_where_the_drill_is_safe(request, which):
    node = request.getfixturevalue(which)
    unsafe = dict.fromkeys(UNSAFE_LIVE, "skipped")
    assert outcomes("--kernel", node.kernel, "--node", node.folder) == (unsafe, 0)


@pytest.mark.lab
def test_a_hidden_process_is_seen_from_smm(node):
    place = ("--kernel", node.kernel, "--node", node.folder, "--json")
    (test,) = rimm("test", "linux-hidden", *place, "-k", "leaves the task list").json["tests"]
    assert test["status"] == "passed"


@pytest.mark.parametrize(
    "name",
    [
        "6.1-cloud",
        "6.12-cloud",
        *(pytest.param(x, marks=pytest.mark.full) for x in ("6.1-generic", "6.12-generic")),
    ],
)
def test_no_check_is_skipped(name):
    plan = api.compile(PACKS, api.load_target(fetch_kernel(name))).plan
    assert len(plan["checks"]) >= 31
    assert [check["name"] for check in plan["checks"] if check.get("skipped")] == []


@pytest.mark.lab
def test_a_mismatch_that_ends_within_the_settle_time_is_transient(node, tmp_path):
    pack, bundle = tmp_path / "slow.rimm", tmp_path / "bundle"
    pack.write_text(
        "check slow { settle 60s measure value(@panic_timeout, width: 4) expect 0 .. 256 }"
    )
    rimm("compile", pack, "--kernel", node.kernel, "-o", bundle)
    answers = []

    def scan(status):
        with relayed(node, tmp_path, lambda frame: answers.append(frame) or frame):
            return rimm("scan", bundle, "--node", tmp_path, "--json", status=status).checks["slow"]

    assert scan(status=None)["transient"] == []
    clean = len(answers)
    rimm("drill", "memory", node.folder, "@panic_timeout", "--xor", "0x100", "--width", 4)
    with ThreadPoolExecutor() as pool:
        try:
            settling = pool.submit(scan, status=0)
            # Only a scan that has seen the mismatch needs twice the SMIs of the clean one.
            until(lambda: len(answers) > clean + 2 * clean or settling.done())
        finally:
            rimmd("drill", "undo", node.folder)
    transient = settling.result()["transient"]
    assert [finding["symbols"] for finding in transient] == [["panic_timeout"]]


@pytest.mark.lab
@pytest.mark.full
def test_a_process_cannot_shed_a_finding_by_renaming_itself(node, tmp_path):
    pid = node.exec(
        "sh -c 'while : $((n += 1)); do echo -n x$n >/proc/self/comm; done' "
        ">/dev/null 2>&1 & echo $!"
    ).strip()
    (tmp_path / "pack.rimm").write_text(f"""
        import linux-hidden as hidden
        let all = hidden.listed_processes
        let others = filter(all, task_struct.pid != {pid})
        check c {{
          settle 1s
          measure same(all, others, label: task_struct.comm, field: task_struct.pid)
        }}
    """)
    try:
        (finding,) = node.scan(tmp_path / "pack.rimm", status=1).checks["c"]["findings"]
    finally:
        node.exec(f"kill {pid}")
    assert finding["found"] == hex(int(pid))


def assert_registrations_are_reached(node, folder):
    """A copy of the pack that allows no code at all reports every pointer that it judges."""
    assert "changed" not in node.scan(*PACKS).statuses.values()
    register(node)
    done = node.scan(*PACKS, status=1)
    assert [name for name, status in done.statuses.items() if status != "unchanged"] == [
        "bpf_programs"
    ]
    assert len(done.checks["bpf_programs"]["findings"]) == 2

    strict = shutil.copytree(ROOT / "examples/packs/linux-hooks", folder / "strict")
    code = strict / "code.rimm"
    code.write_text(code.read_text().replace("[@_stext .. @_etext, module_code]", "1 .. 2"))
    checks = node.scan(strict, status=1).checks
    for name, expected in [
        ("kprobe_handlers", "(kprobe_dispatcher)"),
        ("kprobe_handlers", "(kretprobe_dispatcher)"),
        ("tracepoint_probes", "(trace_event_raw_event_sched_switch)"),
        ("ftrace_callbacks", "(function_trace_call)"),
        ("binary_formats", "binfmt_misc load_binary"),
        ("netfilter_hooks", "(apparmor_ip_postroute)"),
        ("network_listings", "(tcp4_seq_show)"),
        ("proc_listing", "(proc_root_readdir)"),
        ("packet_handlers", "(ip_rcv)"),
        ("line_disciplines", "(n_tty_receive_buf)"),
        ("notifier_chains", "(tracepoint_module_notify)"),
        ("timers", "(delayed_work_timer_fn)"),
        ("delayed_work", "(neigh_periodic_work)"),
        ("kernel_threads", "(worker_thread)"),
        ("interrupt_actions", "(serial8250_interrupt)"),
        ("netlink_receivers", "(rtnetlink_rcv)"),
        ("routing_handlers", "(rtnl_dump_ifinfo)"),
    ]:
        assert expected in str(checks[name]["findings"]), name


@pytest.mark.lab
@pytest.mark.full
@pytest.mark.parametrize("which", ["kernel", "kernel_612"])
def test_what_the_kernel_itself_registers_is_reached_and_allowed(request, tmp_path, which):
    with booted_with_bpf(request.getfixturevalue(which), tmp_path) as node:
        assert_registrations_are_reached(node, tmp_path)
