"""The kernels that are supported, and one trial of each: boot it, scan it from SMM, drill it."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from furnished_guest import ALSO_TRACED, TO_APPROVE, furnish, furnishings
from guest_hooks import TRACED, booted_with_bpf, idle_bpf, register
from harness import SUPPORT, rimm
from rimm_compiler.bundle import Bundle
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.loading import load_target
from rimm_compiler.pack import linux_pack_names

PACKS = linux_pack_names()
# File systems, network drivers and KVM, which between them have every kind of patch site.
MODULES = "dummy loop veth tun bridge 8021q vxlan wireguard sctp nf_tables nf_nat xfs overlay vfat "
MODULES += "squashfs dm_mod kvm binfmt_misc nls_cp437 nls_ascii nls_utf8 nls_iso8859_1"
LEAST_MODULES = 20
MOST_UNCHECKED = 0.0001
# The emulator has no enhanced IBRS, without which a kernel makes no thunks against ITS at run time.
ITS = "setcpuid=ibrs_enhanced spectre_v2=eibrs indirect_target_selection=force"
OFF = "mitigations=off"


@dataclass(frozen=True)
class Setting:
    kernel: str
    cpu: str
    options: str = ""

    def __str__(self):
        return f"{self.kernel}/{self.cpu}"


NEWEST = Setting("newest-cloud", "max")
# Each flavour and each choice of mitigations is tried on an old kernel and on a new one.
MATRIX = (
    Setting("5.10-cloud", "max"),
    Setting("5.10-generic", "IvyBridge", OFF),
    Setting("6.1-generic", "Skylake-Server"),
    Setting("6.12-cloud", "EPYC", OFF),
    Setting("6.16-cloud", "EPYC"),
    Setting("6.18-generic", "max", OFF),
    Setting("7.2-cloud", "Skylake-Client", "retbleed=stuff"),
    Setting("7.2-rt", "EPYC", OFF),
    Setting("7.3-generic", "Skylake-Server", ITS),
    NEWEST,
)


@dataclass
class Trial:
    release: str
    modules: int
    checks: list[dict]
    unchecked: float
    """The share of the kernel's text that no scan judged."""
    report: dict

    @property
    def drills(self):
        """Whether each test of a pack, and each automatic drill, was found."""
        tests = [x["status"] == "passed" for x in self.report["tests"] if x["status"] != "skipped"]
        attempts = (attempt for check in self.report["drills"] for attempt in check["attempts"])
        return tests + [attempt["passed"] for attempt in attempts]

    def named(self, *statuses):
        return [check["name"] for check in self.checks if check["status"] in statuses]

    def faults(self):
        """All that keeps this kernel from being supported."""
        skipped = set(self.named("skipped"))
        found = [
            f"{x['name']} is {x['status']}: {x['reason']}"
            for x in self.checks
            if x["status"] not in ("unchanged", "skipped")
        ]
        found += [
            f"the test `{x['name']}` is {x['status']}: {x['reason']}"
            for x in self.report["tests"]
            if x["status"] not in ("passed", "skipped")
        ]
        found += [
            f"the drills of {x['name']} are {x['status']}: {x['reason']}"
            for x in self.report["drills"]
            if x["status"] != "passed" and x["name"] not in skipped
        ]
        found += [f"only {self.modules} modules are loaded"] * (self.modules < LEAST_MODULES)
        found += [f"{self.unchecked:.4%} is unchecked"] * (self.unchecked >= MOST_UNCHECKED)
        return found


def _unchecked(target, bundle, checks):
    size = target.symbols.address("_etext") - target.symbols.address("_stext")
    (judged,) = (x["bytes"] for x in checks if x["name"] == "kernel_code")
    (entry,) = (x for x in Bundle.read(bundle).plan["checks"] if x["name"] == "kernel_code")
    free = re.match(r"[\d,]+(?= of)", entry["judge"]["summary"][0])
    return (size - judged + int(free[0].replace(",", ""))) / size if free else 1.0


def try_kernel(setting: Setting, folder: Path) -> Trial:
    """Leaves the Bundle and the snapshot in `folder`."""
    kernel, bundle, snapshot = fetch_kernel(setting.kernel), folder / "bundle", folder / "snapshot"
    target = load_target(kernel)
    kexec = folder / "idle_kexec"
    subprocess.run(["gcc", "-static", "-o", kexec, SUPPORT / "idle_kexec.c"], check=True)
    machine = ["--cpu", setting.cpu, "--append", setting.options, "--copy", f"{kexec}:/idle_kexec"]
    copies, allowed = furnishings(folder, idle_bpf(folder), kexec)
    with booted_with_bpf(kernel, folder, *machine, *copies) as node:
        settings = ["--set", f"allowed_tracing={TRACED},{ALSO_TRACED}", *allowed]

        def scan():
            done = rimm("scan", bundle, "--node", node.folder, "--json", status=None)
            assert "checks" in done.json, done.output
            return done.json["checks"]

        furnish(node)
        # The drills of the tracing Checks need something to be registered.
        register(node)
        if "kexec_image" in target.symbols:
            node.exec("/idle_kexec")
        site = ["--kernel", kernel, "--site", folder / "site.toml"]
        rimm("approve", *TO_APPROVE, "--node", node.folder, *site, "--reason=idle", status=None)
        rimm("compile", *PACKS, *site, *settings, "-o", bundle)
        # Baselines are taken before the modules come, which must change none of them.
        scan()
        # Some flavours have a module built in, or lack it.
        node.exec(f"modprobe -a {MODULES}", status=None)
        modules = int(node.exec("wc -l </proc/modules"))
        checks = scan()
        rimm("lab", "snapshot", node.folder, "-o", snapshot)
        node.assert_alive()
    report = rimm("test", bundle, "--snapshot", snapshot, "--json", status=None).json
    return Trial(target.release, modules, checks, _unchecked(target, bundle, checks), report)
