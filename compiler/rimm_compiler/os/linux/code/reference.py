"""A Reference: the bytes of one unit, and all that may lawfully differ from them in memory."""

import struct
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import zstandard

from rimm_compiler.os.linux.code.forms import NotUnderstood, Shape, Space
from rimm_compiler.os.linux.code.sites import Sites
from rimm_compiler.target.elf import Array

_MAGIC, _VERSION = b"RIMMCODE", 1
PIECE = np.dtype([("space", "<u2"), ("offset", "<u4"), ("length", "<u4")])
_HOLE = struct.Struct("<BB?BHqqB")


@dataclass
class Data:
    """Pieces of a module's spaces. Places in `fixups` and `names` count from `content`'s start."""

    pieces: Array
    content: bytes
    fixups: Array
    names: dict[int, str]

    def parts(self) -> list[bytes]:
        places, names = np.array(list(self.names)), list(self.names.values())
        columns = _fixup_columns(self.fixups)
        return [self.pieces.tobytes(), self.content, *columns, _steps(places), _names(names)]


@dataclass
class Reference:
    """Sites are in order and do not overlap. No fixup lies inside one."""

    space: int
    content: bytes
    fixups: Array
    shapes: list[Shape]
    sites: Array
    functions: dict[int, str]
    pads: Array
    imports: list[str] = field(default_factory=list)
    exports: dict[str, tuple[int, int]] = field(default_factory=dict)
    tables: dict[str, str] = field(default_factory=dict)
    """The table that lists each kind of site."""
    data: Data | None = None

    @classmethod
    def of(cls, sites: Sites, pads: Array, size: int, kept: Array) -> "Reference":
        """The first `size` bytes of the unit, with the sites that `kept` selects."""
        unit, rows = sites.unit, sites.rows[kept]
        if len(clash := np.flatnonzero(rows["end"][:-1] > rows["at"][1:])):
            raise NotUnderstood(f"two patch sites overlap at offset {rows['at'][clash[0]]:#x}")
        moved = unit.fixups[unit.fixups["at"] < size]
        moved = moved[~sites.touch(moved["at"], moved["at"] + 1)]
        used, rows["shape"] = np.unique(rows["shape"], return_inverse=True)
        shapes = list(sites.shapes)
        functions = dict(sorted(unit.functions.items()))
        content = unit.content[:size].tobytes()
        return cls(unit.space, content, moved, [shapes[n] for n in used], rows, functions, pads)

    def site_counts(self, span: range) -> Counter[str]:
        inside = self.sites[slice(*np.searchsorted(self.sites["at"], (span.start, span.stop)))]
        counts: Counter[str] = Counter()
        for number, count in Counter(inside["shape"].tolist()).items():
            counts[self.shapes[number].kind] += count
        return counts

    def unvalidated(self) -> int:
        """How many bytes may hold any value."""
        free = [
            max(sum(h.width for h in form.holes if h.space == Space.FREED) for form in shape.forms)
            for shape in self.shapes
        ]
        total = np.array(free, np.int64)[self.sites["shape"]].sum()
        return int(total) + 4 * int(np.sum(self.sites["space"] == Space.FREED))

    def encode(self) -> bytes:
        """A Bundle section, as `docs/kernel-code.md` lays it out."""
        # The kernel's names are in the Bundle's own symbols.
        names = [] if self.space == Space.KERNEL else list(self.functions.values())
        exports = np.array(list(self.exports.values()), np.int64).reshape(-1, 2)
        parts = [
            self.content,
            *_fixup_columns(self.fixups),
            b"".join(map(_shape, self.shapes)),
            _steps(self.sites["at"]),
            self.sites["shape"].astype("<u4").tobytes(),
            self.sites["space"].astype("<u2").tobytes(),
            self.sites["operand"].astype("<i4").tobytes(),
            _steps(np.array(list(self.functions))),
            _steps(self.pads),
            _names(names),
            _names(self.imports),
            _names(list(self.exports)),
            exports[:, 0].astype("<u2").tobytes(),
            exports[:, 1].astype("<i8").tobytes(),
        ]
        if self.tables or self.data:
            parts.append(_names([name for pair in self.tables.items() for name in pair]))
        parts += self.data.parts() if self.data else []
        body = b"".join(struct.pack("<I", len(part)) + part for part in parts)
        return _MAGIC + struct.pack("<I", _VERSION) + zstandard.compress(body, 3)


def _steps(offsets: Array) -> bytes:
    """Rising offsets as differences, which compress far better."""
    return np.diff(offsets, prepend=0).astype("<u4").tobytes()


def _fixup_columns(fixups: Array) -> list[bytes]:
    return [
        _steps(fixups["at"]),
        (fixups["width"] | fixups["relative"] << 7).astype("u1").tobytes(),
        fixups["space"].astype("<u2").tobytes(),
        fixups["offset"].astype("<i8").tobytes(),
    ]


def _names(names: list[str]) -> bytes:
    return "".join(f"{name}\0" for name in names).encode()


def _shape(shape: Shape) -> bytes:
    kind = shape.kind.encode()
    forms = (
        form.code + bytes([len(form.holes)]) + b"".join(_HOLE.pack(*hole) for hole in form.holes)
        for form in shape.forms
    )
    return (
        bytes([len(kind), *kind, shape.length])
        + struct.pack("<H", len(shape.forms))
        + b"".join(forms)
    )
