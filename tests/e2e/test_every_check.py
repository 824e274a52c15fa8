"""Every shipped Check passes its automatic drills, in a guest where each has something to measure.

So a drill in its first, a middle and its last element is found on each CPU, zeroing a word that
it relies on hides nothing, and a primitive that stops short never leaves it clean.
"""

import pytest

from furnished_guest import ALSO_TRACED, TO_APPROVE, furnish, furnishings
from guest_hooks import TRACED, booted_with_bpf, idle_bpf, register
from harness import rimm
from rimm_compiler import api
from rimm_compiler.pack import linux_pack_names

pytestmark = pytest.mark.lab

PACKS = linux_pack_names()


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
    copies, settings = furnishings(tmp_path, idle_bpf(tmp_path))
    with booted_with_bpf(kernel, tmp_path, "--cpus", 3, *copies) as node:
        node.exec("modprobe -a dummy loop veth")
        register(node)
        node.exec("nc -l -p 7 </dev/null >/dev/null 2>&1 &")
        node.until("grep -s :0007 /proc/net/tcp /proc/net/tcp6")
        furnish(node)
        rimm("lab", "snapshot", node.folder, "-o", snapshot)
    site = "--site", tmp_path / "site.toml"
    rimm("approve", *TO_APPROVE, "--kernel", kernel, "--snapshot", snapshot, *site, "--reason=r")
    allowed = (*site, "--set", f"allowed_tracing={TRACED},{ALSO_TRACED}", *settings)
    report = rimm(
        "test", *PACKS, "--kernel", kernel, "--snapshot", snapshot, *allowed, "--json"
    ).json
    snapshot.unlink()
    assert_all_pass(report)
    checks = api.compile(PACKS, api.load_target(kernel)).plan["checks"]
    # Only kernels from 6.6 on have this hook.
    checks = [x for x in checks if not (which == "kernel" and x["name"] == "hidden_bpf_tcx")]
    assert [check["name"] for check in report["drills"]] == [check["name"] for check in checks]
    (gates,) = (check for check in report["drills"] if check["name"] == "idt")
    made = {(x["position"], x["cpu"]) for x in gates["attempts"] if x["position"]}
    assert made == {(position, n) for position in ("first", "middle", "last") for n in range(3)}
