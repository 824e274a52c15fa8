"""A daemon whose Oracle is PostgreSQL behind a stock PgBouncer, reached over verified TLS."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

from fleet_harness import WRITE_PROTECT, Fleet
from postgres_server import NOBODY, Postgres
from receivers import Webhook
from waiting import until

pytestmark = pytest.mark.lab

USER = {"user": NOBODY, "group": NOBODY} if os.getuid() == 0 else {}
CERTIFY = (
    "openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.pem -days 2 "
    "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
)


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def pooler(folder, port, mode):
    (folder / "users").write_text('"rimm" "secret"\n')
    (folder / "bouncer.ini").write_text(
        f"[databases]\n* = host={folder}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_file = users\npool_mode = {mode}\n"
        "client_tls_sslmode = require\nclient_tls_key_file = tls.key\n"
        "client_tls_cert_file = tls.pem\n"
    )
    command = [shutil.which("pgbouncer", path=f"/usr/sbin:{os.defpath}"), "--quiet", "bouncer.ini"]
    with subprocess.Popen(command, cwd=folder, **USER) as process:
        try:
            until(lambda: is_listening(port))
            yield
        finally:
            process.kill()


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_alerts_leases_and_messages_work_and_outlast_the_pooler(tmp_path, kernel, snapshot, mode):
    with Fleet(tmp_path, kernel, snapshot) as fleet:
        folder, hook, node = fleet.own(Postgres()).folder, fleet.own(Webhook()), fleet.node("a")
        subprocess.run(CERTIFY.split(), cwd=folder, check=True, capture_output=True, **USER)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        verified = f"sslmode=verify-full&sslrootcert={folder}/tls.pem"
        oracle = f"postgres://rimm:secret@localhost:{port}/postgres?{verified}"
        daemon = fleet.daemon(oracle=oracle, outputs={"webhook": hook.url})

        def drill_becomes(status):
            node.flip_cr0(WRITE_PROTECT)
            until(lambda: daemon.check("a", "write_protect")["status"] == status)

        with pooler(folder, port, mode):
            daemon.start().verified("a").stored("a")
            drill_becomes("changed")
            (alert,) = until(lambda: daemon.alerts(kind="changed"))
            daemon.rimmd("alerts", "ack", alert["id"], status=0)
        drill_becomes("unchanged")
        with pooler(folder, port, mode):
            until(lambda: "resolved" in hook.events("changed"))
            assert hook.events("changed")[0] == "opened"
            until(lambda: not daemon.status()["problems"])
            assert daemon.stop() == 0
        assert "secret" not in daemon.log.read_text()
