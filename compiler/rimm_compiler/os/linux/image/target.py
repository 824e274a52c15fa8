"""A Target that is Linux, and so has modules."""

from functools import cached_property

import numpy as np

from rimm_compiler.os.linux.modules import Loader, Module, module_name
from rimm_compiler.target import Target
from rimm_dsl.errors import ErrorKind, RimmError


class LinuxTarget(Target):
    protected = ("__start_rodata", "__end_rodata")

    def missing_symbol_hint(self) -> str:
        if np.isin(self.symbols.rows["kind"], list(b"bBdD")).sum() > 100:
            return ""
        return (
            f"{self.name} has no data symbols, as it was built without CONFIG_KALLSYMS_ALL. "
            "Give its System.map with --symbols."
        )

    @cached_property
    def loader(self) -> Loader:
        return Loader.of(self.symbols, self.types if self.has_types else None)

    @cached_property
    def _modules(self) -> dict[str, Module]:
        return {}

    def module(self, name: str) -> Module | None:
        name = module_name(name)
        if name not in self._modules and (path := self.files.module_files.get(name)):
            types = self.types if self.has_types else None
            self._modules[name] = Module(name, path, self.loader, types)
        return self._modules.get(name)


def as_linux(target: Target) -> LinuxTarget:
    if not isinstance(target, LinuxTarget):
        cause = f"this is about Linux, and the Target is {target.name}"
        raise RimmError(cause, "Give a Linux kernel with --kernel.", ErrorKind.UNSUPPORTED)
    return target
