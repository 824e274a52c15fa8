"""Measurements of function pointers that must lead to a function's entry."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from rimm_compiler import plan
from rimm_compiler.drilling.edits import write
from rimm_compiler.drilling.elements import WILD, writing
from rimm_compiler.library.walks.handlers import handlers, is_compound, named_fields
from rimm_compiler.library.walks.measurements import FIELDS
from rimm_compiler.library.walks.steps import records
from rimm_compiler.library.walks.values import FieldReader, WalkValue, same_type, walk_of
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.drills import Drill
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.lowering.layouts import FieldValue, TypeValue
from rimm_compiler.lowering.measurement import Measurement, Skip, Slots
from rimm_compiler.lowering.primitives import step_of
from rimm_compiler.lowering.steps import Step
from rimm_compiler.os.linux.functions import (
    DATA_PARTS,
    kernel_functions,
    module_functions,
    slots_in,
)
from rimm_compiler.plugins import Plugin, Range
from rimm_compiler.plugins.template import Entries, Words
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import Field, load, offset, text
from rimm_dsl import values
from rimm_dsl.diagnostics import SourceError
from rimm_dsl.values import Value
from rimm_dsl.words import BASE, Word, apply, unsigned

EXTENSION = Extension()

_KERNEL_SECTION, _MODULE_SECTIONS = "functions/kernel", "functions/module/"
_KERNEL_DATA = (
    ("__start_rodata", "__end_rodata"),
    ("_sdata", "_edata"),
    ("__bss_start", "__bss_stop"),
)
# This is filled in only when its object is queued, and holds any bytes until then.
_ONLY_WHILE_QUEUED = "callback_head"
_WITHIN = "within: range | list"


class _Modules:
    """The loaded modules whose pointers the kernel has relocated."""

    def __init__(self, context: Context) -> None:
        self._context, self._types = context, context.target.types
        self._has_regions = self._types.has("module.mem")
        walk = Walk().list(context.address("modules"), self._types.offsetof("module.list"))
        self._module = walk.element
        unformed = self._types.enum_value("MODULE_STATE_UNFORMED") or 0
        self.walk = walk.where(apply("xor", self._read("state"), unformed))
        self.exit = self._read("exit") if self._types.has("module.exit") else 0

    @classmethod
    def of(cls, context: Context) -> "_Modules | None":
        target = context.target
        return cls(context) if target.has_types and "modules" in target.symbols else None

    def _read(self, path: str) -> Word:
        field = self._types.field(f"module.{path}")
        return load(self._module, field.offset, field.size)

    def _region(self, name: str, member: str) -> Word:
        if self._has_regions:
            return self._read(f"mem[{self._types.enum_value(f'MOD_{name.upper()}')}].{member}")
        return self._read(f"core_layout.{'text_size' if member == 'size' else member}")

    def listed(self) -> Step:
        """The records that `plan.Entries` describes."""
        code = [self._region("text", "base"), self._region("text", "size"), self.exit]
        parts = [self._region(part, "base") for part in DATA_PARTS]
        name = self._types.field("module.name")
        label = text(self._module + name.offset, min(name.size, 64))
        return records(self._context, self.walk, [*code, *parts], [label])

    def data(self) -> list[Range]:
        if self._has_regions:
            regions = ("rodata", *DATA_PARTS)
            words = [self._region(name, member) for name in regions for member in ("base", "size")]
        else:
            base, code = self._region("text", "base"), self._region("text", "size")
            words = [base + code, self._read("core_layout.size") - code]
        step = records(self._context, self.walk, words)
        return [Range(step.word(n), step.word(n + 1), step) for n in range(0, len(words), 2)]

    def exit_drills(self) -> Iterator[Drill]:
        """Only a module's file says where its other pointers are."""
        if self._types.has("module.exit"):
            writes = [(offset(self._module, self._types.offsetof("module.exit")), WILD, 8)]
            walk = self.walk.where(self.exit)
            yield writing(self._context, "a module's exit function", walk, writes)


def _entries(context: Context) -> Entries:
    """Also gives the Bundle the sections that say where functions start."""

    def make() -> Entries:
        context.add_section(_KERNEL_SECTION, kernel_functions(context.target), required=True)
        if not (modules := _Modules.of(context)):
            return Entries()
        for name, section in module_functions(context.target).items():
            context.add_section(_MODULE_SECTIONS + name, bytes(section))
        return Entries(modules.listed())

    return context.once(_KERNEL_SECTION, make)


def _static_data(context: Context) -> list[Range]:
    """The data of the kernel's image, and of each loaded module."""
    symbols, modules = context.target.symbols, _Modules.of(context)
    own = [
        Range(context.address(start), symbols.address(end) - symbols.address(start))
        for start, end in _KERNEL_DATA
    ]
    return own + (modules.data() if modules else [])


def _walks(call: Call, name: str) -> list[WalkValue]:
    if any(isinstance(place, WalkValue) for place in call.each(name, Value)):
        return call.each(name, WalkValue)
    return [walk_of(call, name)] if call.each(name, Value) else []


def _all_walks(call: Call) -> list[WalkValue]:
    return [*_walks(call, "at"), *call.each("tables", WalkValue)]


def _is_about(value: Value, over: WalkValue) -> bool:
    owner, held = value.owner if isinstance(value, FieldValue) else value, over.types[-1]
    return isinstance(owner, TypeValue) and held is not None and same_type(owner.type, held)


def _fitting(call: Call, name: str, over: WalkValue) -> list[Value]:
    """Those of an argument's values that can be worked out for the elements of this walk.

    A pointer of an outer element is left to the walk of those elements, if the call has one.
    """
    reader, found = FieldReader(over, call.span(name)), []
    for value in call.each(name, Value):
        owners = [walk for walk in _all_walks(call) if name != "label" and _is_about(value, walk)]
        with suppress(SourceError):
            reader.word(value)
            found += [value] if not owners or over in owners else []
    return found


def _refuse_strays(call: Call, walks: list[WalkValue]) -> None:
    """Raises the error of a value that fits none of the walks."""
    for name in ("field", "without", "label"):
        used = {id(value) for over in walks for value in _fitting(call, name, over)}
        for value in (x for x in call.each(name, Value) if id(x) not in used):
            FieldReader(walks[0], call.span(name)).word(value)


def _pointers_of(call: Call, over: WalkValue) -> list[Value]:
    given, span, held = _fitting(call, "field", over), call.span("field"), over.types[-1]
    if not given and held:
        given = [TypeValue(held.name, held)]
    fields: list[Value] = []
    for value in given:
        if is_compound(value):
            fields += handlers(value, span, passing_over=_ONLY_WHILE_QUEUED)
        elif isinstance(value, FieldValue) and value.size != 8:
            raise call.error("field", f"`{value.path}` has {value.size} bytes, so it is no pointer")
        else:
            fields.append(value)
    for part in (x for x in _fitting(call, "without", over) if isinstance(x, FieldValue)):
        fields = [x for x in fields if not _lies_in(x, part)]
    if given and not fields:
        message = f"`{held or call.span('field').one_line}` holds no function pointer"
        raise call.error("field", message, "name the pointers with `field:`")
    return fields


def _lies_in(value: Value, part: FieldValue) -> bool:
    if not isinstance(value, FieldValue) or value.hops != part.hops:
        return False
    return (
        same_type(value.owner.type, part.owner.type) and 0 <= value.offset - part.offset < part.size
    )


def _labels(call: Call, over: WalkValue) -> list[Field]:
    return list(map(FieldReader(over, call.span("label")).field, _fitting(call, "label", over)))


def _callbacks_step(call: Call, over: WalkValue) -> Step:
    fields, reader = _pointers_of(call, over), FieldReader(over, call.span("field"))
    step = step_of(
        call,
        call.context.primitive_calls["rimm.pointers"],
        at=over.walk,
        field=[Field(reader.word(value)) for value in fields],
        label=_labels(call, over),
        names=named_fields(fields),
    )
    return step.having(entries=_entries(call.context))


def _placement_step(call: Call, tables: WalkValue) -> Step:
    """A finding is at the pointer to the table where there is one, and otherwise at the table."""
    *outer, last = tables.walk.levels
    over, place = tables, Field(tables.walk.element)
    if last.kind == "objects" and outer and len(last.starts) == 1 and last.where is None:
        over = WalkValue(replace(tables.walk, levels=tuple(outer)), tables.types[:-1])
        place = Field(last.starts[0])
    elif last.kind == "array" and last.layout[1]:
        place = Field(load(tables.walk.slot))
    held = tables.types[-1]
    return call.context.step(
        "rimm.pointers",
        at=over.walk,
        field=[place],
        within=_static_data(call.context),
        label=_labels(call, over),
        names=named_fields([held.name if held else "table"]),
    )


@EXTENSION.measurement(
    f"callbacks(at?: walk | place | list, {_WITHIN}, tables?: walk | list, field?: {FIELDS}, "
    f"without?: field | list, label?: {FIELDS})"
)
def _callbacks(call: Call) -> Measurement:
    """Each function pointer of the objects is null, or a function's entry `within` the ranges."""
    tables = call.each("tables", WalkValue)
    if not (walks := _all_walks(call)):
        raise call.error("at", "there is nothing to measure", "give `at` or `tables`")
    _entries(call.context)
    _refuse_strays(call, walks)
    # A table that lies elsewhere may be unreadable too, which would end the Check's steps.
    steps = [_placement_step(call, over) for over in tables]
    *before, last = steps + [_callbacks_step(call, over) for over in walks]
    return Measurement(last, plan.VerdictJudge(), before)


def _slots(call: Call, reader: Plugin, of_modules: bool) -> Measurement:
    context, entries = call.context, _entries(call.context)
    ranges = call.each("within", values.Range)
    within = tuple(Words((unsigned(x.start), unsigned(x.length)), x.each) for x in ranges)
    judge = Slots(of_modules, context.usage.number(reader), entries, within)
    # The judge does its own reading, once the steps have given it the lists.
    return Measurement(context.step(reader, at=BASE, length=1), judge, live=True)


def judge_kernel_callbacks(call: Call, reader: Plugin) -> Measurement:
    """Holds the function pointers in the kernel's variables to the call's `within`."""
    if hint := call.target.missing_symbol_hint():
        raise Skip(hint)
    if not (slots := slots_in(kernel_functions(call.target))):
        raise Skip(f"the file of {call.target.name} shows no function pointer in its data")
    return replace(_slots(call, reader, of_modules=False), drills=partial(_slot_drills, slots))


def _slot_drills(slots: list[int]) -> Iterator[Drill]:
    for which, index in (("first", 0), ("middle", len(slots) // 2), ("last", -1)):
        yield Drill(f"the {which} pointer", [[write(BASE + slots[index], WILD)]], sure=True)


def judge_module_callbacks(call: Call, reader: Plugin) -> Measurement:
    """The same for the variables of every loaded module that has a `.ko` file."""
    if not (modules := _Modules.of(call.context)):
        raise Skip("this kernel cannot load modules, or has no BTF to read their list by")
    if not call.target.files.module_files:
        raise Skip("there are no module files to go by: give their folder with --modules")
    return replace(_slots(call, reader, of_modules=True), drills=modules.exit_drills)
