"""Every shipped Linux pack on the Debian guest, from SMM, while `rimm-workload` runs in it."""

import json
import shlex
import statistics
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fleet_harness import Fleet
from guides import commands
from harness import rimm, rimmd
from lab_nodes import Node, booted
from rimm_compiler.pack import linux_pack_names
from rimm_lab.debian import debian_image
from rimm_lab.initramfs import script
from rimm_lab.rimmd import rimmd_path
from waiting import until

PACKS = linux_pack_names()
(START_IMA,) = [line for line in commands("files") if "ima/policy" in line]
# With this, IMA does not hash the 250 MB of libraries that bpftrace loads.
IMA_FOR_PROGRAMS = "echo 'measure func=BPRM_CHECK' >/sys/kernel/security/ima/policy"
# The emulator hashes twice as fast without SSSE3, and translates a program's code only once if that
# always has the same address. The kernel's own address is still random.
QUICK = ("--cpu", "qemu64,+rdrand,+smep,+smap,+umip", "--append", "norandmaps")
STATE = "/run/rimm-workload"
SLOW_S = 900
# The mean time between two measurements of a Check. What they leave of it is the workload's.
PERIOD_S = 6
# After so many sweeps, each Check is given a new period.
LEG = 10
QUIET = ("unchanged", "baselined", "clear")
# The emulator has neither CET nor FRED.
OF_NEWER_PROCESSORS = (
    ".cet",
    ".branch_tracking",
    *(f".fred_stack_{level}" for level in (1, 2, 3, "levels")),
)

# The packs' own tests that neither disturb the workload nor touch what it changes.
DRILLS = (
    "a changed instruction is seen",
    "a redirected system call is seen",
    "a changed instruction in a module is seen",
    "a redirected operation of a module is seen",
    "a module that leaves the list is seen",
    "an executable page of a module's data is seen",
    "an executable kernel stack is seen",
    "a process that leaves the task list is seen",
    "a thread that leaves its process is seen",
    "a changed handler in tcp_prot is seen",
    "a changed operation of a root folder is seen",
    "a changed operation of a file in /proc is seen",
    "a foreign ftrace callback is seen",
    "a changed poweroff_cmd is seen",
    "a gained capability is seen",
    "a process with the credentials of another is seen",
    "a changed trusted key is seen",
)


@dataclass
class Watched:
    runs: dict[str, int] = field(default_factory=dict)
    alarms: list[tuple[str, str, str]] = field(default_factory=list)
    """Each alert, and each turn of a Check to a status that a healthy node must not have."""
    transients: Counter[str] = field(default_factory=Counter)
    inapplicable: set[str] = field(default_factory=set)
    """The Checks of something that this processor lacks."""

    @property
    def sweeps(self):
        return min(self.runs.values(), default=0)

    @property
    def middle(self):
        return statistics.median_low(self.runs.values())

    def pace(self, every_ms):
        """Overrides that bring the Checks level, since only the one that is last counts sweeps."""
        due = {name: self.middle + LEG - runs for name, runs in self.runs.items()}
        return {
            name: {"every": f"{every_ms * LEG // max(left, 3)}ms", "priority": 20 * max(left, 0)}
            for name, left in due.items()
        }

    def read(self, daemon):
        """Takes the alarms and the transients so far."""
        alerts = daemon.alerts(resolved=True)
        self.alarms = [(one["subject"], one["kind"], json.dumps(one)) for one in alerts]
        self.transients.clear()
        for event in daemon.ask("/api/nodes/server/history?limit=1000000")["history"]:
            if event["status"] == "transient":
                self.transients[event["subject"]] += 1
            elif event["status"] == "skipped" and event["subject"].endswith(OF_NEWER_PROCESSORS):
                self.inapplicable.add(event["subject"])
            elif event["status"] not in QUIET and not event["detail"].endswith("only baselined"):
                self.alarms.append((event["subject"], event["status"], event["detail"]))


@dataclass
class Server:
    node: Node
    folder: Path

    @property
    def site(self):
        return self.folder / "rimm-site.toml"

    @property
    def packs(self):
        allowlist = f"allowlist={self.folder / 'allowlist'}"
        return *PACKS, "--set", allowlist, "--kernel", self.node.kernel

    def wait_for(self, condition):
        line = f"until {condition}; do sleep 2; done"
        return rimmd("lab", "exec", f"--timeout={SLOW_S}", self.node.folder, "--", line).stdout

    @contextmanager
    def working(self):
        """Runs the workload. Gives a mapping that, afterwards, has each job's count of rounds."""
        work = "rimm-workload --seconds 86400"
        self.node.exec(
            f"rm -rf {STATE}*; ({work} & echo $! >{STATE}.pid; wait $!; echo $? >{STATE}.status) "
            f">{STATE}.out 2>{STATE}.errors &"
        )
        rounds = {}
        yield rounds
        self.wait_for(f"[ -e {STATE}/stay ] && kill $(cat {STATE}.pid) || [ -s {STATE}.status ]")
        status = self.wait_for(f"grep -s . {STATE}.status")
        assert int(status) == 0, self.node.exec(f"cat {STATE}.errors")
        lines = self.node.exec(f"cat {STATE}.out").splitlines()
        rounds.update((job, int(count)) for job, count in map(str.split, lines))

    def approve(self, options="--seconds 150"):
        """The guide's step: the server is watched while its tools start, run and end."""
        tools = f"rimm-workload {options}"
        line = [rimmd_path(), "lab", "exec", f"--timeout={SLOW_S}", self.node.folder, "--", tools]
        place = ("--node", self.node.folder, "--site", self.site)
        terms = ("--during", shlex.join(map(str, line)), "--reason", "The workload")
        return rimm("approve", *self.packs, *place, *terms, "--json").json["approvals"]

    def watch(self, sweeps, *, bin_us, period_s=PERIOD_S, progress=lambda _: None):
        """The daemon measures each Check at least so many times. `bin_us` is as in its config."""
        bundle = self.folder / "all.bundle"
        rimm("compile", *self.packs, "--site", self.site, "-o", bundle)
        watched, every_ms, paced = Watched(), round(period_s * 1000), 0
        with Fleet(self.folder, None) as fleet:
            daemon = fleet.daemon(
                site=self.site,
                nodes={"server": {"group": "all", "lab": self.node.folder}},
                groups={"all": {"bundles": [bundle]}},
                overrides={"*": {"every": f"{every_ms}ms", "priority": 5}},
                budget={"bin_us": bin_us, "ceiling_us": 4 * bin_us, "bins_per_second": 40},
                # An emulator on a shared core keeps no schedule. Errors are read from the history.
                alerts={"error_after": "24h", "silence_after": "10m", "stale_after_periods": 1000},
            ).start()

            def has_passed(count):
                checks = daemon.node("server").get("checks", [])
                # One that does not apply to this kernel, or lacks a parameter, is never run.
                checks = [x for x in checks if x["runs"] or x["status"] != "skipped"]
                watched.runs = {check["subject"]: check["runs"] for check in checks}
                return watched.sweeps > count

            while watched.sweeps < sweeps:
                until(lambda count=watched.sweeps: has_passed(count), within=SLOW_S, every=2)
                watched.read(daemon)
                progress(watched)
                if watched.middle >= paced + LEG:
                    paced = watched.middle
                    daemon.reload(overrides=watched.pace(every_ms))
            assert daemon.stop() == 0
        return watched

    def drill(self, names):
        """Each drill's result: `passed` means clean, then found, then clean again."""
        only = [word for name in names for word in ("-k", name)]
        place = ("--node", self.node.folder, "--site", self.site)
        tests = rimm("test", *self.packs, *place, *only, "--json", status=None).json["tests"]
        return {test["name"]: test for test in tests}


@contextmanager
def server(kernel, folder, flags=QUICK, start_ima=START_IMA):
    """A booted Debian guest with an allow-list of its files, and IMA on if the kernel has it."""
    (folder / "rimm-workload").write_bytes(script("workload.sh").content)
    files = debian_image(print).with_name("root"), folder / "rimm-workload"
    rimm("allowlist", "build", *files, "-o", folder / "allowlist")
    with booted(kernel, "--image", "debian", "--timeout", SLOW_S, *flags) as node:
        # The drills take `dummy` off its lists, so its neighbours in them must stay loaded too.
        node.exec("modprobe -a nls_ascii dummy nls_cp437")
        node.exec(f"[ ! -d /sys/kernel/security/ima ] || {start_ima}")
        yield Server(node, folder)
        node.assert_alive()
