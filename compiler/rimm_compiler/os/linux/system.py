"""What Linux adds to the language, and the symbols of it that the general parts ask for."""

from rimm_compiler.lowering.context import SystemSymbols
from rimm_compiler.lowering.extension import System
from rimm_compiler.os.linux import module_symbols, trees
from rimm_compiler.os.linux.locate import locate
from rimm_compiler.os.linux.owners import owners

EXTENSIONS = (module_symbols.EXTENSION, trees.EXTENSION)

SYSTEM = System(
    locate,
    SystemSymbols(
        read_only_after_boot=("__start_ro_after_init", "__end_ro_after_init"),
        fixed_after_boot=("idt_table",),
        per_cpu_offsets="__per_cpu_offset",
        padding_prefixes=("__pfx_",),
    ),
    owners,
)
