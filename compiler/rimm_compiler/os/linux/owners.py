"""The lists that say whose code or data lies at an address: modules and BPF programs."""

from collections.abc import Iterator

from rimm_compiler import plan
from rimm_compiler.library.walks.steps import records
from rimm_compiler.lowering.context import Context
from rimm_compiler.os.linux.code.lists import MODULE_SECTIONS
from rimm_compiler.target import Types
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import MAX_TEXT, Field, load, text
from rimm_dsl.words import GIVEN, Word

# Modules and generated code lie between the start of the image's area and the fixed mappings.
_START, _END = 0xFFFF_FFFF_8000_0000, 0xFFFF_FFFF_FF00_0000
_READ_WORDS = 8
_REGIONS = ("text", "data", "rodata", "ro_after_init", "init_text", "init_data", "init_rodata")


def owners(context: Context) -> plan.Owners | None:
    """None for a kernel with no types, whose lists cannot be read."""
    if not context.target.has_types:
        return None
    try:
        lists = (*_modules(context), *_programs(context))
    except LookupError:
        return None
    given = Walk().objects(GIVEN)
    words = [load(given.element, 8 * index) for index in range(_READ_WORDS)]
    read = context.steps_to(records(context, given, words))
    return plan.Owners(start=_START, length=_END - _START, lists=lists, read=read)


def _offset(types: Types, path: str) -> tuple[int, int]:
    """With a list that cannot be read, nothing could be said to have no owner."""
    if not types.has(path):
        raise LookupError(path)
    field = types.field(path)
    return field.offset, field.size


def _name(types: Types, walk: Walk, path: str) -> Field:
    offset, size = _offset(types, path)
    return text(walk.element + offset, min(size, MAX_TEXT))


def _modules(context: Context) -> Iterator[plan.OwnerList]:
    types = context.target.types
    if "modules" not in context.target.symbols:
        return
    walk = Walk().list(context.address("modules"), _offset(types, "module.list")[0])
    parts = {"": "core_layout", "init": "init_layout"}
    if types.has("module.mem"):
        numbers = {name: types.enum_value(f"MOD_{name.upper()}") for name in _REGIONS}
        parts = {
            "" if name == "text" else name: f"mem[{number}]"
            for name, number in numbers.items()
            if number is not None
        }
    words = [
        load(walk.element, *_offset(types, f"module.{part}.{member}"))
        for part in parts.values()
        for member in ("base", "size")
    ]
    steps = context.steps_to(records(context, walk, words, [_name(types, walk, "module.name")]))
    yield plan.OwnerList(kind="module", parts=tuple(parts), steps=steps, sections=MODULE_SECTIONS)


def _programs(context: Context) -> Iterator[plan.OwnerList]:
    """The kernel names trampolines and dispatchers in the same list."""
    types = context.target.types
    if "bpf_kallsyms" not in context.target.symbols:
        return
    walk = Walk().list(context.address("bpf_kallsyms"), _offset(types, "bpf_ksym.lnode")[0])
    start, end = (load(walk.element, *_offset(types, f"bpf_ksym.{x}")) for x in ("start", "end"))
    words: list[Word] = [start, end - start]
    steps = context.steps_to(records(context, walk, words, [_name(types, walk, "bpf_ksym.name")]))
    yield plan.OwnerList(kind="BPF program", parts=("",), steps=steps)
