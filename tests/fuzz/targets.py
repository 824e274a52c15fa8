"""Coverage-guided fuzzers for the parsers of kernel files: targets.py NAME [libFuzzer's options]

Whatever the input, a parser gives a result or a RimmError, within libFuzzer's time and memory.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(
    include=["rimm_compiler.target", "rimm_compiler.os", "rimm_compiler.loading"],
    enable_loader_override=False,
):
    from rimm_compiler.loading import read_target
    from rimm_compiler.os.linux import kallsyms
    from rimm_compiler.os.linux.image import uki
    from rimm_compiler.os.linux.image.target import LinuxTarget
    from rimm_compiler.target import KernelFiles, Types

from rimm_dsl.errors import RimmError

LINK_BASE = 0xFFFFFFFF81000000


def _use_types(types: Types) -> None:
    types.enum_value("SECOND")
    types.variable("counter")
    for name in types.names()[:32]:
        with suppress(RimmError):
            found = types.find(name)
            assert found is None or (found.size >= 0 and isinstance(str(found), str))
            for member in found.members[:32] if found else ():
                str(member.type)
                for step in ("", "[1]", ".next"):
                    types.has(f"{name}.{member.name}{step}")


def image(data: bytes) -> None:
    """All of `load_target` but its cache, and then what a compilation asks of the Target."""
    data = uki.kernel_in(data, "the input") if uki.is_uki(data) else data
    target = LinuxTarget("", read_target(data, "the input", "", None, ""), KernelFiles(Path(), ""))
    for symbol in list(target.symbols)[:32]:
        assert target.symbols.lookup(symbol.name) or "#" in symbol.name
        target.symbols.at(symbol.address)
        target.is_writable(symbol.address, symbol.address + 8)
        target.relocated(symbol.address, symbol.address + 8)
        with suppress(RimmError):
            assert len(target.read(symbol.address, 8)) == 8
    _use_types(target.types)


def symbols(data: bytes) -> None:
    addresses = [entry.address for entry in kallsyms.recover(data, LINK_BASE)]
    assert addresses == sorted(addresses)


def btf(data: bytes) -> None:
    types = Types(data)
    _use_types(types)
    _use_types(Types(data, base=types))


TARGETS: dict[str, Callable[[bytes], None]] = {"image": image, "kallsyms": symbols, "btf": btf}


def main(name: str, *options: str) -> None:
    def one_input(data: bytes) -> None:
        with suppress(RimmError):
            TARGETS[name](data)

    atheris.Setup([sys.argv[0], *options], one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
