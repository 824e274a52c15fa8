"""Names for the addresses of a running machine."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

from rimm_compiler import plan
from rimm_compiler.query.answers import Machine
from rimm_compiler.target import Target
from rimm_dsl.errors import RimmError

_IN_MODULE = re.compile(r"(?P<module>\w+)(?:\[(?P<part>\w+)\])?\+(?P<offset>0x[0-9a-f]{1,16})")


def by_module_file(target: Target, name: str) -> str:
    """`dummy+0x55` as `dummy::dummy_change_carrier+0x5`, if the module's file says so."""
    if not (match := _IN_MODULE.fullmatch(name)):
        return name
    try:
        module = target.module(match["module"])
        found = module and module.symbol_at(match["part"] or "", int(match["offset"], 16))
    except RimmError:
        return name  # A file that cannot be read names nothing.
    return _with_offset(f"{match['module']}::{found[0]}", found[1]) if found else name


def _with_offset(name: str, offset: int) -> str:
    return f"{name}+{offset:#x}" if offset else name


@dataclass(frozen=True)
class Loaded:
    """One part of a module, or a program that the kernel has generated."""

    kind: str
    name: str
    part: str
    addresses: range


@dataclass
class Names:
    target: Target
    base: int
    owners: plan.Owners | None
    machine: Machine

    def of(self, address: int) -> str | None:
        """Its symbol, with the offset from there."""
        if 0 <= address - self.base < self.target.size:
            linked = address - self.base + self.target.link_base
            symbol = self.target.symbols.at(linked)
            return _with_offset(symbol.name, linked - symbol.address) if symbol else None
        if not (owner := self.owner(address)):
            return None
        part, offset = owner.part and f"[{owner.part}]", address - owner.addresses.start
        name = f"{owner.name}{part}+{offset:#x}"
        return by_module_file(self.target, name) if owner.kind == "module" else name

    def owner(self, address: int) -> Loaded | None:
        if not self.owners or not 0 <= address - self.owners.start < self.owners.length:
            return None
        after = bisect_right(self.loaded, address, key=_start)
        return next(
            (one for one in self.loaded[after - 1 : after] if address in one.addresses), None
        )

    @cached_property
    def loaded(self) -> list[Loaded]:
        """In the order of their addresses."""
        parts = (
            Loaded(listed.kind, record.label, part, range(start, start + length))
            for listed in (self.owners.lists if self.owners else ())
            for run in self.machine.run(listed.steps)
            for record in run.records
            if record.label and (words := record.words)
            for part, start, length in zip(listed.parts, words[::2], words[1::2], strict=True)
            if length
        )
        return sorted(parts, key=_start)


def _start(loaded: Loaded) -> int:
    return loaded.addresses.start
