"""The far ends of a daemon's outputs: a webhook, syslog and a file of JSON lines."""

import json
import socketserver
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from background_server import serve


class Webhook:
    """Keeps what it is sent while `status` is 200. `tries` has the time of every request."""

    def __init__(self, tls=None):
        self.status, self.messages, self.tokens, self.refused = 200, [], set(), 0
        self.headers, self.tries, self.spurned = {}, [], lambda _message: False
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(OSError, ValueError):
                    message = json.loads(self.rfile.read(int(self.headers["content-length"])))
                    status, headers = 400 if hook.spurned(message) else hook.status, hook.headers
                    hook.tries.append(time.monotonic())
                    hook.tokens.add(self.headers["authorization"])
                    hook.messages += [message] if status == 200 else []
                    hook.refused += status != 200 and "alert" in message
                    self.send_response(status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.server = serve(server)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/hook"

    def events(self, kind):
        alerts = [message for message in self.messages if "alert" in message]
        return [message["event"] for message in alerts if message["alert"]["kind"] == kind]

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class Syslog:
    """A socket like /dev/log, in `folder`."""

    def __init__(self, folder):
        self.path, self.lines = folder / "log.sock", []
        syslog = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                syslog.lines.append(self.request[0].decode())

        self.server = serve(socketserver.UnixDatagramServer(str(self.path), Handler))

    @property
    def messages(self):
        """Each with its `priority`."""
        parts = (line.partition(": ") for line in self.lines.copy())
        return [
            json.loads(body) | {"priority": int(head[1:].partition(">")[0])}
            for head, _, body in parts
        ]

    @contextmanager
    def away(self):
        moved = self.path.rename(self.path.with_suffix(".away"))
        try:
            yield
        finally:
            moved.rename(self.path)

    def close(self):
        self.server.shutdown()
        self.server.server_close()


def json_lines(path):
    with suppress(FileNotFoundError):
        whole = path.read_text().rpartition("\n")[0]
        return [json.loads(line) for line in whole.splitlines()]
    return []
