"""From the bytes that an editor saved to a `Source`."""

import codecs
from pathlib import Path

from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError
from rimm_dsl.parser import too_large
from rimm_dsl.source import MAX_SOURCE_BYTES, Source, Span


def read_limited(path: Path) -> bytes:
    """The file, or just enough of it for `decode` to refuse it as too large."""
    with path.open("rb") as handle:
        return handle.read(MAX_SOURCE_BYTES + 1)


def encoding_of(content: bytes) -> str:
    """UTF-8, unless a byte-order mark says UTF-16. The mark stays in the decoded text."""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    return marks.get(content[:2], "utf-8")


def decode(content: bytes | str, name: str) -> Source:
    if isinstance(content, str):
        content = content.encode(errors="surrogatepass")
    if len(content) > MAX_SOURCE_BYTES:
        raise too_large(name)
    encoding = encoding_of(content)
    try:
        return Source(content.decode(encoding), name)
    except UnicodeDecodeError as error:
        at = len(Source(content[: error.start].decode(encoding, "replace")).text)
        span = Span(Source(content.decode(encoding, "replace"), name), at, at + 1)
        raise SourceError(
            Code.ENCODING, "this is not UTF-8", span, help="save the file as UTF-8"
        ) from None
