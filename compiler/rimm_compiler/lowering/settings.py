"""Values that a site gives to the packs' `param`s."""

import json
from collections.abc import Iterable, Mapping

from rimm_compiler.lowering.context import Context
from rimm_compiler.lowering.units import Unit
from rimm_dsl import syntax
from rimm_dsl.diagnostics import SourceError, did_you_mean
from rimm_dsl.errors import RimmError
from rimm_dsl.parser import parse_source
from rimm_dsl.scope import Binding, Namespace, Scope
from rimm_dsl.source import Source
from rimm_dsl.values import Integer, List, Size, String, Unknown, Value, flatten

Settings = Mapping[str, object]


def apply_settings(context: Context, units: Iterable[Unit], settings: Settings) -> None:
    """`name` sets that parameter in every pack, and `pack.name` in one, which outranks it."""
    units = list(units)
    known: dict[str, list[Binding]] = {}
    for unit in units:
        for name, binding in unit.bindings.items():
            if isinstance(binding.definition, syntax.Param):
                known.setdefault(name, []).append(binding)
                known[f"{unit.name}.{name}"] = [binding]
    chosen: dict[Binding, str] = {}
    for key in sorted(settings, key=lambda key: "." in key):
        if key not in known and not any(unit.incomplete for unit in units):
            names = ", ".join(name for name in known if "." not in name)
            listed = f"The parameters are: {names}." if names else "These packs have none."
            raise RimmError(f"no pack has a parameter `{key}`", did_you_mean(key, known, listed))
        chosen |= dict.fromkeys(known.get(key, []), key)
    given = {x: _value(context, x, key, settings[key]) for x, key in chosen.items()}
    parts = (part for value in given.values() for part in flatten(value))
    context.given_strings |= {part.value for part in parts if isinstance(part, String)}
    # Working out the defaults may have evaluated other definitions from them.
    for unit in units:
        for binding in unit.bindings.values():
            binding.outcome = given.get(binding)


def _value(context: Context, binding: Binding, key: str, given: object) -> Value:
    try:
        default = context.force(binding, binding.definition.span)
    except SourceError:
        default = Unknown()
    text = (
        given
        if isinstance(given, str)
        else json.dumps(given, ensure_ascii=False).replace("$", r"\$")
    )
    if isinstance(default, String) and isinstance(given, str) and not text.startswith('"'):
        return String(text)
    if isinstance(default, List) and not text.lstrip().startswith("["):
        items = filter(None, map(str.strip, text.split(",")))
        textual = all(isinstance(item, String) for item in default.items)
        return List(tuple(String(x) if textual else _parse(context, key, x) for x in items))
    value = _parse(context, key, text)
    if isinstance(default, Size) and isinstance(value, Integer):
        return Size(value.word)
    if type(value) is not type(default) and Unknown not in (type(value), type(default)):
        raise RimmError(
            f"the parameter `{key}` is {default.described}, and `{text}` is {value.described}",
            f"Its default is {binding.definition.value.span.one_line}.",
        )
    return value


def _parse(context: Context, key: str, text: str) -> Value:
    parsed = parse_source(Source(f"let _ = {text}"))
    faults = parsed.diagnostics
    match parsed.tree.items:
        case (syntax.Let(value=expression),) if not faults:
            try:
                return context.evaluate(expression, Scope(Namespace("")))
            except SourceError as error:
                faults = [error.diagnostic]
    cause = faults[0].message if faults else "it is not one value"
    cure = (faults and faults[0].help) or 'Write it as in a pack: 30s, true or ["a", "b"].'
    raise RimmError(f"cannot set the parameter `{key}` to `{text}`: {cause}", cure)
