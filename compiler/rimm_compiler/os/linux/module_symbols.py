"""Symbols and types of Linux modules. A scan finds a module's address in the kernel's list."""

from rimm_compiler import plan
from rimm_compiler.library.walks.steps import records
from rimm_compiler.lowering.calls import Call
from rimm_compiler.lowering.context import Context, MissingModule
from rimm_compiler.lowering.extension import Extension
from rimm_compiler.lowering.layouts import TypeValue
from rimm_compiler.lowering.steps import Presence, Step
from rimm_compiler.target import Module
from rimm_compiler.walks.model import Walk
from rimm_compiler.walks.terms import load, text, text_equals
from rimm_dsl.codes import Code
from rimm_dsl.diagnostics import Missing, did_you_mean
from rimm_dsl.source import Span
from rimm_dsl.values import Address, Value
from rimm_dsl.words import GIVEN, Word, apply, choose

EXTENSION = Extension()


def _no_module(context: Context, name: str, span: Span) -> Missing:
    known = context.target.module_names()
    help = "give the folder of this kernel's modules with --modules"
    if known:
        help = did_you_mean(name, known if context.may_suggest() else [], help)
    return MissingModule(name, span, help)


def _base(context: Context, module: Module, region: str) -> Word:
    types = context.target.types
    path = (
        "core_layout" if region == "core" else f"mem[{types.enum_value(f'MOD_{region.upper()}')}]"
    )
    name, state = types.field("module.name"), types.field("module.state")
    walk = Walk().list(context.address("modules"), types.offsetof("module.list"))
    walk = walk.where(text_equals(text(walk.element + name.offset, name.size), module.name))
    # Until it is formed, a module's pointers are not relocated.
    unformed = types.enum_value("MODULE_STATE_UNFORMED") or 0
    walk = walk.where(apply("xor", load(walk.element, state.offset, state.size), unformed))
    step = records(context, walk, [load(walk.element, types.offsetof(f"module.{path}.base"))])
    ending = plan.IfEmpty(status="skipped", reason=f"the module {module.name} is not loaded")
    step = step.having(if_empty=ending)
    step.presence = Presence(f"the module {module.name}", _witness(context, module.name))
    return step.word()


def _witness(context: Context, name: str) -> Step:
    """Whether the `struct module` at a given address still has either copy of its name."""
    types, walk = context.target.types, Walk().objects(GIVEN)
    field = types.field("module.name")
    named = text_equals(text(walk.element + field.offset, field.size), name)
    if types.has(folder := "module.mkobj.kobj.name"):
        named = choose(
            named, 1, text_equals(text(load(walk.element, types.offsetof(folder))), name)
        )
    return records(context, walk.where(named))


@EXTENSION.module_symbols
def _symbol(context: Context, module_name: str, name: str, span: Span) -> Value:
    target = context.target
    module = target.module(module_name)
    if module is None:
        # A module that is built in has no file, and its symbols are the kernel's.
        if target.module_names() and name in target.symbols:
            return context.symbol(None, name, span)
        raise _no_module(context, module_name, span)
    symbol = module.symbols.get(name)
    if symbol is None:
        message = f"the module `{module.name}` has no symbol `{name}`"
        help = did_you_mean(name, module.symbols.suggest(name) if context.may_suggest() else [])
        raise Missing(Code.MISSING_SYMBOL, message, span, help=help)
    region, at = module.locate(name)
    return Address(_base(context, module, region) + at, name=name, extent=symbol.size)


@EXTENSION.function("module_type(module: string, name: string)")
def _module_type(call: Call) -> Value:
    """A type that only a module knows: `module_type("ext4", "ext4_sb_info")`."""
    target, name = call.target, call.string("name")
    module = target.module(call.string("module"))
    found = (module or target).types.find(name)
    if found is None and module is None:
        raise _no_module(call.context, call.string("module"), call.span("module"))
    if found is None:
        message = f"the module `{call.string('module')}` has no type `{name}`"
        raise Missing(Code.MISSING_TYPE, message, call.span("name"))
    return TypeValue(name, found)
