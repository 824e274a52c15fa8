"""Text as editors and shells save it: UTF-8 or UTF-16, with any byte-order mark and line ends."""

import codecs

_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def encoding_of(content: bytes) -> str:
    """UTF-8, unless a byte-order mark says UTF-16. The mark stays in the decoded text."""
    return _MARKS.get(content[:2], "utf-8")


def tidy(text: str) -> str:
    """Without a byte-order mark, and with `\\n` for every line ending."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def text_of(content: bytes, errors: str = "strict") -> str:
    return tidy(content.decode(encoding_of(content), errors))


def saved_like(original: bytes, text: str) -> bytes:
    """`text` in the encoding, and with the mark and line ends, that `original` has."""
    encoding = encoding_of(original)
    raw = original.decode(encoding)
    ending = "\r\n" if "\r\n" in raw else "\n"
    return ("\ufeff" * raw.startswith("\ufeff") + text.replace("\n", ending)).encode(encoding)
