"""What it means for a project to go from one set of releases to another."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rimm_dsl.errors import RimmError
from rimm_registry.checking import Workbench
from rimm_registry.contents import Contents
from rimm_registry.daemon_configs import Reliance, newly_broken
from rimm_registry.diffing import Difference, compare
from rimm_registry.own_pack import OwnPack
from rimm_registry.sides import side_of


@dataclass(frozen=True)
class Move:
    old: Mapping[str, Contents]
    new: Mapping[str, Contents]
    held: Collection[str]
    """Packs that stay as they are, and cannot be used."""
    bench: Workbench

    @property
    def _moved(self) -> list[str]:
        """The packs that leave or get other files."""
        kept = {
            name
            for name, pack in self.old.items()
            if name in self.new and self.new[name].files == pack.files
        }
        return [name for name in self.old if name not in kept and name not in self.held]

    def differences(self) -> dict[str, list[Difference]]:
        """By pack. One that stays at its version can change too, through what it imports."""
        moved, found = self._moved, {}
        targets = [kernel.load() for kernel in self.bench.kernels]
        for name in sorted({*self.old, *self.new} - {*self.held}) if moved else ():
            old, new = (side_of(packs.get(name), packs) for packs in (self.old, self.new))
            if differences := compare(old, new, targets):
                found[name] = differences
        return found

    def _fault(self, pack: Contents, available: Mapping[str, Contents]) -> str | None:
        try:
            self.bench.require_compiles(pack, available)
        except RimmError as error:
            return error.cause
        return None

    def _own_fault(self, own: OwnPack) -> str | None:
        """A pack that is being worked on may fail already, which is not the move's fault."""
        try:
            pack = own.contents()
        except RimmError:
            return None
        is_held = set(self.held) & set(own.dependencies)
        here = replace(self, bench=replace(self.bench, own=[own.folder]))
        return None if is_held or here._fault(pack, self.old) else here._fault(pack, self.new)

    def breaks(
        self, own: OwnPack | None, reliances: Callable[[], Sequence[Reliance]]
    ) -> Iterator[str]:
        """The packs that would not compile, and what a daemon or a site file relies on."""
        faults = [
            self._fault(pack, self.new) for name, pack in self.new.items() if name not in self.held
        ]
        yield from filter(None, [*faults, own and self._own_fault(own)])
        held = {name: pack for name, pack in self.old.items() if name in self.held}
        # A site file is looked at by itself, and again with each daemon that reads it.
        relying = reliances() if self._moved else ()
        broken = (newly_broken(x, self.old, {**held, **self.new}) for x in relying)
        yield from dict.fromkeys(fault for faults in broken for fault in faults)
