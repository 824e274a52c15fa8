"""Answers to `rimm target`, with the addresses of a running machine."""

from rimm_compiler.query.names import Loaded, Names
from rimm_compiler.target import lookup
from rimm_compiler.target.lookup import ADDRESS, Answer
from rimm_dsl.errors import ErrorKind, RimmError


def look_up(names: Names, query: str) -> Answer:
    """Each symbol's `address` is the machine's, and its `link_address` the file's."""
    target, text = names.target, query.removeprefix("@")
    asked, address = query, int(text, 16) if ADDRESS.fullmatch(text) else None
    if address is not None and not 0 <= address - names.base < target.size:
        return _outside(names, address) | {"query": query}
    if address is not None:
        asked = hex(address - names.base + target.link_base)
    answer: Answer = lookup.look_up(target, asked) | {"query": query}
    if address is not None and answer["problem"]:
        answer["problem"] = _problem(f"{text} lies in the kernel's image, between its symbols")
    for symbol in answer["symbols"]:
        linked = int(symbol["address"], 16)
        if "::" in asked:
            live = _in_module(names, text.partition("::")[0], symbol["name"])
        else:
            is_moved = 0 <= linked - target.link_base <= target.size
            live = linked - target.link_base + names.base if is_moved else linked
        if live is not None:
            symbol |= {"address": hex(live), "link_address": hex(linked)}
    return answer


def _in_module(names: Names, owner: str, symbol: str) -> int | None:
    """None if the module is not loaded, or the symbol is not kept with it."""
    module = names.target.module(owner)
    assert module
    try:
        region, offset = module.locate(symbol)
    except RimmError:
        return None
    part = "" if region in ("core", "text") else region
    loaded = (x for x in names.loaded if (x.kind, x.name, x.part) == ("module", module.name, part))
    return next((one.addresses.start + offset for one in loaded), None)


def _problem(cause: str) -> Answer:
    cure = "`rimm eval` shows what is there."
    return {"kind": ErrorKind.NOT_FOUND, "cause": cause, "cure": cure}


def _outside(names: Names, address: int) -> Answer:
    if owner := names.owner(address):
        return {"symbols": [_of_owner(names, owner, address)], "type": None, "problem": None}
    cause = (
        f"{address:#x} is not in the kernel's image, nor in a module or BPF program that is seen"
    )
    return {"symbols": [], "type": None, "problem": _problem(cause)}


def _of_owner(names: Names, owner: Loaded, address: int) -> Answer:
    offset, section = address - owner.addresses.start, f"the {owner.kind} {owner.name}"
    module = names.target.module(owner.name) if owner.kind == "module" else None
    name, size, kind = owner.name, owner.addresses.stop - owner.addresses.start, "?"
    if module and (found := module.symbol_at(owner.part, offset)):
        symbol = module.symbols.lookup(found[0])[0]
        name, offset, size, kind = f"{owner.name}::{found[0]}", found[1], symbol.size, symbol.kind
    start = {"name": name, "address": hex(address - offset), "at": offset}
    return start | {"size": size, "kind": kind, "section": section, "per_cpu": False}
