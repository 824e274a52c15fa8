"""`linux-credentials` is quiet at legal changes, and finds a drill in the same place."""

import subprocess

import pytest

from harness import ROOT, rimm
from lab_nodes import booted
from rimm_compiler.fetch.sources import fetch_kernel

pytestmark = [pytest.mark.lab, pytest.mark.full]

SET_UP = """
    modprobe -a overlay fuse && cd /tmp && mkdir lower other merged silent && mkfifo fifo &&
    echo >lower/file && mount -t overlay -o lowerdir=lower:other overlay merged &&
    cp /legal setuid && chmod 4755 setuid && chmod 755 / && ulimit -c unlimited &&
    sysctl -w fs.lease-break-time=86400 'kernel.core_pattern=|/bin/sleep 86400' &&
    /legal >/tmp/said
"""
CAPABILITY = (
    "memory(find(T, task_struct.real_cred.cap_permitted, where: IT), set: bit(55), width: 8)"
)
INIT = "deref(find(T, task_struct.cred, where: task_struct.pid == 1))"


def setting(field, value):
    return f"field(T, where: IT, set: task_struct.{field}, to: {value})"


# For each legal case, a drill in its process and the Check that finds it.
CASES = {
    "regain": (CAPABILITY, "gained_capabilities"),
    "swap": (setting("real_cred.euid", 0), "gained_user_ids"),
    "keepcaps": (CAPABILITY, "gained_capabilities"),
    "userns": (setting("real_cred.fsuid", 0), "gained_user_ids"),
    "mapped": (setting("real_cred.user_ns", "@init_user_ns"), "left_user_namespace"),
    "setuid_exec": (setting("real_cred.egid", 0), "gained_group_ids"),
    "thread_exec": (CAPABILITY, "gained_capabilities"),
    "tsync": (
        setting("seccomp.filter", "task_struct.seccomp.filter.prev"),
        "replaced_seccomp_filter",
    ),
    "reuse": (CAPABILITY, "gained_capabilities"),
    "uring": (setting("cred", "@init_cred"), "borrowed_credentials"),
    "overlay": (setting("cred", INIT), "stolen_credentials"),
    "access": (setting("cred", INIT), "stolen_credentials"),
    "core": (setting("cred", INIT), "stolen_credentials"),
}
BORROWERS = """
    import linux-credentials as c
    check borrowers {
      measure all(
        c.threads, task_struct.cred == task_struct.real_cred, label: task_struct.group_leader.comm
      )
    }
"""


def reached(node, stage):
    said = node.until(
        f"[ $(grep -c ' {stage}$' /tmp/said) = {len(CASES)} ] || grep -q failed /tmp/said"
        " && cat /tmp/said"
    )
    assert {f"{name} {stage}" for name in CASES} <= set(said.splitlines()), said


def drills():
    for name, (tamper, check) in CASES.items():
        tamper = tamper.replace("(T,", "(c.threads,").replace(
            ": IT", f': task_struct.comm == "{name}"'
        )
        yield f'test "{name}" {{ tamper {tamper} expect c.{check} changed }}'


@pytest.mark.parametrize("version", ["5.10-cloud", "6.1-cloud", "newest-cloud"])
def test_legal_changes_are_quiet_and_drills_in_their_place_are_found(version, tmp_path):
    kernel, snapshot = fetch_kernel(version), tmp_path / "snapshot"
    source = ROOT / "tests/support/legal_credentials.c"
    subprocess.run(["gcc", "-static", "-pthread", "-o", tmp_path / "legal", source], check=True)
    (tmp_path / "borrowers.rimm").write_text(BORROWERS)
    with booted(kernel, "--copy", f"{tmp_path / 'legal'}:/legal") as node:
        node.exec(SET_UP.strip())
        reached(node, "before")
        assert set(node.scan("linux-credentials").statuses.values()) == {"baselined", "unchanged"}
        node.exec("touch /tmp/go")
        reached(node, "after")
        node.until("pidof sleep")
        checks = node.scan("linux-credentials").checks.values()
        assert [check for check in checks if check["status"] != "unchanged"] == []
        # The scan was quiet although these were acting with other credentials all the while.
        (borrowers,) = node.scan(tmp_path / "borrowers.rimm", status=1).checks.values()
        assert {x["label"] for x in borrowers["findings"]} == {"uring", "overlay", "access", "core"}
        rimm("lab", "snapshot", node.folder, "-o", snapshot)
    (pack := tmp_path / "drills.rimm").write_text(
        "\n".join(["import linux-credentials as c", *drills()])
    )
    tests = rimm("test", pack, "--kernel", kernel, "--snapshot", snapshot, "--json").json["tests"]
    snapshot.unlink()
    assert {test["name"]: test["status"] for test in tests} == dict.fromkeys(CASES, "passed")
