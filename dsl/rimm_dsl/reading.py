"""From the bytes that an editor saved to a `Source`."""

from pathlib import Path

from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import SourceError
from rimm_dsl.parser import too_large
from rimm_dsl.source import MAX_SOURCE_BYTES, Source, Span
from rimm_dsl.text import encoding_of


def read_limited(path: Path) -> bytes:
    """The file, or just enough of it for `decode` to refuse it as too large."""
    with path.open("rb") as handle:
        return handle.read(MAX_SOURCE_BYTES + 1)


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
