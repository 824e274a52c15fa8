"""A static web server, to try a registry out. Any other one serves it just as well."""

import errno
import socket
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO

from rimm_dsl.errors import ErrorKind, RimmError


class _Handler(SimpleHTTPRequestHandler):
    timeout = 30

    def send_head(self) -> BinaryIO | None:
        """Serves no hidden file, no key, no listing, and nothing that a link leads out to."""
        top = Path(self.directory)
        try:
            path = Path(self.translate_path(self.path))
            path = (path / "index.html" if path.is_dir() else path).resolve()
            parts = path.relative_to(top).parts
            served = path.is_file() and path.suffix != ".key"
        except (ValueError, OSError):
            parts, served = (), False
        if not served or any(part.startswith(".") for part in parts):
            self.send_error(HTTPStatus.NOT_FOUND)
            return None
        return super().send_head()

    def log_message(self, *_: Any) -> None:
        pass


def make_server(folder: Path, host: str = "127.0.0.1", port: int = 0) -> ThreadingHTTPServer:
    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        request_queue_size = 64

    try:
        return Server((host, port), partial(_Handler, directory=str(folder.resolve())))
    except OSError as error:
        raise RimmError(
            f"cannot listen on {host} port {port}: {error.strerror}",
            "Choose another with --port; 0 takes any that is free.",
            ErrorKind.BUSY if error.errno == errno.EADDRINUSE else ErrorKind.IO,
        ) from None


def url_of(server: ThreadingHTTPServer) -> str:
    host = str(server.server_address[0])
    return f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}"
