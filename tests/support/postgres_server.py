"""A real PostgreSQL server, and a network in front of it that can fail."""

import os
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from background_server import serve
from fleet_faults import changed

NOBODY = 65534


class Postgres:
    """A real server, reached through a socket in a folder of its own."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="rimm-pg-"))
        self.url = f"postgres://rimm@localhost/postgres?host={self.folder}"
        if os.getuid() == 0:
            os.chown(self.folder, NOBODY, NOBODY)
        self._run("initdb", "-U", "rimm", "-A", "trust", "--no-sync")
        self.start()

    def _run(self, program, *arguments, check=True):
        debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
        user = {"user": NOBODY, "group": NOBODY} if os.getuid() == 0 else {}
        command = [debian[-1] if debian else program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, check=check, stdout=subprocess.DEVNULL, **user)

    def start(self):
        options = f"-k {self.folder} -c listen_addresses='' -c max_connections=300 -c fsync=off"
        self._run("pg_ctl", "-l", "log", "-o", options, "start")

    def create(self, name):
        subprocess.run(["createdb", "-h", self.folder, "-U", "rimm", name], check=True)

    def crash(self):
        self._run("pg_ctl", "-m", "immediate", "stop", check=False)

    @contextmanager
    def stopped(self):
        self.crash()
        try:
            yield
        finally:
            self.start()

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)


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
