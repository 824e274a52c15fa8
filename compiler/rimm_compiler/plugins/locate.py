"""Finds the line of a key in TOML text, which the parser does not keep."""

import re
from collections import Counter
from collections.abc import Sequence

_KEY = r"""(?:[\w-]+|"[^"\n]*"|'[^'\n]*')"""
_DOTTED = rf"{_KEY}(?:\s*\.\s*{_KEY})*"
_HEADER = re.compile(rf"\s*\[+\s*({_DOTTED})\s*\]")
_ASSIGNMENT = re.compile(rf"\s*({_DOTTED})\s*=")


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
