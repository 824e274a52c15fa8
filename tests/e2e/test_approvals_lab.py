"""What an operator does on purpose, in a running guest: one finding, then none, then one again."""

import shlex

import pytest

from guest_hooks import booted_with_bpf, register
from harness import rimm
from lab_nodes import booted
from module_builds import build
from rimm_compiler import api
from rimm_compiler.fetch.sources import fetch_kernel

pytestmark = pytest.mark.full

PACKS = ("linux-core", "linux-hooks", "linux-hidden", "linux-settings")
OF_MODULES = """
check module_code { measure module_code() }
check module_data { measure module_data() }
check tracing { measure tracing() }
"""
PATCH = "/sys/kernel/livepatch/idle_patch"


class Operator:
    """Works in a folder of its own, where the site file is the usual one."""

    def __init__(self, node, folder, *packs):
        self.node, self.folder = node, folder
        self.place = [*packs, "--kernel", node.kernel, "--node", node.folder]

    def run(self, *words, status=0):
        return rimm(*words, cwd=self.folder, status=status)

    def findings(self):
        """Each finding of a scan with its Check's name. No Check may fail."""
        self.checks = self.run("scan", *self.place, "--json", status=None).checks
        assert [check for check in self.checks.values() if check["status"] == "error"] == []
        return [(name, one) for name, check in self.checks.items() for one in check["findings"]]

    def obey(self, finding, folder=None):
        """Runs the command that the finding shows, with a module's file from `folder`."""
        words = shlex.split(finding["approval"]["command"].replace("WHY", "intended"))
        self.run(*(folder / word if word.endswith(".ko") else word for word in words[1:]))


def load(node, build, name):
    node.exec(f"insmod /{build}-{name}.ko")
    if name == "idle_patch":
        node.until(f"grep -q 0 {PATCH}/transition")
        assert node.exec("cat /proc/version").startswith("Linux version")


def unload(node, name):
    if name == "idle_patch":
        node.exec(f"echo 0 >{PATCH}/enabled")
    node.until(f"rmmod {name} 2>/dev/null")


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("which", ["kernel", "kernel_612"])
def test_a_module_and_a_live_patch_are_approved_by_their_files(request, tmp_path, which):
    kernel = request.getfixturevalue(which)
    release, copies = api.load_target(kernel).release, []
    for answer in (41, 42):
        for file in build(release, tmp_path / str(answer), answer):
            copies += ["--copy", f"{file}:/{answer}-{file.name}"]
            # The same build, as far as it says, with one byte of a string changed.
            edited = file.with_suffix(".edited")
            edited.write_bytes(file.read_bytes().replace(b"answer is", b"answer it"))
            copies += ["--copy", f"{edited}:/edited{answer}-{file.name}"]
    functions = {"idle_driver": "answer_get", "idle_patch": "idle_version"}
    (tmp_path / "modules.rimm").write_text(OF_MODULES)
    with booted(kernel, *copies) as node:
        # All the packs say whether there is one finding or none, and the quicker one which it is.
        operator, quick = Operator(node, tmp_path, *PACKS), Operator(node, tmp_path, "modules.rimm")
        for name in functions:
            load(node, 41, name)
        found = sorted(operator.findings(), key=lambda one: one[1].get("label", ""))
        assert [(check, x.get("label"), x["symbols"]) for check, x in found] == [
            ("module_code", "idle_driver", []),
            ("module_code", "idle_patch", ["version_proc_show"]),
        ]
        for _, finding in found:
            operator.obey(finding, tmp_path / "41")
        assert quick.findings() == []
        assert {check["status"] for check in quick.checks.values()} == {"unchanged"}

        for function in functions.values():
            address = node.exec(f"grep ' {function}\\b' /proc/kallsyms").split()[0]
            rimm("drill", "memory", node.folder, f"0x{address} + 12", "--xor", 1)
        assert sorted((check, x["symbols"][0]) for check, x in quick.findings()) == [
            ("module_code", f"{name}::{function}") for name, function in functions.items()
        ]
        rimm("drill", "undo", node.folder)

        for other, check, words in (
            (42, "module_code", "another build"),
            ("edited41", "module_data", "differs"),
        ):
            for name in functions:
                unload(node, name)
                load(node, other, name)
            found = sorted((c, x["label"], words in x["message"]) for c, x in quick.findings())
            assert found == [(check, name, True) for name in functions]

        # Two builds may be approved at once, and approvals outlive a reboot.
        operator.run("approve", "--file", tmp_path / "42/idle_patch.ko", "--reason", "a rollout")
        rimm("lab", "reset", node.folder)
        load(node, 41, "idle_driver")
        load(node, 42, "idle_patch")
        assert operator.findings() == []
        approved = operator.checks["module_code"]["approved"]
        assert sorted(finding["label"] for finding in approved) == list(functions)
        (patch,) = operator.checks["tracing"]["approved"]
        assert (patch["site"], patch["approval"]["terms"]["reason"]) == ("live patch", "a rollout")


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(("name", "harden"), [("6.1-cloud", 0), ("newest-cloud", 2)])
def test_all_that_a_trusted_node_has_is_approved_for_its_next_boot(name, harden, tmp_path):
    def start_agents(node):
        node.exec(f"echo {harden} >/proc/sys/net/core/bpf_jit_harden")
        register(node)
        node.exec("echo 2 >/proc/sys/kernel/kptr_restrict")

    (tmp_path / "agents.rimm").write_text("check tracing { measure tracing() }")
    with booted_with_bpf(fetch_kernel(name), tmp_path) as node:
        operator = Operator(node, tmp_path, "agents.rimm", "linux-hooks", "linux-settings")
        assert operator.findings() == []
        start_agents(node)
        found = operator.findings()
        assert {check for check, _ in found} == {"tracing", "bpf_programs", "kptr_restrict"}
        places = [finding["address"] for _, finding in found]
        assert len(places) == len(set(places))
        operator.run("approve", *operator.place, "--reason", "the reference node")

        rimm("lab", "reset", node.folder)
        start_agents(node)
        assert operator.findings() == []
        assert sum(len(check.get("approved", ())) for check in operator.checks.values()) == len(
            found
        )

        node.exec("echo 0 >/proc/sys/kernel/kptr_restrict")
        node.exec("cd /sys/kernel/tracing; echo 'p:more vfs_open' >>kprobe_events")
        node.exec("echo 1 >/sys/kernel/tracing/events/kprobes/more/enable")
        found = dict(operator.findings())
        assert list(found) == ["tracing", "kptr_restrict"]
        assert found["tracing"]["symbols"] == ["vfs_open"]
        assert "gone back" in found["kptr_restrict"]["message"]
