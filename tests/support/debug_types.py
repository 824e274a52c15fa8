"""The types of a kernel's variables, from the DWARF in its debug package. This needs drgn."""

import drgn
from drgn import TypeKind

from rimm_compiler.os.linux.modules import find_module_files


def _plain(held):
    while held.kind == TypeKind.TYPEDEF:
        held = held.type
    return held


class DebugTypes:
    def __init__(self, folder):
        """`folder` is the unpacked package."""
        (kernel,) = {path.resolve() for path in folder.rglob("vmlinux*")}
        self._files = find_module_files(folder) | {"": kernel}
        self._programs, self._known = {}, {}

    def _program(self, module):
        if module not in self._programs:
            program = self._programs[module] = drgn.Program(drgn.host_platform)
            if path := self._files.get(module):
                unit = program.extra_module(str(path), create=True)
                unit.address_range = (0, (1 << 64) - 1)
                unit.try_file(str(path), force=True)
        return self._programs[module]

    def pointers(self, module, symbol):
        """As `typed_pointers` gives them. None for a variable that DWARF does not find by name."""
        try:
            program = self._program(module)
            variable = program.variable(symbol.name)
            # Another source file may have a variable of the same name.
            linked = (variable.address_ - next(program.modules()).debug_file_bias) % (1 << 64)
            is_another = not module and linked != symbol.address
            if is_another or drgn.sizeof(variable.type_) > symbol.size:
                return None
        except (LookupError, TypeError, drgn.BadDataError):
            return None
        return self._in(variable.type_)

    def _in(self, held):
        held = _plain(held)
        if held.kind == TypeKind.POINTER:
            return [(0, "", False)] if _plain(held.type).kind == TypeKind.FUNCTION else []
        if held.kind == TypeKind.ARRAY:
            inner = self._in(held.type)
            size = drgn.sizeof(held.type) if inner else 0
            return [(n * size + at, *rest) for at, *rest in inner for n in range(held.length or 0)]
        if held.kind not in (TypeKind.STRUCT, TypeKind.UNION):
            return []
        key = held.tag and (held.tag, held.size)
        if not key or key not in self._known:
            self._known[key] = [
                (
                    member.bit_offset // 8 + at,
                    (f".{member.name}" if member.name else "") + path,
                    shared or held.kind == TypeKind.UNION,
                )
                for member in held.members
                for at, path, shared in self._in(member.type)
            ]
        return self._known[key]
