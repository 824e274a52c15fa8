"""Alternatives: code that the kernel replaces at boot, to suit the CPU.

The original and each replacement may hold sites of other kinds, so the forms of an alternative
are worked out as the kernel would patch them, for every choice that it could make.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from rimm_compiler.os.linux.code import x86
from rimm_compiler.os.linux.code.forms import Form, Hole, NotUnderstood, Rule, Shape, Space, shape
from rimm_compiler.os.linux.code.paravirt import paravirt_forms
from rimm_compiler.os.linux.code.shapes import Shapes
from rimm_compiler.os.linux.code.sites import Sites, has_pad
from rimm_compiler.os.linux.code.unit import Unit

TABLE = ".altinstructions"
_DIRECT_CALL = 2
_MAX_FORMS = 4096
# A space of this file alone: the offset counts from the site. It keeps like sites alike.
_NEAR = -1


class _Entry(NamedTuple):
    at: int
    length: int
    replacement: int
    replacement_length: int
    direct_call: bool


class _Piece(NamedTuple):
    """The original or a replacement, with the forms of each site inside it."""

    form: Form
    inner: tuple[tuple[int, tuple[Form, ...]], ...]

    def variants(self) -> list[Form]:
        forms = [self.form]
        for at, choices in self.inner:
            forms = [form.splice(at, choice) for form in forms for choice in choices]
            if len(forms) > _MAX_FORMS:
                raise NotUnderstood(f"an alternative has over {_MAX_FORMS} forms")
        return forms


def entry_size(kernel: Unit, replacements: range) -> int:
    """12 bytes; 13 with a count of padding at the end, and 14 with a word of flags."""
    for size in (12, 13, 14):
        if len(kernel.table(TABLE)) % size == 0:
            _, offsets = kernel.pointers(TABLE, size, 4, relative=True)
            if np.all((offsets >= replacements.start) & (offsets <= replacements.stop)):
                return size
    raise NotUnderstood(f"the site table {TABLE} has entries of an unknown layout")


def _entries(unit: Unit, size: int) -> list[_Entry]:
    at, rows = unit.places(TABLE, size)
    replacements = unit.pointers(TABLE, size, 4, relative=True)[1][rows].tolist()
    tails = unit.entries(TABLE, size)[rows, 10 : 12 if size == 13 else size].tolist()
    return sorted(
        _Entry(start, tail[-2], replacement, tail[-1], size == 14 and bool(tail[0] & _DIRECT_CALL))
        for start, replacement, tail in zip(at.tolist(), replacements, tails, strict=True)
    )


class Alternatives:
    def __init__(self, sites: Sites, shapes: Shapes, known: dict[object, Shape]) -> None:
        """`known` remembers shapes between the units of one kernel."""
        self._sites, self._unit, self._shapes, self._known = sites, sites.unit, shapes, known
        self._pads = (
            shapes.kernel_pads if sites.unit.space == Space.KERNEL else shapes.pads(sites.unit)
        )
        self._fills = [x86.NOPS[3], x86.INT3 * 3, *[x86.K8_NOPS[3]] * shapes.has_k8_nops]
        self._inner_shapes = list(sites.shapes)
        self._starts = np.ascontiguousarray(sites.rows["at"])

    def add(self, size: int) -> None:
        """Add the alternatives to the sites, in place of those that they contain."""
        sites, contained = self._sites, np.zeros(len(self._starts), bool)
        places: dict[Shape, list[int]] = {}
        for at, group in groupby(_entries(self._unit, size), lambda entry: entry.at):
            entries = list(group)
            if at < self._unit.text_end and (length := entries[-1].length):
                places.setdefault(self._shape(at, length, entries), []).append(at)
                contained[slice(*self._starts.searchsorted((at, at + length)))] = True
        sites.rows = sites.rows[~contained]
        for form, starts in places.items():
            sites.add(np.array(starts), form)
        sites.settle()

    def _shape(self, at: int, length: int, entries: list[_Entry]) -> Shape:
        original = self._piece(at, length, at)
        pieces = [
            self._piece(entry.replacement, entry.replacement_length, at)
            for entry in entries
            if not entry.direct_call
        ]
        direct = any(entry.direct_call for entry in entries)
        # Whether a call has a thunk depends on the unit only where it leads to the unit itself.
        holes = [hole for piece in (original, *pieces) for hole in piece.form.holes]
        local = any(hole.space == Space.TEXT for hole in holes)
        key = (original, *pieces, direct)
        if local or key not in self._known:
            forms = [form for piece in (original, *pieces) for form in piece.variants()]
            if direct:
                forms += paravirt_forms(self._shapes, self._slot(original.form), length)
            forms = [form.then(x86.NOPS[1] * (length - len(form.code))) for form in forms]
            forms += [thunked for form in forms for thunked in self._through_thunk(form, at)]
            forms += [short for form in forms for short in _short_jumps(form, self._fills)]
            styled = self._shapes.styled([_without_near(form) for form in forms])
            found = shape("paravirt call" if direct else "alternative", styled)
            if local or any(hole.space == _NEAR and hole.at == 1 for hole in holes):
                return found
            self._known[key] = found
        return self._known[key]

    @staticmethod
    def _slot(original: Form) -> int:
        if not original.code.startswith(b"\xff\x15") or not original.holes:
            raise NotUnderstood(
                f"the site table {TABLE} asks for a direct call at another instruction"
            )
        return original.holes[0].offset

    def _piece(self, start: int, length: int, site: int) -> _Piece:
        """The bytes at `start`, in terms that hold when they are copied to `site`."""
        form = self._unit.form(start, length)
        for instruction in x86.decode(form.code):
            at = instruction.relative
            if not at or any(hole.at == at for hole in form.holes):
                continue
            end = at + 4 + int.from_bytes(form.code[at : at + 4], "little", signed=True)
            if not 0 <= end + instruction.end - at - 4 <= length:
                hole = self._leading_to(
                    Hole(0, 4, True, Rule.AT, self._unit.space, start + end), site
                )
                form = form.splice(at, Form(bytes(4), (hole,)))
        inner = []
        rows = self._sites.rows[slice(*self._starts.searchsorted((start, start + length)))]
        for at, end, number, space, operand in rows.tolist():
            if end > start + length:
                raise NotUnderstood(f"the site at {at:#x} lies half inside an alternative")
            forms = self._inner_shapes[number].forms
            inner.append((at - start, tuple(_with_operand(f, space, operand) for f in forms)))
        return _Piece(form, tuple(inner))

    def _leading_to(self, hole: Hole, site: int) -> Hole:
        near = abs(hole.offset - site) < 512
        return hole._replace(space=_NEAR, offset=hole.offset - site) if near else hole

    def _through_thunk(self, form: Form, site: int) -> list[Form]:
        """With call-depth tracking, a call that comes first goes to its function's padding."""
        hole = next((hole for hole in form.holes if hole.at == 1 and hole.relative), None)
        if not (hole and self._shapes.pad and form.code.startswith(x86.CALL)) or hole.delta:
            return []
        if hole.rule == Rule.AT:
            near = hole.space == _NEAR
            space, offset = (self._unit.space, site + hole.offset) if near else hole[4:6]
            if not has_pad(
                self._unit, self._pads, self._shapes, np.array([space]), np.array([offset])
            )[0]:
                return []
        elif hole.rule != Rule.STORED:
            return []
        return [form.splice(1, Form(bytes(4), (hole._replace(at=0, delta=-self._shapes.pad),)))]


def _with_operand(form: Form, space: int, operand: int) -> Form:
    holes = (
        hole._replace(rule=Rule.AT, space=space, offset=operand) if hole.rule == Rule.OWN else hole
        for hole in form.holes
    )
    return Form(form.code, tuple(holes))


def _short_jumps(form: Form, fills: list[bytes]) -> list[Form]:
    """The kernel shortens a jump that is near enough, and fills what is left."""
    forms = []
    for hole in form.holes:
        distance = hole.offset - hole.at - 1
        if hole.space == _NEAR and form.code[hole.at - 1] == x86.JUMP[0] and -128 <= distance < 128:
            short = x86.SHORT_JUMP + distance.to_bytes(1, signed=True)
            forms += [form.splice(hole.at - 1, Form(short + fill)) for fill in fills]
    return forms


def _without_near(form: Form) -> Form:
    for hole in form.holes:
        if hole.space == _NEAR:
            distance = hole.offset + hole.delta - hole.at - 4
            form = form.splice(hole.at, Form(distance.to_bytes(4, "little", signed=True)))
    return form
