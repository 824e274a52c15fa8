"""The one way in which tests wait: for a condition, never for a time.

To show that something does not happen, wait for more measurements (`Daemon.measured`), then look.
"""

import inspect
import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

# Only a failing test waits this long, so it is sized for a machine that is badly overloaded.
PATIENCE_S = 300


def until(probe, within=PATIENCE_S, every=0.05):
    """The first true value of `probe`. Raise `within` for long work; never lower it."""
    deadline = time.monotonic() + within
    while not (value := probe()):
        if time.monotonic() > deadline:
            caller = inspect.stack()[1]
            raise AssertionError(
                f"still {value!r} after {within} s, at {caller.filename}:{caller.lineno}: "
                + "".join(caller.code_context or []).strip()
            )
        time.sleep(every)  # noqa: TID251
    return value


def process_state(pid):
    """Its letter in /proc, such as T for stopped. One that has ended is Z, reaped or not."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


@contextmanager
def frozen(pid):
    """The process gets no CPU time meanwhile."""
    os.kill(pid, signal.SIGSTOP)
    try:
        until(lambda: process_state(pid) == "T")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def outlast(seconds):
    """For a test of a time limit, which must pass just as well if this takes far longer."""
    time.sleep(seconds)  # noqa: TID251


def ended(pid):
    return until(lambda: process_state(pid) == "Z")
