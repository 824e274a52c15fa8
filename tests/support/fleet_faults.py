"""Ways to spoil a daemon's surroundings. Each is a context, and all is well again after it."""

import resource
import sqlite3
from contextlib import closing, contextmanager

from waiting import PATIENCE_S


@contextmanager
def full_disk(daemon):
    """The daemon can write no file: not the Oracle, the JSON lines or the log."""
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        if daemon.process.poll() is None:
            resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, limits)


@contextmanager
def write_lock(folder):
    """Another program is in the middle of a write to the SQLite Oracle in `folder`."""
    with closing(sqlite3.connect(folder / "oracle.sqlite", timeout=PATIENCE_S)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def changed(thing, **values):
    before = {name: getattr(thing, name) for name in values}
    vars(thing).update(values)
    try:
        yield
    finally:
        vars(thing).update(before)
