"""The built-in functions."""

from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.lowering.layouts import FieldValue, Formula, PerElement, TypeValue
from rimm_compiler.lowering.steps import Reading
from rimm_dsl import syntax
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Label, Missing, SourceError, Undecided
from rimm_dsl.evaluator import TYPES, Hint
from rimm_dsl.scope import Namespace, Scope
from rimm_dsl.signatures import Signature
from rimm_dsl.values import Address, Boolean, Integer, List, Range, Size, Unknown, Value
from rimm_dsl.words import CPU, Expr, Word, apply, choose, image_offset

EXTENSION = Extension()

_RESULT = "result(primitive, word?, missing?)"


def _alternatives(node: syntax.Call) -> list[syntax.Expression]:
    named = [argument.span for argument in node.arguments if argument.name]
    if named or not node.arguments:
        message = f"`{node.function.text}` takes one or more arguments, without names"
        raise SourceError(Code.BAD_ARGUMENT, message, named[0] if named else node.span)
    return [argument.value for argument in node.arguments]


@EXTENSION.lazy_function("has(...)")
def _has(context: Context, node: syntax.Call, scope: Scope, _: Hint) -> Value:
    """Whether the kernel has every symbol, type and field that the arguments name."""
    for argument in _alternatives(node):
        try:
            context.evaluate(argument, scope, TYPES)
        except Missing as missing:
            return Boolean(0, missing.message)
    return Boolean(1) if context.maybe_target else Unknown()


@EXTENSION.lazy_function("first(...)")
def _first(context: Context, node: syntax.Call, scope: Scope, hint: Hint) -> Value:
    """The first argument that the kernel has."""
    lacking = []
    for argument in _alternatives(node):
        try:
            value = context.evaluate(argument, scope, hint)
        except Missing as missing:
            lacking.append(Label(argument.span, missing.message))
            code = missing.code
            continue
        if context.maybe_target:
            return value
    if not context.maybe_target:
        return Unknown()
    names = ", ".join(label.span.one_line for label in lacking)
    raise Missing(code, f"this kernel has none of {names}", node.function.span, also=lacking)


@EXTENSION.lazy_function(_RESULT)
def _result(context: Context, node: syntax.Call, scope: Scope, _: Hint) -> Value:
    """What a primitive measures during the scan, as an address: `result(register(idtr))`.

    `missing` stands in for a `word` that its record lacks.
    """
    signature = Signature.parse(_RESULT)
    given = {parameter.name: value for parameter, value in signature.match(node).items()}
    position = 0
    if "word" in given:
        number = context.evaluate(given["word"], scope)
        if isinstance(number, Unknown):
            raise Undecided
        if not isinstance(number, Integer) or not 0 <= number.constant(given["word"].span) < 64:
            raise SourceError(Code.BAD_VALUE, "`word` must be from 0 to 63", given["word"].span)
        position = number.constant(node.span)
    measured = context.measurement(given["primitive"], scope)
    if not measured.may_expect:
        raise SourceError(Code.BAD_VALUE, "this gives no plain value", given["primitive"].span)
    step = measured.step
    if step.plugin.identity == "rimm/value":
        at = step.argument("at")
        read_only = isinstance(at, Expr) and _is_read_only(context, at)
        step.reading = Reading(f"`{node.span.one_line}`", is_pointer=True, read_only=read_only)
    if "missing" not in given:
        return Address(step.word(position))
    missing = context.evaluate(given["missing"], scope)
    if isinstance(missing, Unknown):
        raise Undecided
    if not isinstance(missing, Integer):
        raise SourceError(Code.TYPE_MISMATCH, "`missing` must be an integer", given["missing"].span)
    return Address(choose(Expr("has", step, position), step.word(position), missing.word))


@EXTENSION.function("bit(n: integer)")
def _bit(call: Call) -> Value:
    """The number in which only bit `n` is set."""
    return Integer(1 << call.constant("n", high=63))


@EXTENSION.function("bits(low: integer, high: integer)")
def _bits(call: Call) -> Value:
    """The number in which the bits from `low` to `high`, both included, are set."""
    low = call.constant("low", high=63)
    return Integer((2 << call.constant("high", low=low, high=63)) - (1 << low))


@EXTENSION.function("sizeof(of: type | field | address)")
def _sizeof(call: Call) -> Value:
    """The size of a type or a field. Of a symbol, the distance to the next, padding included."""
    value = call["of"]
    if isinstance(value, Address):
        return Size(_extent(call, "of"))
    return Size(
        value.type.size if isinstance(value, TypeValue) else call.get("of", FieldValue).size
    )


def _extent(call: Call, name: str) -> int:
    symbol = call.get(name, Address)
    if symbol.name is None:
        raise call.error(name, "only a symbol has a size of its own", "give a symbol or a type")
    if isinstance(symbol.word, Expr) and not symbol.word.decided:
        raise Undecided
    if not symbol.extent:
        message = f"the size of `{symbol.name}` is not known"
        raise call.error(name, message, "use the size of its type")
    return symbol.extent


@EXTENSION.function("extent(symbol: address)")
def _extent_of(call: Call) -> Value:
    """The range from a symbol to the next one."""
    return Range(call.word("symbol"), _extent(call, "symbol"))


@EXTENSION.function("offsetof(field: field)")
def _offsetof(call: Call) -> Value:
    """A field's offset. The path may go through nested, anonymous and array members."""
    return Size(call.get("field", FieldValue).direct(call.span("field")))


@EXTENSION.function("field(path: field)")
def _field(call: Call) -> Value:
    """A field as a value. `field(module.name)` and `module.name` are the same."""
    return call["path"]


@EXTENSION.function("type(name: type | string)")
def _type(call: Call) -> Value:
    """A type as a value. Quote its name if a `let` has the same one."""
    if isinstance(call["name"], TypeValue):
        return call["name"]
    return call.context.type_named(call.string("name"), call.span("name"), Scope(Namespace("")))


@EXTENSION.function("enum(name: string)")
def _enum(call: Call) -> Value:
    """The value of one of the kernel's enumerators: `enum("MOD_TEXT")`."""
    name = call.string("name")
    value = call.target.types.enum_value(name) if call.target.has_types else None
    if value is None:
        raise Missing(Code.MISSING_TYPE, f"this kernel has no enumerator `{name}`", call.span())
    return Integer(value)


@EXTENSION.function("len(of: list | field)")
def _len(call: Call) -> Value:
    """How many items a list has, or how many elements an array field has."""
    value = call["of"]
    if isinstance(value, FieldValue) and value.type.kind != "array":
        raise call.error("of", f"`{value.path}` is not an array")
    return Integer(
        value.type.count if isinstance(value, FieldValue) else len(call.get("of", List).items)
    )


@EXTENSION.function("percpu(variable: address, cpu?: integer | field | formula)")
def _percpu(call: Call) -> Value:
    """Where a per-CPU variable is. Without `cpu`, the Check runs once for each CPU."""
    variable, context = call.get("variable", Address), call.context
    name = context.system_symbols.per_cpu_offsets
    offsets = context.symbol(None, name, call.span())
    assert isinstance(offsets, Address)
    if context.maybe_target and not variable.per_cpu:
        raise call.error("variable", "this is not a per-CPU variable", "use it without `percpu`")
    if isinstance(cpu := call.values.get("cpu"), PerElement):
        entry = Formula("+", (offsets, Formula("*", (cpu, Integer(8)))))
        return Formula("+", (Formula("peek", (entry, Integer(8))), Address(variable.word)))
    offset = context.step("rimm.value", at=offsets.word + call.word("cpu", CPU) * 8)
    offset.reading = Reading(f"`{name}`", is_pointer=True, read_only=True)
    return Address(offset.word() + variable.word, name=variable.name, extent=variable.extent)


@EXTENSION.function("cpu()")
def _cpu(_: Call) -> Value:
    """The kernel's number for the CPU being measured. The Check runs once for each."""
    return Integer(CPU)


def _is_read_only(context: Context, at: Word) -> bool:
    """Whether `at` lies where the kernel writes only while it boots."""
    target, offset = context.maybe_target, image_offset(at)
    edges = context.system_symbols.read_only_after_boot
    if target is None or offset is None or edges is None:
        return False
    start, end = map(target.symbols.get, edges)
    return bool(start and end and start.address <= target.link_base + offset < end.address)


def _reading(call: Call, at: Word, width: int, is_pointer: bool) -> Word:
    step = call.context.step("rimm.value", at=at, width=width)
    varies = call.flag("varies")
    name = f"`{call.span().one_line}`"
    step.reading = Reading(name, is_pointer, _is_read_only(call.context, at), varies)
    return step.word()


def _load(call: Call, width: int, is_pointer: bool) -> Word:
    """Read `width` bytes at `at`, or else the `field` of the object there."""
    at = call.word("at")
    if "field" not in call:
        return _reading(call, at, width, is_pointer)
    field = call.get("field", FieldValue)
    if not 1 <= field.size <= 8:
        raise call.error("field", f"`{field.path}` has {field.size} bytes; a number has 1 to 8")
    for hop in field.hops:
        at = _reading(call, at + hop, 8, is_pointer=True)
    word = _reading(call, at + field.offset, field.size, is_pointer)
    return word if field.mask is None else apply("shr", word & field.mask, field.shift)


@EXTENSION.function("deref(at: place, field?: field, varies?: boolean)")
def _deref(call: Call) -> Value:
    """The pointer that is at an address during the scan, or in a field of the object there."""
    return Address(_load(call, 8, is_pointer=True))


@EXTENSION.function("read(at: place, field?: field, width?: number, varies?: boolean)")
def _read(call: Call) -> Value:
    """The integer that is at an address during the scan, or in a field of the object there."""
    if "field" in call and "width" in call:
        raise call.error("width", "a field has its own width", code=Code.BAD_ARGUMENT)
    return Integer(_load(call, call.constant("width", 8, low=1, high=8), is_pointer=False))


@EXTENSION.function("address(of: number | address)")
def _address(call: Call) -> Value:
    """A number as an address."""
    return Address(call.word("of"))


@EXTENSION.function("integer(of: number | address)")
def _integer(call: Call) -> Value:
    """An address or a size as a plain number."""
    return Integer(call.word("of"))


def _aligned(call: Call, up: bool) -> Value:
    unit = call.constant("to", 4096, low=1)
    if unit & (unit - 1):
        raise call.error("to", f"`to` must be a power of two, not {unit}")
    word = call.word("value") + (unit - 1 if up else 0)
    offset = image_offset(word)
    if offset is not None and call.target.align % unit == 0:
        word -= offset % unit
    else:
        word &= ~(unit - 1)
    kind = type(call["value"])
    return Address(word) if kind is Address else Size(word) if kind is Size else Integer(word)


@EXTENSION.function("align_down(value: number | address, to?: number)")
def _align_down(call: Call) -> Value:
    """Rounded down to a multiple of `to`, which is 4 KiB unless given."""
    return _aligned(call, up=False)


@EXTENSION.function("align_up(value: number | address, to?: number)")
def _align_up(call: Call) -> Value:
    """Rounded up to a multiple of `to`, which is 4 KiB unless given."""
    return _aligned(call, up=True)


def _extreme(call: Call, smaller: bool) -> Value:
    a, b = call.word("a"), call.word("b")
    word = choose(apply("lt", a, b), *((a, b) if smaller else (b, a)))
    kinds = {type(call["a"]), type(call["b"])}
    return Address(word) if Address in kinds else Size(word) if Size in kinds else Integer(word)


@EXTENSION.function("min(a: number | address, b: number | address)")
def _min(call: Call) -> Value:
    """The smaller of two."""
    return _extreme(call, smaller=True)


@EXTENSION.function("max(a: number | address, b: number | address)")
def _max(call: Call) -> Value:
    """The larger of two."""
    return _extreme(call, smaller=False)


@EXTENSION.function("symbols(prefix: string)")
def _symbols(call: Call) -> Value:
    """The list of the kernel's symbols whose names start with `prefix`."""
    found = call.target.symbols.starting_with(call.string("prefix"))
    address = call.context.address
    return List(tuple(Address(address(x), x.per_cpu, x.name, x.size) for x in found))
