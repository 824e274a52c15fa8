"""Work that is spread over cores gives the same answers, and leaves no process behind."""

import fcntl
import os
import subprocess
import sys

from waiting import until

SQUARES = """
import os
from rimm_compiler.cores import map_on_cores
answers = map_on_cores(lambda n: (n * n, os.getpid()), range(1000))
assert [square for square, _ in answers] == [n * n for n in range(1000)]
print(os.getpid() not in {pid for _, pid in answers})
"""
ENDLESS = """
import fcntl, sys, time
from rimm_compiler.cores import map_on_cores
lock = open(sys.argv[1])
fcntl.flock(lock, fcntl.LOCK_EX)
map_on_cores(lambda _: (print(flush=True), time.sleep(60)), range(1000))
"""


def test_answers_come_in_order_from_other_processes():
    said = subprocess.check_output([sys.executable, "-c", SQUARES], text=True)
    assert said.strip() == str(len(os.sched_getaffinity(0)) > 1)


def test_a_lock_is_free_once_its_holder_is_killed(tmp_path):
    (path := tmp_path / "lock").touch()

    def is_free():
        with path.open() as lock:
            try:
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
            except BlockingIOError:
                return False

    with subprocess.Popen([sys.executable, "-c", ENDLESS, path], stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert not is_free()
        holder.kill()
        until(is_free, within=20)
