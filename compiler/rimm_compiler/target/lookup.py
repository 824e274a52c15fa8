"""Answers to `rimm target`, as JSON documents and as text."""

import fnmatch
import re
from typing import Any

from rimm_compiler.target.btf import Field, Types
from rimm_compiler.target.model import Target
from rimm_compiler.target.symbols import Symbol, SymbolTable, closest, did_you_mean
from rimm_dsl.errors import ErrorKind, RimmError

Answer = dict[str, Any]

ADDRESS = re.compile(r"0[xX][0-9a-fA-F]{1,16}|[fF]{2}[0-9a-fA-F]{14}")
"""The kernel's own logs leave out the `0x`."""


def summary(target: Target) -> Answer:
    return {
        "id": target.id,
        "name": target.name,
        "link_base": f"{target.link_base:#x}",
        "size": target.size,
        "symbols": len(target.symbols),
        "types": len(target.types.names()) if target.has_types else 0,
        "modules": len(target.files.module_files),
        "modules_folder": target.files.modules_dir and str(target.files.modules_dir),
        "note": target.missing_symbol_hint(),
    }


def look_up(target: Target, query: str) -> Answer:
    """The symbols and the type that `query` names. `problem` says why there are none."""
    answer: Answer = {"query": query, "symbols": [], "type": None, "problem": None}
    try:
        _look_up(target, query, answer)
    except RimmError as error:
        answer["problem"] = {"kind": error.kind, "cause": error.cause, "cure": error.cure}
    return answer


def _look_up(target: Target, query: str, answer: Answer) -> None:
    owner, _, name = query.removeprefix("@").rpartition("::")
    name = name.strip('"')
    module = target.module(owner) if owner else None
    if owner and not module:
        cure = did_you_mean(closest(owner, target.module_names()))
        cure = cure or "Give its folder with --modules."
        raise RimmError(f"there is no module {owner}", cure, ErrorKind.NOT_FOUND)
    source = module or target
    if not module and ADDRESS.fullmatch(name):
        if not (symbol := target.symbols.at(int(name, 16))):
            cure = "For an address of a running kernel, add --node DIR or --snapshot FILE."
            raise RimmError(f"no symbol contains {name}", cure, ErrorKind.NOT_FOUND)
        answer["symbols"] = [
            _symbol(symbol, target.symbols) | {"at": int(name, 16) - symbol.address}
        ]
        return
    names = fnmatch.filter(source.symbols.names(), name) if set(name) & set("*?") else [name]
    found = [symbol for match in names for symbol in source.symbols.lookup(match)]
    answer["symbols"] = [_symbol(symbol, source.symbols) for symbol in found]
    root = re.split(r"[.\[]", name)[0]
    types = source.types if target.has_types and not query.startswith("@") else None
    if types and (types.has(name) or (root in types and not found)):
        answer["type"] = _layout(types, name)
    elif types and (value := types.enum_value(name)) is not None:
        answer["value"] = value
    elif not found:
        near = source.symbols.suggest(name) + (types.suggest(root) if types else [])
        cure = target.missing_symbol_hint() or did_you_mean(list(dict.fromkeys(near)))
        if not target.has_types:
            cure = f"{cure} It has no BTF, so give its types with --types.".strip()
        cause = f"{owner or target.name} has no symbol or type {name}"
        raise RimmError(cause, cure, ErrorKind.NOT_FOUND)


def _symbol(symbol: Symbol, table: SymbolTable) -> Answer:
    namesakes = table.lookup(symbol.name)
    return {
        "name": symbol.name + (f"#{namesakes.index(symbol) + 1}" if len(namesakes) > 1 else ""),
        "address": f"{symbol.address:#x}",
        "size": symbol.size,
        "kind": symbol.kind,
        "section": symbol.section,
        "per_cpu": symbol.per_cpu,
    }


def _field(field: Field, origin: int = 0) -> Answer:
    bits = {"bit_offset": field.bit_offset, "bit_size": field.bit_size} if field.bit_size else {}
    place = {"offset": origin + field.offset, "size": field.size}
    return {"name": field.name, "type": str(field.type), **place, **bits}


def _layout(types: Types, path: str) -> Answer:
    field = types.field(path)
    members = [_field(member, field.offset) for member in field.type.members]
    return _field(field) | {"name": path, "members": members, "values": field.type.enumerators}


def summary_lines(facts: Answer) -> list[str]:
    modules = f"{facts['modules']:,} in {facts['modules_folder']}"
    return [
        facts["name"],
        f"  id         {facts['id']}",
        f"  linked at  {facts['link_base']}, {facts['size']:,} bytes",
        *([f"  loaded at  {facts['kernel_base']}"] if "kernel_base" in facts else []),
        f"  symbols    {facts['symbols']:,}",
        f"  types      {facts['types']:,}"
        + ("" if facts["types"] else " (no BTF: give them with --types)"),
        f"  modules    {modules if facts['modules'] else 'none (give them with --modules)'}",
        *filter(None, [facts["note"]]),
    ]


def answer_lines(answer: Answer) -> list[str]:
    lines = [
        f"{s['address']:>18} {s['kind']} {s['name']}"
        + (f"+{s['at']:#x}" if s.get("at") else "")
        + f"  ({s['size']:,} bytes in {s['section'] or 'no section'}"
        + (", per CPU)" if s["per_cpu"] else ")")
        for s in answer["symbols"]
    ]
    if "value" in answer:
        lines.append(f"{answer['query']} = {answer['value']}")
    if layout := answer["type"]:
        lines.append(f"{'offset':>8} {'size':>6}")
        lines += [_field_line(layout, ""), *(_field_line(m, "  ") for m in layout["members"])]
        lines += [f"{'':19}{name} = {value}" for name, value in layout["values"].items()]
    return lines


def _field_line(field: Answer, indent: str) -> str:
    bits = (
        f" ({field['bit_size']} bits from bit {field['bit_offset']})" if "bit_size" in field else ""
    )
    return (
        f"{field['offset']:>8} {field['size']:>6}  {indent}{field['name']}: {field['type']}{bits}"
    )
