"""`rimm-hcm` for ARM wired to a lab node, and its GPIO code on a real kernel's simulated chip."""

import json
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from bmc_relay import PIN, RIMM_HCM, Relay, configure, identity
from harness import ROOT, rimm
from hcm_process import serving
from lab_nodes import Node, booted
from rimm_compiler.fetch.sources import fetch_kernel
from rimm_compiler.paths import cache_dir
from waiting import until

pytestmark = [pytest.mark.lab, pytest.mark.full]

# The emulator keeps the program's memory from this address on, and its own elsewhere.
GUEST = range(1 << 44, 2 << 44)
MAPPING = re.compile(r"^([0-9a-f]+)-.*\n(?:.*\n)*?Rss: +(\d+) kB", re.M)


@contextmanager
def resident_kib(pid):
    """Samples how much of the emulated program, with its libraries, is in memory."""
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(0.2):
            mappings = MAPPING.findall(Path(f"/proc/{pid}/smaps").read_text())
            samples.append(sum(int(kib) for start, kib in mappings if int(start, 16) in GUEST))

    (thread := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("architecture", "emulator", "triplet", "size"),
    [
        ("armhf", "qemu-arm", "arm-linux-gnueabihf", 4 << 10),
        ("arm64", "qemu-aarch64", "aarch64-linux-gnu", 256 << 10),
    ],
)
def test_on_arm_it_conforms_and_carries_a_scan_that_finds_a_drill(
    kernel, tmp_path, architecture, emulator, triplet, size
):
    build = [ROOT / "runtime/relay/cross-build", architecture]
    program = Path(subprocess.check_output(build, text=True).strip())
    libraries = f"LD_LIBRARY_PATH={cache_dir('cross')}/root/usr/lib/{triplet}"
    command = [emulator, "-B", hex(GUEST.start), "-L", f"/usr/{triplet}", "-E", libraries, program]
    remote = Node(tmp_path / "remote", kernel)
    with booted(kernel, "--cpu", "max,la57=off", "--board", f"mailbox={size >> 10}KiB") as node:
        mailbox = {"device": node.folder / "mailbox", "size": size}
        lines = node.folder / "hcm.sock"
        config = configure(tmp_path, mailbox=mailbox, lines_socket=lines, emulated=True)
        with Relay(config, command) as relay, resident_kib(relay.process.pid) as samples:
            assert relay.ask("reset") == {"ok": {}}
            assert relay.failures("--reset") == []
            assert "relay" in node.scan("linux-core", status=2).output
            place = relay.address, "--credentials", relay.operator
            with serving("connect", remote.folder, *place, "--json"):

                def changed(status):
                    done = remote.scan("linux-core", status=status)
                    assert "error" not in done.statuses.values() and not done.json["alerts"]
                    return {name for name, state in done.statuses.items() if state == "changed"}

                assert changed(0) == set()
                rimm("drill", "register", node.folder, "cr4", "--clear", "bit(20)", "--cpu", 1)
                assert "smep" in changed(1)
                rimm("drill", "undo", node.folder)
                assert changed(0) == set()
        node.assert_alive()
    print(f"{architecture}: {program.stat().st_size >> 10} KiB on disk, {max(samples)} in memory")
    assert 1 << 10 < max(samples) < 16 << 10


SIMULATE = """
modprobe gpio-sim && mount -t configfs configfs /sys/kernel/config && ip link set lo up &&
cd /sys/kernel/config/gpio-sim && mkdir -p bmc/bank/line1 && echo 8 >bmc/bank/num_lines &&
echo PLTRST_N >bmc/bank/line1/name && echo 1 >bmc/live && chip=$(cat bmc/bank/chip_name) &&
ln -s /dev/$chip /tmp/chip && ln -s /sys/devices/platform/$(cat bmc/dev_name)/$chip /tmp/sim &&
dd if=/dev/zero of=/tmp/mailbox bs=4096 count=1 && mkfifo /tmp/requests &&
chmod 600 /root/bmc/*/*.key && echo 1 >/sys/kernel/tracing/events/gpio/gpio_value/enable
"""
CLIENT = (
    "cd /root/bmc/operator; openssl s_client -quiet -connect 127.0.0.1:7466 -CAfile ca.pem "
    "-cert client.pem -key client.key <>/tmp/requests >/tmp/answers 2>/dev/null &"
)
SMI, RESET, POST, BUTTON = range(4)


class SimulatedBmc:
    """A guest as the BMC. The test plays the host, on the far side of its GPIO chip."""

    def __init__(self, node):
        self.node, self.ids = node, count(1)

    def pull(self, *changes, unwatched=False):
        """Each is a line, and `up` or `down`. With `unwatched`, the relay is stopped meanwhile."""
        line = ";".join(f"echo pull-{x} >/tmp/sim/sim_gpio{n}/pull" for n, x in changes)
        stop = (
            "pid=$(cat /tmp/pid); kill -STOP $pid; until grep -q ') T ' /proc/$pid/stat; do :; done"
        )
        self.node.exec(f"{stop}; {line}; kill -CONT $pid" if unwatched else line)

    def send(self, op, **members):
        """Gives a function that waits for the answer."""
        number = next(self.ids)
        self.node.exec(f"echo '{json.dumps({'id': number, 'op': op, **members})}' >/tmp/requests")
        return lambda: json.loads(self.node.until(f"grep '\"id\":{number}[,}}]' /tmp/answers"))

    def state(self):
        return self.send("status")()["ok"]["state"]

    def post(self, offset, message):
        for at, part in ((offset + 4, message[4:]), (offset, message[:4])):
            copy = f"dd of=/tmp/mailbox bs=1 seek={at} conv=notrunc"
            self.node.exec(f"echo {part.hex()} | xxd -r -p | {copy}")

    def reset(self):
        """A reset that is over before the relay can look. It returns when the relay has looked."""
        self.pull((RESET, "down"), (POST, "down"), (RESET, "up"), unwatched=True)
        assert self.state() == self.state() == {"kind": "booting"}

    def publish(self, key):
        self.post(0, identity("waiting", key, 4096))
        self.node.until(f"xxd -p -c 65 -s {PIN} -l 65 /tmp/mailbox | grep {key.hex()}")
        self.post(0, identity("pinned", key, 4096))
        self.pull((POST, "up"))

    def driven(self):
        """The levels that the kernel was told to put out, each with its line's global number."""
        trace = self.node.exec("cat /sys/kernel/tracing/trace")
        return [tuple(map(int, x)) for x in re.findall(r"gpio_value: (\d+) set (\d)", trace)]


def copies(*programs):
    """The flags that put programs in a guest, with their libraries."""
    listed = subprocess.check_output(["ldd", *programs], text=True)
    libraries = set(re.findall(r"(/\S+) \(0x", listed))
    places = {Path(x).resolve(): x for x in libraries} | {x: f"/bin/{x.name}" for x in programs}
    return [word for file, place in places.items() for word in ("--copy", f"{file}:{place}")]


def test_the_lines_work_on_a_kernels_gpio_character_device(tmp_path):
    def line(name, active_low):
        return {"chip": "/tmp/chip", "line": name, "active_low": active_low}

    gpio = {
        "smi": line(SMI, True),
        "platform_reset": line("PLTRST_N", True),
        "post_complete": line(POST, False),
        "reset_button": line(BUTTON, False),
    }
    (folder := tmp_path / "bmc").mkdir()
    mailbox = {"device": "/tmp/mailbox", "size": 4096}
    configure(folder, listen="127.0.0.1:7466", mailbox=mailbox, gpio=gpio)
    subprocess.run(["strip", "-o", tmp_path / "rimm-hcm", RIMM_HCM], check=True)
    files = "--copy", folder, *copies(tmp_path / "rimm-hcm", Path(shutil.which("openssl")))
    # Debian's kernels have gpio-sim from this series on.
    with booted(fetch_kernel("7.3-generic"), "--cpus", 1, *files) as node:
        bmc, key, config = SimulatedBmc(node), b"\4" + b"\7" * 64, "/root/bmc/rimm-hcm.toml"
        node.exec(SIMULATE.strip())
        bmc.pull((RESET, "up"), (POST, "up"))
        shown = node.exec(f"rimm-hcm check {config}")
        assert "reset is not asserted, and POST-complete is asserted" in shown
        node.exec(f"rimm-hcm run {config} >/tmp/log 2>&1 & echo $! >/tmp/pid")
        node.until("grep listens /tmp/log")
        assert 'held by "rimm-hcm"' in node.exec(f"rimm-hcm check {config} 2>&1", status=2)
        assert node.exec("cat /tmp/sim/sim_gpio[03]/value").split() == ["1", "0"]
        node.exec(CLIENT)
        assert bmc.send("claim")()["ok"] == {}
        assert "was not running" in bmc.state()["reason"]

        # A pulse on POST-complete counts, even one that is over before the relay can look.
        bmc.reset()
        bmc.pull((POST, "up"), (POST, "down"), unwatched=True)
        assert "POST-complete" in until(lambda: bmc.state().get("reason"))

        node.exec("echo >/sys/kernel/tracing/trace")
        answer = bmc.send("reset")
        (button, pressed), released = until(lambda: len(found := bmc.driven()) == 2 and found)
        assert (pressed, released) == (1, (button, 0))
        # That connection waits for the boot, so the wipe has to show that the reset was seen.
        for level in ("down", "up"):
            bmc.post(0x800, b"left over")
            bmc.pull((RESET, level))
            node.until("! grep -q 'left\\|over' /tmp/mailbox")
        bmc.publish(key)
        assert answer()["ok"] == {}
        assert bmc.state() == {"kind": "ready", "key": key.hex()}

        frame = b"RIMM" + bytes(20)
        node.exec("echo >/sys/kernel/tracing/trace")
        answer, smi = bmc.send("exchange", frame=frame.hex()), button - BUTTON
        assert until(lambda: len(found := bmc.driven()) > 1 and found) == [(smi, 0), (smi, 1)]
        bmc.post(0x900, frame)
        assert answer()["ok"] == {"frame": frame.hex(), "smis_raised": 1}

        bmc.reset()
        bmc.publish(key := b"\4" + b"\11" * 64)
        assert until(lambda: bmc.state().get("key")) == key.hex()
