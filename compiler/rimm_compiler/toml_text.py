"""Parses TOML that people wrote, and finds the places of its faults and its keys."""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rimm_dsl.errors import ErrorKind, RimmError
from rimm_dsl.source import Source
from rimm_dsl.text import text_of

_KEY = r"""(?:[\w-]+|"[^"\n]*"|'[^'\n]*')"""
_DOTTED = rf"{_KEY}(?:\s*\.\s*{_KEY})*"
_HEADER = re.compile(rf"\s*\[+\s*({_DOTTED})\s*\]")
_ASSIGNMENT = re.compile(rf"\s*({_DOTTED})\s*=")


class TomlError(ValueError):
    def __init__(self, message: str, source: Source, offset: int) -> None:
        super().__init__(message)
        self.offset, self.line = offset, source.position(offset)[0]


def parse_toml(source: Source) -> dict[str, Any]:
    try:
        return tomllib.loads(source.text)
    except RecursionError:
        raise TomlError("nested too deeply", source, 0) from None
    except ValueError as error:
        message, _, place = str(error).partition(" (at ")
    numbers = [int(number) for number in re.findall(r"\d+", place)]
    at = source.offset(*numbers) if len(numbers) == 2 else len(source.text.rstrip())
    # Text from a web page or a word processor has spaces and quotes that only look right.
    if not (found := source.text[at : at + 1]).isascii():
        message += f": found U+{ord(found):04X} {unicodedata.name(found, '')}".rstrip()
    raise TomlError(message, source, at)


def read_toml(path: Path, cure: str, kind: ErrorKind = ErrorKind.INVALID) -> dict[str, Any]:
    """The document in a file. A fault in it raises a `RimmError` with this cure and kind."""
    try:
        return parse_toml(Source(text_of(path.read_bytes())))
    except UnicodeDecodeError:
        raise RimmError(f"{path} is not UTF-8 text", cure, kind) from None
    except TomlError as error:
        cause = f"{path} is not valid TOML: line {error.line}: {error}"
        raise RimmError(cause, cure, kind) from None


def _parts(dotted: str) -> list[str]:
    return [part.strip("\"'") for part in re.findall(_KEY, dotted)]


def line_of(text: str, keys: Sequence[str | int]) -> int:
    """The first line that defines `keys`, or else as many of its leading keys as any line does."""
    best, best_depth = 1, 0
    table: list[str | int] = []
    arrays: Counter[str] = Counter()
    in_string = False
    for number, line in enumerate(text.split("\n"), 1):
        path: list[str | int] = []
        if not in_string:
            if header := _HEADER.match(line):
                path = table = [*_parts(header[1])]
                if line.lstrip().startswith("[["):
                    table.append(arrays[header[1]])
                    arrays[header[1]] += 1
            elif assignment := _ASSIGNMENT.match(line):
                path = [*table, *_parts(assignment[1])]
        in_string ^= (line.count('"""') + line.count("'''")) % 2 == 1
        depth = min(len(path), len(keys))
        if depth > best_depth and path[:depth] == list(keys[:depth]):
            best, best_depth = number, depth
    return best
