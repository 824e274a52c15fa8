"""Web hosts that do not answer, or answer oddly."""

import gzip
import shutil
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from tuf.api.metadata import Signed

from rimm_registry import transport

PAGE = b"\n<!doctype html><title>Welcome</title>"


def answer(body, status=200, **headers):
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items()]
    return f"HTTP/1.0 {status} Any\r\n{''.join(lines)}\r\n".encode() + body


def plainly(path, body):
    return answer(b"", 404) if body is None else answer(body)


@pytest.fixture
def host(world):
    """Its `reply` is given each path and that file's bytes. With None, the request hangs."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = world.registry / self.path.lstrip("/")
            reply = server.reply(self.path, path.read_bytes() if path.exists() else None)
            if reply is None:
                ended.wait()
            else:
                self.wfile.write(reply)

    server, ended = ThreadingHTTPServer(("127.0.0.1", 0), Handler), threading.Event()
    server.reply = plainly
    world.publish("base")
    with world.serving(server) as server.url:
        yield server
        ended.set()


SILENCES = {
    "closes": b"",
    "hangs": None,
    "page": answer(PAGE),
    **{str(status): answer(b"", status) for status in (403, 404, 429, 500, 503)},
}


@pytest.mark.parametrize("silence", SILENCES)
def test_one_rule_for_a_registry_that_does_not_answer(world, host, monkeypatch, silence):
    world.add("base", at=host.url)
    host.reply = lambda *_: SILENCES[silence]
    if silence == "hangs":
        monkeypatch.setattr(transport, "GRACE_S", 0.2)
    shutil.rmtree(world.project / "rimm_packs")
    assert "comes from the cache" in world.run("install", "--locked").stderr
    world.run("audit", status=2)

    later, is_expired = datetime.now(UTC) + timedelta(days=31), Signed.is_expired
    with monkeypatch.context() as patch:
        patch.setattr(Signed, "is_expired", lambda self, _=None: is_expired(self, later))
        assert "add --offline" in world.run("install", "--locked", status=2).stderr
        world.run("install", "--locked", "--offline")
    world.new_machine()
    assert world.run("install", "--json", status=2).json["error"]["kind"] == "unreachable"
    world.run("install", "--locked", "--offline")


@pytest.mark.parametrize("announced", [False, True])
@pytest.mark.parametrize("file", [".rimmpack", "releases.json", "snapshot.json", "timestamp.json"])
def test_a_download_that_is_cut_short_is_not_called_altered(world, host, file, announced):
    def reply(path, body):
        if not path.endswith(file):
            return plainly(path, body)
        return answer(body[:50], **{"Content_Length": len(body)} if announced else {})

    host.reply = reply
    message = world.add("base", at=host.url, status=2).stderr
    assert "cut short" in message and "altered" not in message


def zipped(path, body):
    return answer(gzip.compress(body), Content_Encoding="gzip") if body else plainly(path, body)


def mislabelled(path, body):
    is_archive = path.endswith(".rimmpack")
    return answer(body, Content_Encoding="gzip") if is_archive else plainly(path, body)


def home_page(path, body):
    return answer(body or PAGE)


@pytest.mark.parametrize("habit", [zipped, mislabelled, home_page])
def test_a_hosts_habits_do_no_harm(world, host, habit):
    host.reply = habit
    assert "Added base" in world.add("base", at=host.url).stdout


def test_a_page_in_place_of_a_needed_file_is_named(world, host):
    host.reply = lambda path, body: home_page(path, None if "snapshot" in path else body)
    assert "a web page in place of" in world.add("base", at=host.url, status=2).stderr


def test_compression_does_not_lift_the_limits(world, host):
    host.reply = lambda path, body: zipped(path, body and body + b" " * (8 << 20))
    assert "more bytes" in world.add("base", at=host.url, status=2).stderr
