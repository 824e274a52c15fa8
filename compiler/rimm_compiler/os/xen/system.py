"""What Xen adds to the language, and the symbols of it that the general parts ask for."""

from rimm_compiler.lowering.context import SystemSymbols
from rimm_compiler.lowering.extension import System
from rimm_compiler.os.xen import domains
from rimm_compiler.os.xen.locate import locate

EXTENSIONS = (domains.EXTENSION,)

SYSTEM = System(
    locate,
    SystemSymbols(
        read_only_after_boot=("__ro_after_init_start", "__ro_after_init_end"),
        fixed_after_boot=("idt_table",),
        per_cpu_offsets="__per_cpu_offset",
    ),
)
