"""What a running process has used so far."""

import os
from pathlib import Path


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _mib(pid, figure):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{figure}:")[1].split()[0]) / 1024


def resident_mib(pid):
    return _mib(pid, "VmRSS")


def peak_mib(pid):
    """The most resident memory that it has had."""
    return _mib(pid, "VmHWM")


def restart_peak(pid):
    """Makes what it has now the most that it has had."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
