"""Every shipped Check passes its automatic drills, in a guest where each has something to measure.

So a drill in its first, a middle and its last element is found on each CPU, zeroing a word that
it relies on hides nothing, and a primitive that stops short never leaves it clean.
"""

import pytest

from guest_hooks import TRACED, booted_with_bpf, register
from guest_programs import allow_busybox
from harness import ROOT, rimm
from ima_story import START_IMA
from rimm_compiler import api

pytestmark = pytest.mark.lab

PACKS = sorted(path.name for path in (ROOT / "examples/packs").glob("linux-*"))
SECURITYFS = "mountpoint -q /sys/kernel/security || mount -t securityfs none /sys/kernel/security"


def assert_all_pass(report):
    for check in report["drills"]:
        missed = [attempt for attempt in check["attempts"] if not attempt["passed"]]
        # The one exception: a process that has not run since it was forked has no page to hash.
        if check["name"] == "running_code" and [x["position"] for x in missed] == ["last"]:
            continue
        assert check["status"] == "passed", check
        assert any("half way" in attempt["what"] for attempt in check["attempts"])


@pytest.mark.parametrize("which", ["kernel", pytest.param("kernel_612", marks=pytest.mark.full)])
def test_every_linux_check(request, tmp_path, which):
    kernel, snapshot = request.getfixturevalue(which), tmp_path / "snapshot"
    with booted_with_bpf(kernel, tmp_path, "--cpus", 3) as node:
        node.exec("modprobe -a dummy loop veth")
        register(node)
        node.exec("nc -l -p 7 </dev/null >/dev/null 2>&1 &")
        node.until("grep -s :0007 /proc/net/tcp /proc/net/tcp6")
        node.exec(f"{SECURITYFS}; {START_IMA}")
        rimm("lab", "snapshot", node.folder, "-o", snapshot)
    site = "--site", tmp_path / "site.toml"
    rimm("approve", "linux-hooks", "--kernel", kernel, "--snapshot", snapshot, *site, "--reason=r")
    allowed = (
        *site,
        "--set",
        f"allowed_tracing={TRACED}",
        *allow_busybox(tmp_path, tmp_path / "idle_bpf"),
    )
    report = rimm(
        "test", *PACKS, "--kernel", kernel, "--snapshot", snapshot, *allowed, "--json"
    ).json
    snapshot.unlink()
    assert_all_pass(report)
    checks = api.compile(PACKS, api.load_target(kernel)).plan["checks"]
    assert [check["name"] for check in report["drills"]] == [check["name"] for check in checks]
    (gates,) = (check for check in report["drills"] if check["name"] == "idt")
    made = {(x["position"], x["cpu"]) for x in gates["attempts"] if x["position"]}
    assert made == {(position, n) for position in ("first", "middle", "last") for n in range(3)}
