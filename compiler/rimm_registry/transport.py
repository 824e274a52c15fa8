"""Reads a registry's files from a folder or a web host, and gives up on one that never ends."""

import http.client
import queue
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from tuf.api.exceptions import DownloadError, DownloadHTTPError, SlowRetrievalError
from tuf.ngclient import FetcherInterface

from rimm_dsl.errors import RimmError

GRACE_S = 30.0
MIN_BYTES_PER_S = 4096
_CHUNK = 1 << 16


class UnreachableError(DownloadError):
    pass


def is_url(location: str) -> bool:
    return "://" in location


def base_url(location: str, project: Path) -> str:
    """The URL of a registry. A relative folder is taken from `project`."""
    if not is_url(location):
        return (project / location).resolve().as_uri()
    try:
        parts = urlsplit(location)
    except ValueError as error:
        raise RimmError(f"{location} is not a URL: {error}") from None
    if parts.scheme not in ("http", "https", "file") or parts.query or "@" in parts.netloc:
        raise RimmError(
            "a registry is a folder, or an http or https URL with no password or query",
            "The location is written to rimm.lock. For a private registry, give a checkout of it.",
        )
    return location.rstrip("/")


class _Redirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, req: Any, fp: Any, *rest: Any) -> Any:
        fp.close()  # The standard handler would read the body, however long it is.
        return super().redirect_request(req, fp, *rest)


def _web_chunks(url: str) -> Iterator[bytes]:
    try:
        with urllib.request.build_opener(_Redirects).open(url, timeout=GRACE_S) as response:
            while chunk := response.read1(_CHUNK):
                yield chunk
    except urllib.error.HTTPError as error:
        error.close()
        raise DownloadHTTPError(f"HTTP status {error.code} for {url}", error.code) from None
    except TimeoutError:
        raise SlowRetrievalError(url) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        kind = DownloadError if isinstance(reason, ssl.SSLError) else UnreachableError
        raise kind(str(reason)) from None


def _paced(url: str) -> Iterator[bytes]:
    """The chunks of `url`, as long as they keep up a minimum rate.

    A socket's timeout starts again with each byte, and a status line or header can drip too.
    So a thread does the reading, and is left behind if it is late.
    """
    chunks: queue.Queue[bytes | DownloadError] = queue.Queue()
    wanted, finished = threading.Semaphore(), threading.Event()

    def read() -> None:
        try:
            for chunk in _web_chunks(url):
                wanted.acquire()
                if finished.is_set():
                    return
                chunks.put(chunk)
            chunks.put(b"")
        except DownloadError as error:
            chunks.put(error)

    threading.Thread(target=read, daemon=True).start()
    deadline = time.monotonic() + GRACE_S
    try:
        while chunk := chunks.get(timeout=max(0, deadline - time.monotonic())):
            if isinstance(chunk, DownloadError):
                raise chunk
            deadline += len(chunk) / MIN_BYTES_PER_S
            if time.monotonic() > deadline:
                raise SlowRetrievalError(url)
            yield chunk
            wanted.release()
    except queue.Empty:
        raise SlowRetrievalError(url) from None
    finally:
        finished.set()
        wanted.release()


def _file_chunks(path: Path) -> Iterator[bytes]:
    if not path.is_file():
        raise DownloadHTTPError(f"there is no file {path}", 404)
    with path.open("rb") as handle:
        while chunk := handle.read(_CHUNK):
            yield chunk


class Transport(FetcherInterface):
    def __init__(self) -> None:
        self.last_url = ""

    def _fetch(self, url: str) -> Iterator[bytes]:
        self.last_url = url
        if url.startswith("file:"):
            return _file_chunks(Path(unquote(urlsplit(url).path)))
        return _paced(url)
