"""Ways to spoil a daemon's surroundings. Each is a context, and all is well again after it."""

import resource
import socket
import socketserver
import sqlite3
import tempfile
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fleet_mocks import serve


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
def write_lock(daemon):
    """Another program is in the middle of a write to the daemon's SQLite file."""
    with closing(sqlite3.connect(daemon.state / "oracle.sqlite", timeout=60)) as database:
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


class Relay:
    """The network between one daemon and a database of its own on the test's PostgreSQL server."""

    def __init__(self, server, name):
        server.create(name)
        self.folder = tempfile.TemporaryDirectory(prefix="rimm-relay-")
        self.url = f"postgres://rimm@localhost/{name}?host={self.folder.name}"
        self.state, self.links, self.dead = "up", set(), set()
        relay = self

        def carry(source, sink):
            with suppress(OSError):
                while data := source.recv(65536):
                    if source not in relay.dead:
                        sink.sendall(data)
            # A dead link does not even pass on that its end has closed.
            if source not in relay.dead:
                _hang_up(sink)

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with socket.socket(socket.AF_UNIX) as far, suppress(OSError):
                    ends = {self.request, far}
                    relay.links.update(ends)
                    if relay.state != "down":
                        relay.dead.update(ends if relay.state == "dead" else ())
                        far.connect(str(server.folder / ".s.PGSQL.5432"))
                        out = threading.Thread(target=carry, args=(self.request, far), daemon=True)
                        out.start()
                        carry(far, self.request)
                        out.join()
                    relay.links.difference_update(ends)

        place = str(Path(self.folder.name, ".s.PGSQL.5432"))
        self.server = serve(socketserver.ThreadingUnixStreamServer(place, Handler))

    @contextmanager
    def down(self):
        with changed(self, state="down"):
            self._cut()
            yield

    @contextmanager
    def failover(self):
        """Every connection stays open and carries nothing, for ever. Later ones work."""
        with changed(self, state="dead"):
            self.dead.update(self.links.copy())
            yield

    def _cut(self):
        for end in self.links.copy():
            _hang_up(end)

    def close(self):
        self.server.shutdown()
        self._cut()
        self.server.server_close()
        self.folder.cleanup()


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
