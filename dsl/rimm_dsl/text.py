"""Text as editors and shells save it: UTF-8 or UTF-16, with any byte-order mark and line ends.

No other file knows of byte-order marks. To read a file that a person wrote, call `text_of`.
"""

import codecs

_MARK = "\ufeff"
_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def encoding_of(content: bytes) -> str:
    """UTF-8, unless a byte-order mark says UTF-16. The mark stays in the decoded text."""
    return _MARKS.get(content[:2], "utf-8")


def without_mark(text: str) -> str:
    """For text whose line ends must stay as they are."""
    return text.lstrip(_MARK)


def bytes_without_mark(content: bytes) -> bytes:
    """For UTF-8 that goes to a parser of bytes, or under a signature."""
    return content.removeprefix(codecs.BOM_UTF8)


def tidy(text: str) -> str:
    """Without a byte-order mark, and with `\\n` for every line ending."""
    return without_mark(text).replace("\r\n", "\n").replace("\r", "\n")


def text_of(content: bytes, errors: str = "strict") -> str:
    """The tidy text of a file. Raises `UnicodeDecodeError`, unless `errors` says otherwise."""
    return tidy(content.decode(encoding_of(content), errors))


def portable(content: bytes) -> bytes:
    """Text without a byte-order mark and with LF line ends; anything else as it is."""
    if b"\0" in content:
        return content
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return content
    return "\n".join(line.rstrip("\r") for line in without_mark(text).split("\n")).encode()


def plain(text: str) -> str:
    """Any text as part of one line. Control characters, newlines too, are shown and not obeyed."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def saved_like(original: bytes, text: str) -> bytes:
    """`text` in the encoding, and with the mark and line ends, that `original` has."""
    encoding = encoding_of(original)
    raw = original.decode(encoding)
    ending = "\r\n" if "\r\n" in raw else "\n"
    return (_MARK * raw.startswith(_MARK) + text.replace("\n", ending)).encode(encoding)
