"""Reads a registry's files from a folder or a web host, and gives up on one that never ends."""

import asyncio
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from tuf.api.exceptions import DownloadError, DownloadHTTPError, SlowRetrievalError
from tuf.ngclient import FetcherInterface

from rimm_dsl.errors import RimmError
from rimm_dsl.text import bytes_without_mark
from rimm_registry.archive import MAGIC, SUFFIX

GRACE_S = 30.0
MIN_BYTES_PER_S = 4096
_CHUNK = 1 << 16
_GZIP_OVERHEAD = 1 << 16


class UnreachableError(DownloadError):
    pass


def is_url(location: str) -> bool:
    return "://" in location


def mirror_of(registry: str) -> str | None:
    """The place that `RIMM_MIRRORS` gives for the registry of this name."""
    for entry in filter(str.strip, os.environ.get("RIMM_MIRRORS", "").split(",")):
        name, _, location = (part.strip() for part in entry.partition("="))
        if not location:
            cause = f"RIMM_MIRRORS has `{name}`, which gives no place"
            raise RimmError(cause, "Write NAME=DIR_OR_URL, with commas between several.")
        if name == registry:
            return location
    return None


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


def _file_chunks(path: Path) -> Iterator[bytes]:
    if not path.is_file():
        raise DownloadHTTPError(f"there is no file {path}", 404)
    with path.open("rb") as handle:
        while chunk := handle.read(_CHUNK):
            yield chunk


async def _download(url: str, limit: int) -> bytes:
    """The body, or just over `limit` bytes of it, as long as it keeps up a minimum rate.

    One deadline covers the whole exchange, because a status line or a header can drip too.
    """
    import aiohttp  # Slow to import, and a registry in a folder does without.

    content = bytearray()
    try:
        async with (
            asyncio.timeout(GRACE_S) as deadline,
            aiohttp.ClientSession(
                proxy=_proxy(url),
                headers={"Accept-Encoding": "identity"},
                auto_decompress=False,
                timeout=aiohttp.ClientTimeout(),
            ) as session,
            session.get(url) as response,
        ):
            if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                raise DownloadHTTPError(f"HTTP status {response.status} for {url}", response.status)
            is_zipped = response.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
            while len(content) <= limit + _GZIP_OVERHEAD * is_zipped and (
                chunk := await response.content.readany()
            ):
                content += chunk
                deadline.reschedule((deadline.when() or 0) + len(chunk) / MIN_BYTES_PER_S)
    except TimeoutError:
        raise SlowRetrievalError(url) from None
    except aiohttp.ClientPayloadError:
        raise UnreachableError(f"the download of {url} was cut short") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise UnreachableError(str(error)) from None
    body = _unzipped(url, bytes(content), limit) if is_zipped else bytes(content)
    if bytes_without_mark(body).lstrip().startswith(b"<"):  # No file of a registry starts so.
        raise DownloadHTTPError(f"it sent a web page in place of {url}", HTTPStatus.NOT_FOUND)
    return body


def _unzipped(url: str, content: bytes, limit: int) -> bytes:
    """Some hosts compress though they were asked not to, and some call any gzip file encoded."""
    try:
        plain = zlib.decompressobj(zlib.MAX_WBITS + 16).decompress(content, limit + 1)
    except zlib.error as error:
        raise UnreachableError(f"the compression of {url} is damaged: {error}") from None
    return content if url.endswith(SUFFIX) and not plain.startswith(MAGIC) else plain


def _proxy(url: str) -> str | None:
    """The proxy that the environment names. aiohttp's own look would send ~/.netrc's logins."""
    parts = urlsplit(url)
    proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
    return f"http://{proxy}" if proxy and not is_url(proxy) else proxy


class Transport(FetcherInterface):
    def __init__(self) -> None:
        self.last_url = ""
        self.fell_short = False
        """Whether the last file had fewer bytes than it was allowed."""
        self._limit = 0

    @contextmanager
    def download_file(self, url: str, max_length: int) -> Iterator[IO[bytes]]:
        self._limit = max_length
        with super().download_file(url, max_length) as file:
            self.fell_short = file.seek(0, os.SEEK_END) < max_length
            file.seek(0)
            yield file

    def _fetch(self, url: str) -> Iterator[bytes]:
        self.last_url = url
        if url.startswith("file:"):
            return _file_chunks(Path(unquote(urlsplit(url).path)))
        return iter([asyncio.run(_download(url, self._limit))])
