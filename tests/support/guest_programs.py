"""Programs to run in a lab guest, on an allowlist or off it."""

import struct

from harness import rimm
from rimm_lab.initramfs import busybox


def allow_busybox(folder, *others):
    """The `--set` for a list of all that the lab's guest runs."""
    rimm("allowlist", "build", busybox(), *others, "-o", folder / "allowlist")
    return "--set", f"allowlist={folder / 'allowlist'}"


def install_idler(node):
    """/tmp/idler: a program on no list, which only waits for a signal."""
    code = bytes.fromhex("b822000000 0f05 ebf7")  # pause(), for ever
    size = 64 + 56 + len(code)
    elf = b"\x7fELF\2\1\1".ljust(16, b"\0")
    elf += struct.pack("<HHIQQQIHHHHHH", 2, 62, 1, 0x400078, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    elf += struct.pack("<IIQQQQQQ", 1, 5, 0, 0x400000, 0, size, size, 4096)
    node.exec(f"echo {(elf + code).hex()} | xxd -r -p >/tmp/idler && chmod +x /tmp/idler")


def start(node, command):
    """The process id of a program that has started and gone to sleep."""
    pid = int(node.exec(f"{command} >/dev/null 2>&1 & echo $!"))
    node.until(
        f"grep -qaF {command.split()[0]} /proc/{pid}/cmdline && grep -q ') S ' /proc/{pid}/stat"
    )
    return pid
